"""Decide how an export of Kessel's inventory changes the stored resources.

The export says of each resource that it had some state, or that it was gone. `Reconciler.judge` compares that
with the log, and changes nothing, so any host can use it for a preview. The sequencer judges again when it
applies the change, so an event that arrives in between is never overridden.

The log wins over the export if any of these holds:

- the resource has an event after `Cutoff.position`, which came while the export was being read;
- the log's state is dated later than the export's own `updated_at` for that resource;
- it is dated `Cutoff.time` or later, and the export has no later `updated_at` for it.

Only Kessel's resources can be reached, because every other kind has keys of its own.
"""

from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import astuple, replace

from tailwatch.pipeline.basics.times import EARLIEST, SECOND
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.log.entries import Event, Reporter, Resource, resource_keys
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.sequencing.sequencer import Draft

Verdict = Literal["add", "correct", "delete", "same", "newer"]

# Kessel dates a row and the event of the same write separately, so the two may differ by a moment.
_SAME_WRITE = SECOND


class Cutoff(Struct, frozen=True):
    """The point up to which an export is known to reflect every change."""

    time: int
    position: int
    """The end of the log before the export was read."""


class Reconcile(Struct, tag="reconcile"):
    """A command that brings resources in line with an export."""

    id: str
    cutoff: Cutoff
    claims: list[Resource | str]
    """Each is a resource of the export, or the id of one that it lacks.

    In a resource, None stands for a field that the export does not have, and "" for no workspace.
    """


class Judgement(NamedTuple):
    """What to do about one resource, with its stored state and the state that it should have."""

    verdict: Verdict
    stored: Resource | None
    wanted: Resource | None = None


class StoredLog(Log, Protocol):
    """A log with the resources that it has led to."""

    def resource(self, key: bytes) -> tuple[Resource | None, bytes]: ...


class Reconciler:
    """Judges the claims of one export."""

    def __init__(self, log: StoredLog, cutoff: Cutoff) -> None:
        self._log, self._cutoff = log, cutoff

    def judge(self, claim: Resource | str) -> Judgement:
        key, exported = _key(claim), None if isinstance(claim, str) else claim
        stored, _ = self._log.resource(key)
        wanted = exported and _merged(exported, stored)
        if _agree(stored, wanted) or (exported and not stored and self._is_of_another_source(exported.id)):
            return Judgement("same", stored)
        last = next(iter(self._log.events_of(key, self._log.head.global_seq, 1)), None)
        if self._is_newer(stored, last, exported.updated_at if exported else None):
            return Judgement("newer", stored)
        return Judgement("delete" if not wanted else "correct" if stored else "add", stored, wanted)

    def apply(self, claims: list[Resource | str], draft: Draft) -> list[str]:
        """Return the verdicts. There are fewer than claims if the batch fills up."""
        verdicts: list[str] = []
        for claim in claims:
            if draft.is_full:
                break
            if draft.has_changed(_key(claim)):
                verdicts.append("newer")
                continue
            verdict, stored, wanted = self.judge(claim)
            if wanted:
                wanted = wanted.dated(min(self._cutoff.time, draft.clock or draft.wall))
                draft.mend(stored, wanted, wanted.updated_at or self._cutoff.time)
            elif verdict == "delete":
                draft.mend(stored, None, self._cutoff.time)
            verdicts.append(verdict)
        return verdicts

    def _is_of_another_source(self, resource_id: str) -> bool:
        """An export of `from resources` lists those too, and they must not be copied into Kessel's."""
        return ":" in resource_id and any(self._log.resource(key)[0] for key in resource_keys(resource_id))

    def _is_newer(self, stored: Resource | None, last: Event | None, exported_at: int | None) -> bool:
        if last and last.global_seq > self._cutoff.position:
            return True
        if stored is None and last and last.seeded:
            # An earlier export lacked it. One that is as recent and has it shows that to be a mistake.
            return last.time > self._cutoff.time
        changed_at = _changed_at(stored) if stored else last.time if last else EARLIEST
        # A resource that was seeded without a time is dated only by when that happened.
        is_undated = stored and stored.updated_at is None and last and last.seeded
        if exported_at is None or exported_at == changed_at or is_undated:
            return changed_at >= self._cutoff.time
        return exported_at < changed_at


def is_from_kessel(resource: Resource) -> bool:
    return resource.key() == _key(resource.id)


def _key(claim: Resource | str) -> bytes:
    return Resource(claim if isinstance(claim, str) else claim.id).key()


def _changed_at(stored: Resource) -> int:
    return max(stored.updated_at or EARLIEST, stored.last_time or EARLIEST)


def _merged(exported: Resource, stored: Resource | None) -> Resource:
    """Return the exported state, with the stored value of each field that the export does not have."""
    old = stored or Resource(exported.id)
    wanted = replace(exported)
    for name in ("workspace_id", "org_id", "created_at", "updated_at", "reporter", "labels", "data"):
        if getattr(exported, name) is None:
            setattr(wanted, name, getattr(old, name))
    wanted.workspace_id = wanted.workspace_id or None
    if exported.reporter and old.reporter:
        pairs = zip(astuple(exported.reporter), astuple(old.reporter), strict=True)
        wanted.reporter = Reporter(*(new or before for new, before in pairs))
    return wanted


def _agree(stored: Resource | None, wanted: Resource | None) -> bool:
    if stored is None or wanted is None:
        return stored is wanted
    # A lost report that changed nothing still matters, because `age(resource)` counts from it.
    if wanted.updated_at and wanted.updated_at > _changed_at(stored) + _SAME_WRITE:
        return False
    mine, theirs = (
        [each.type, each.workspace_id, each.org_id, each.reporter and astuple(each.reporter)]
        for each in (stored, wanted)
    )
    return mine == theirs and _same(stored.labels, wanted.labels) and _same(stored.data, wanted.data)


def _same(stored: Any, exported: Any) -> bool:
    return same_json(stored, exported) or same_json(_pruned(stored), _pruned(exported))


def _pruned(value: Any) -> Any:
    """Leave out null and empty fields, which Debezium drops from an event though the database has them."""
    if isinstance(value, dict):
        members = ((name, _pruned(each)) for name, each in value.items())
        return {name: each for name, each in members if each is not None} or None
    return [_pruned(each) for each in value] or None if isinstance(value, list) else value

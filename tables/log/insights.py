"""The table of insight revisions. Kafka holds only the revisions; each replica builds the indexes.

The keys are:

    _REVISIONS, id, number                            -> the revision
    an index's letter, term, global_seq               -> the revision's key
    _BY_AUDIENCE, audience, letter, term, global_seq  -> nothing

A revision's *audience* is its namespace, with one of the places that its readers must be able to see. A
search merges the indexes of the reader's audiences, so it does no work for other audiences' revisions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import islice
from typing import Literal

import msgspec

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.access.places import PLACE_BYTES, WORKSPACE_BYTES, place_key, workspace_key
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end, text_key
from tailwatch.pipeline.log.revisions import FORGOTTEN, Revision
from tailwatch.tables.log.packing import STEP_WORK, decoding_work
from tailwatch.tables.storage.database import Table, Writes

_REVISIONS, _THROUGH, _BY_AUDIENCE = b"r", b"n", b"a"
Index = Literal["log", "status", "subject", "evidence", "alert"]
Term = tuple[Index, Sequence[str]]
_LETTERS: dict[Index, bytes] = {"log": b"q", "status": b"t", "subject": b"s", "evidence": b"e", "alert": b"f"}
_NO_PLACE, _ALL_PLACES = bytes(PLACE_BYTES), b"\xff" * PLACE_BYTES
_AUDIENCE_END = len(_BY_AUDIENCE) + PLACE_BYTES + WORKSPACE_BYTES
_SEEK_WORK, _REVISION_WORK = 5, 30
_MIGRATE_REVISIONS = 5000

_decode = msgspec.json.Decoder(Revision).decode


def revision_writes(revisions: Sequence[tuple[str, int, Revision | None]], batch: int) -> Writes:
    """The writes for a batch's revisions. Its number comes last, so a consumer knows it has them all."""
    if not revisions:
        return []
    writes = {
        _key(name, number): None if each is None else msgspec.json.encode(each)
        for name, number, each in revisions
    }
    return [*writes.items(), (_THROUGH, int_key(batch))]


class InsightTable:
    """Implements the core's `Insights`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.has_dropped_text = True
        """Whether files on disk may still hold the text of an insight that was forgotten.

        They may at any start, since the last run may have ended before its purge.
        """

    @property
    def through(self) -> int:
        """The last batch whose revisions are here."""
        return int_from_key(self.table.get(_THROUGH) or int_key(0))

    def revision(self, insight_id: str, number: int) -> Revision | None:
        stored = self.table.get(_key(insight_id, number))
        return None if stored is None else _decode(stored)

    def revision_keys(self) -> Iterator[bytes]:
        return (key for key, _ in self.table.scan(_REVISIONS, prefix_end(_REVISIONS)))

    def history(self, insight_id: str, as_of: int) -> list[Revision]:
        prefix = _REVISIONS + text_key(insight_id)
        stored = (_decode(value) for _, value in self.table.scan(prefix, prefix_end(prefix)))
        return [revision for revision in stored if revision.global_seq <= as_of]

    def is_latest(self, revision: Revision, as_of: int) -> bool:
        following = self.revision(revision.id, revision.number + 1)
        return following is None or (following.global_seq > as_of and following.status != FORGOTTEN)

    def after(self, global_seq: int) -> Iterator[Revision]:
        prefix = _LETTERS["log"]
        return self._load(self.table.scan(prefix + int_key(global_seq + 1), prefix_end(prefix)))

    def before(self, global_seq: int, index: Index, *term: str) -> Iterator[Revision]:
        prefix = _LETTERS[index] + b"".join(map(text_key, term))
        return self._load(self.table.scan(prefix, prefix + int_key(global_seq), reverse=True))

    def visible_after(self, global_seq: int, grants: Grants) -> Iterator[list[Revision]]:
        return self._search([("log", ())], grants, global_seq, 1)

    def visible_before(
        self, global_seq: int, grants: Grants, terms: Sequence[Term]
    ) -> Iterator[list[Revision]]:
        """As `visible_after`, but newest first, and only those that have one of these terms."""
        return self._search(terms, grants, global_seq, -1)

    def migration(self) -> Iterator[Writes]:
        """Yield the writes that add audiences to format 1. After a crash this starts again."""
        bounds = _REVISIONS, prefix_end(_REVISIONS)
        last = next(self.table.scan(*bounds, reverse=True), None)
        if last and self.table.get(_audience_keys(_decode(last[1]))[0]) is None:
            revisions = (_decode(stored) for _, stored in self.table.scan(*bounds))
            while some := list(islice(revisions, _MIGRATE_REVISIONS)):
                yield [(key, b"") for each in some for key in _audience_keys(each)]

    def with_indexes(self, writes: Writes) -> Writes:
        """Add the changes to the indexes that these writes imply."""
        indexed = dict(writes)
        for key, value in list(indexed.items()):
            if key.startswith(_REVISIONS):
                if old := self.table.get(key):
                    revision = _decode(old)
                    indexed |= dict.fromkeys([*_index_keys(revision), *_audience_keys(revision)])
                    # Overwriting means forgetting, which needs a purge. Mere expiry does not.
                    self.has_dropped_text |= value is not None
                if value:
                    revision = _decode(value)
                    indexed |= dict.fromkeys(_index_keys(revision), key)
                    indexed |= dict.fromkeys(_audience_keys(revision), b"")
        return list(indexed.items())

    def _search(
        self, terms: Sequence[Term], grants: Grants, global_seq: int, way: int
    ) -> Iterator[list[Revision]]:
        """Merge the reader's indexes, upwards if `way` is 1 and downwards if it is -1.

        No RocksDB iterator stays open across a yield.
        """
        ranges = [_LETTERS[index] + b"".join(map(text_key, term)) for index, term in terms]
        heap: list[tuple[int, bytes]] = []
        for audiences in self._audiences(grants, len(ranges)):
            following = self._stepper(way)
            for prefix in (audience + each for audience in audiences for each in ranges):
                if found := following(prefix, global_seq):
                    heappush(heap, (way * found, prefix))
            del following
            yield []
        while heap:
            share, work, following = [], 0, self._stepper(way)
            while heap and work < STEP_WORK:
                order, prefix = heappop(heap)
                if found := following(prefix, way * order):
                    heappush(heap, (way * found, prefix))
                key = self.table.get(_LETTERS["log"] + int_key(way * order))
                if stored := key and self.table.get(key):
                    share.append(_decode(stored))
                work += _REVISION_WORK + 3 * decoding_work(len(stored or b""))
            del following
            yield share

    def _audiences(self, grants: Grants, seeks_for_each: int) -> Iterator[list[bytes]]:
        """Yield the reader's audiences that have revisions, in lists that each take bounded work."""
        if grants.everything:
            yield [b""]
            return
        namespaces = None if "*" in grants.namespaces else set(map(workspace_key, grants.namespaces))
        pending = [(_BY_AUDIENCE + place,) * 2 for place in (_NO_PLACE, *grants.places) if grants.namespaces]
        while pending:
            audiences, work, item_from = [], 0, self.table.finder()
            while pending and work < STEP_WORK:
                prefix, start = pending.pop()
                work += _SEEK_WORK
                if (found := item_from(start)) and found[0].startswith(prefix):
                    audience = found[0][:_AUDIENCE_END]
                    pending.append((prefix, prefix_end(audience)))
                    if namespaces is None or audience[-WORKSPACE_BYTES:] in namespaces:
                        audiences.append(audience)
                        work += _SEEK_WORK * seeks_for_each
            del item_from
            yield audiences

    def _stepper(self, way: int) -> Callable[[bytes, int], int | None]:
        """A function that gives the next global_seq under a prefix, going up or down."""
        if way > 0:
            item_from = self.table.finder()
            return lambda prefix, global_seq: _global_seq_under(
                prefix, (item_from(prefix + int_key(global_seq + 1)) or [b""])[0]
            )
        key_before = self.table.seeker()
        return lambda prefix, global_seq: _global_seq_under(
            prefix, key_before(prefix + int_key(global_seq)) or b""
        )

    def _load(self, found: Iterable[tuple[bytes, bytes]]) -> Iterator[Revision]:
        return (_decode(stored) for _, key in found if (stored := self.table.get(key)))


def _key(insight_id: str, number: int) -> bytes:
    return _REVISIONS + text_key(insight_id) + int_key(number)


def _global_seq_under(prefix: bytes, key: bytes) -> int | None:
    return int_from_key(key[-8:]) if key.startswith(prefix) else None


def _audience_keys(revision: Revision) -> list[bytes]:
    needs, place = revision.needs, _NO_PLACE
    if needs.everything:
        place = _ALL_PLACES
    elif needs.workspaces:
        workspace = min(needs.workspaces)
        place = place_key(workspace, min(needs.workspaces[workspace] or (), default=None))
    audience = _BY_AUDIENCE + place + workspace_key(revision.insight["namespace"])
    return [audience + key for key in _index_keys(revision)]


def _index_keys(revision: Revision) -> Iterator[bytes]:
    subject = revision.insight["subject"]
    terms: list[Term] = [("log", ()), ("status", [revision.status])]
    terms += [("subject", [subject["type"], subject["id"]])] if subject else []
    terms += [("evidence", [event_id]) for event_id in revision.insight["evidenceEventIds"]]
    terms += [("alert", [revision.alert])] if revision.alert and revision.number == 1 else []
    for index, term in terms:
        yield _LETTERS[index] + b"".join(map(text_key, term)) + int_key(revision.global_seq)

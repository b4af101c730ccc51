"""Pair the subscriptions that exist with those that are proposed."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.log.entries import Definition


class Change(NamedTuple):
    """A subscription as it is and as it would be. At most one of the two is None."""

    old: Definition | None
    new: Definition | None

    @property
    def subject(self) -> Definition:
        subject = self.new or self.old
        assert subject is not None
        return subject

    @property
    def kind(self) -> Literal["added", "removed", "renamed", "changed"]:
        if self.old is None or self.new is None:
            return "added" if self.new else "removed"
        return "changed" if self.old.name == self.new.name else "renamed"

    @property
    def is_edit(self) -> bool:
        """Whether it stays the same subscription, whose alerts can go on firing."""
        old, new = self
        return old is not None and new is not None and (old.key, old.principal) == (new.key, new.principal)

    @property
    def keeps_running(self) -> bool:
        """Whether it even keeps its state, since it asks what it asked before."""
        return self.is_edit and self.old is not None and self.old.asks_the_same_as(self.subject)

    def changed_keys(self) -> list[str]:
        """The settings that differ, by their keys in the configuration."""
        if self.old is None or self.new is None:
            return []
        before, after = _settings(self.old), _settings(self.new)
        changed = [key for key in before if not same_json(before[key], after[key])]
        # Secrets are sealed under the subscription's name, so after a rename they always look different.
        return [key for key in changed if self.is_edit or key != "secretParameters"]


def pair(existing: Iterable[Definition], proposed: Iterable[Definition]) -> Iterator[Change]:
    """Pair by name. Of those that are left, two that ask the same are taken for a rename."""
    by_name, added = {each.name: each for each in existing}, []
    for new in proposed:
        if old := by_name.pop(new.name, None):
            yield Change(old, new)
        else:
            added.append(new)
    removed = defaultdict[bytes, deque[Definition]](deque)
    for name in sorted(by_name):
        removed[_question(by_name[name])].append(by_name[name])
    for new in added:
        alike = removed.get(_question(new))
        yield Change(alike.popleft() if alike else None, new)
    yield from (Change(old, None) for alike in removed.values() for old in alike)


def _question(definition: Definition) -> bytes:
    return msgspec.json.encode(
        [definition.principal, definition.query, definition.parameters], order="sorted"
    )


def _settings(definition: Definition) -> dict[str, object]:
    alert = msgspec.structs.asdict(definition.alert or Alerting())
    settings = {
        "principal": definition.principal,
        "query": definition.query,
        "parameters": definition.parameters,
        "secretParameters": definition.sealed,
        "start": definition.start,
        "sinks": sorted(definition.sinks),
        "paused": definition.paused,
        "pauses": definition.configured_pauses,
        # Even an empty table makes a file or a topic get alerts with its deliveries.
        "alert": definition.alert == Alerting(),
    } | {f"alert.{name}": value for name, value in alert.items()}
    decoded: dict[str, object] = msgspec.json.decode(msgspec.json.encode(settings))
    return decoded

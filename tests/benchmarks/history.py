"""The facts as changes, without redeliveries, and who may see which."""

from bisect import bisect_left
from collections import defaultdict
from itertools import chain
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from tests.benchmarks.facts import UNKNOWN, State


class Change(Struct, gc=False):
    position: int
    """How many records have been read with this one."""
    event: str
    id: str
    operation: str
    stamp: int
    time: int
    before: State
    after: State
    """For a delete, the last known state."""


class History:
    def __init__(self, facts):
        self.facts, self.changes = facts, list(_changes(facts))
        self._by_place, self._by_type, self._narrowed = defaultdict(list), defaultdict(list), {}
        for change in self.changes:
            self._by_type[change.after.type].append(change)
            for workspace in {change.before.workspace, change.after.workspace}:
                self._by_place[workspace, change.after.type].append(change)

    def touching(self, workspaces, type):
        """Changes of resources that are or were in sight. A state that is out of sight is unknown."""
        if workspaces is None:
            return self._by_type[type]
        found = chain.from_iterable(self._by_place[workspace, type] for workspace in workspaces)
        changes = {each.position: _masked(each, workspaces) for each in found}
        return [changes[position] for position in sorted(changes)]

    def events(self, workspaces, type):
        return [each for each in self.touching(workspaces, type) if each.after is not UNKNOWN]

    def narrowed(self, test, *constants):
        """Remembered, so that a thousand subscriptions need not each read every change."""
        key = test, constants
        if key not in self._narrowed:
            self._narrowed[key] = [each for each in self.changes if test(each, *constants)]
        return self._narrowed[key]

    def position_at(self, clock):
        """Of the record that moves the clock this far."""
        return self.changes[bisect_left(self.changes, clock, key=attrgetter("stamp"))].position


def _changes(facts):
    seen, states = set(), {}
    for position, fact in enumerate(facts, 1):
        if fact.event not in seen:
            seen.add(fact.event)
            before = states.get(fact.id, UNKNOWN)
            states[fact.id] = fact.state or UNKNOWN
            after = fact.state or before
            yield Change(position, fact.event, fact.id, fact.operation, fact.stamp, fact.time, before, after)


def _masked(change, workspaces):
    if change.after.workspace not in workspaces:
        return replace(change, after=UNKNOWN)
    if change.before is not UNKNOWN and change.before.workspace not in workspaces:
        return replace(change, before=UNKNOWN)
    return change

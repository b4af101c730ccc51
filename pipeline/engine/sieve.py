"""A fixed set of subscriptions, compiled so that an event's fields are each looked at once for all of them.

A subscription's indexable conditions are a list of alternatives (see `terms`). Each alternative is one bit of
a large integer, and a search starts with all bits set:

1. The row's type and operation choose a *branch*, which holds the bits that can still match, and is cached.
2. The row's workspace clears the bits of subscriptions that may not see it.
3. Each probe looks at one field, and clears the bits whose test on that field fails.

The subscriptions that own the remaining bits are the result. A subscription has further bits for the
resources that each of its lookups can find.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from tailwatch.pipeline.basics.values import identical
from tailwatch.pipeline.engine.probes import Probe, probe_of
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.programs.terms import Term, Test
from tailwatch.pipeline.log.entries import Event, Resource
from tailwatch.pipeline.subscriptions.subscription import Subscription

_IN_THE_BRANCH = {"resource.type", "event.operation"}
_NEVER_CHANGES = {"resource.workspace_id", "resource.type", "resource.id"}
"""These fields can differ only if the resource has moved, and that case is handled first."""
_MOST_PROBES = 64
_MOST_BRANCHES = 1000
_NO_TERM = Term([[]])


_Branch = tuple[int, list[Probe], int, list[tuple[int, Evaluate]]]
"""The remaining bits, the probes that they need, the bits that those test, and the fields that views read."""


class Sieve:
    """An index over the conditions of a fixed set of subscriptions."""

    def __init__(self, subscriptions: Sequence[Subscription], of_views: bool) -> None:
        self._owners: list[Subscription | None] = [None]
        """The subscription that owns each bit, by the bit's `bit_length`."""
        self._places: dict[Subscription, range] = {}
        self._everywhere = self._always_affected = 0
        self._by_workspace: dict[str | None, int] = defaultdict(int)
        self._branches: dict[object, _Branch] = {}
        self._reads: dict[str, tuple[int, Evaluate]] = {}
        tests: dict[tuple[str, str, int], list[tuple[int, Test]]] = defaultdict(list)
        for subscription in reversed(subscriptions):  # the highest bit is found first
            for bit, alternative in self._admit(subscription, _terms_of(subscription, of_views)):
                layers: Counter[tuple[str, str]] = Counter()
                for test in alternative:
                    name = test.text, test.kind if test.kind in ("regex", "contains") else ""
                    tests[*name, layers[name]].append((bit, test))
                    layers[name] += 1
        self._everyone = (1 << (len(self._owners) - 1)) - 1
        probes = [(text, probe_of(marked, self._everyone)) for (text, *_), marked in tests.items()]
        self._branching = [probe for text, probe in probes if text in _IN_THE_BRANCH]
        self._probes = [probe for text, probe in probes if text not in _IN_THE_BRANCH]
        self._by_workspace = {name: mask | self._everywhere for name, mask in self._by_workspace.items()}

    def remove(self, subscription: Subscription) -> None:
        for place in self._places.pop(subscription):
            self._owners[place] = None

    def for_event(self, event: Event) -> list[Subscription]:
        resource, previous = event.resource, event.previous
        workspace, kind = resource.workspace_id, (resource.type, event.operation)
        alive, probes, probed, _ = self._branches.get(kind) or self._branch(kind, event)
        alive &= self._by_workspace.get(workspace, self._everywhere)
        if not alive:
            return []
        # After a move, some principals see the event without its previous state, and a probe would not.
        if previous is None or (previous.workspace_id == workspace and previous.type == resource.type):
            for users, passing in probes if alive & probed else ():
                if alive & users and not (alive := alive & passing(event)):
                    return []
        return self._owners_of(alive)

    def for_change(self, event: Event) -> list[Subscription]:
        before, after = event.previous, event.resource
        workspace, kind = after.workspace_id, after.type
        if (
            before is None
            or event.operation == "deleted"
            or before.workspace_id != workspace
            or before.type != kind
        ):
            return self._owners_of(self._holding(before) | self._holding(event.after()))
        alive, probes, _, reads = self._branches.get(kind) or self._branch(kind, after)
        if not (alive := alive & self._by_workspace.get(workspace, self._everywhere)):
            return []
        if not (alive := _passing(alive, probes, after) | _passing(alive, probes, before)):
            return []
        affected = self._always_affected
        for readers, get in reads:
            if alive & readers and _differ(get(before), get(after)):
                affected |= readers
        return self._owners_of(alive & affected)

    def _admit(self, subscription: Subscription, terms: Sequence[Term]) -> list[tuple[int, list[Test]]]:
        first, marked = len(self._owners), list[tuple[int, list[Test]]]()
        for term in terms:
            bits = [1 << (len(self._owners) + at - 1) for at in range(len(term.alternatives))]
            self._owners += [subscription] * len(bits)
            marked += zip(bits, term.alternatives, strict=True)
            if term.reads is None:
                self._always_affected |= sum(bits)
            for text, get in (term.reads or {}).items():
                if text not in _NEVER_CHANGES:
                    self._reads[text] = self._reads.get(text, (0,))[0] | sum(bits), get
        self._places[subscription] = range(first, len(self._owners))
        mask = sum(bit for bit, _ in marked)
        if subscription.grants.everything:
            self._everywhere |= mask
        else:
            for workspace in subscription.grants.workspaces:
                self._by_workspace[workspace] |= mask
        return marked

    def _holding(self, resource: Resource | None) -> int:
        if resource is None:
            return 0
        alive, probes, *_ = self._branches.get(resource.type) or self._branch(resource.type, resource)
        alive &= self._by_workspace.get(resource.workspace_id, self._everywhere)
        return alive and _passing(alive, probes, resource)

    def _branch(self, kind: object, row: Any) -> _Branch:
        alive = _passing(self._everyone, self._branching, row)
        # Only the most used probes are kept. That is safe, since each subscription checks its own `where`.
        needed = [probe for probe in self._probes if probe.users & alive]
        needed.sort(key=lambda probe: -(probe.users & alive).bit_count())
        del needed[_MOST_PROBES:]
        probed = reduce(or_, (probe.users for probe in needed), 0)
        branch = alive, needed, probed, [each for each in self._reads.values() if each[0] & alive]
        if len(self._branches) >= _MOST_BRANCHES:
            self._branches.clear()
        if len(str(kind)) < 500:
            self._branches[kind] = branch
        return branch

    def _owners_of(self, alive: int) -> list[Subscription]:
        found, owners, last = [], self._owners, None
        while alive:
            place = alive.bit_length()
            alive ^= 1 << (place - 1)
            owner = owners[place]
            if owner is not last and owner is not None:
                found.append(last := owner)
        return found


def _terms_of(subscription: Subscription, of_views: bool) -> list[Term]:
    program = subscription.program
    if not (subscription.is_indexed and program.term):
        return [_NO_TERM]
    own = [program.term] if subscription.is_view == of_views else []
    return own + [lookup.term for lookup in program.lookups if of_views]


def _passing(alive: int, probes: list[Probe], row: Any) -> int:
    for users, passing in probes:
        if alive & users:
            alive &= passing(row)
    return alive


def _differ(a: Any, b: Any) -> bool:
    """This must be as strict as the operators are, since one that has paused must be found again."""
    return a != b if type(a) is str else not identical(a, b)

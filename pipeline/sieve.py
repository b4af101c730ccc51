"""A fixed set of subscriptions, compiled so that an event's fields are each looked at once for all of them.

Each alternative of a subscription's term is a bit. A row's workspace, type and operation choose a route:
the bits that are left after those, and the probes that any of them need.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pipeline.entries import Event, Resource
from pipeline.language.terms import Term, Test
from pipeline.language.typed import Evaluate
from pipeline.probes import Probe, probe_of
from pipeline.subscription import Subscription
from pipeline.values import same_json

_WORKSPACE = "resource.workspace_id"
_IN_THE_ROUTE = {_WORKSPACE, "resource.type", "event.operation"}
_NEVER_CHANGES = {_WORKSPACE, "resource.type", "resource.id"}
"""That is, while a resource keeps to one route."""
_MOST_PROBES = 64
_MOST_ROUTES = 20_000
_NO_TERM = Term([[]])


class _Route(NamedTuple):
    alive: int
    probes: list[Probe]
    reads: list[tuple[int, Evaluate]]


_DEAD_END = _Route(0, [], [])


class Sieve:
    def __init__(self, subscriptions: Sequence[Subscription]) -> None:
        self._owners: list[Subscription | None] = [None]
        """By the length of the bit."""
        self._places: dict[Subscription, range] = {}
        self._everywhere = self._restless = 0
        self._by_workspace: dict[str | None, int] = defaultdict(int)
        self._routes: dict[tuple[str | None, ...], _Route] = {}
        self._reads: dict[str, tuple[int, Evaluate]] = {}
        tests: dict[tuple[str, str, int], list[tuple[int, Test]]] = defaultdict(list)
        for subscription in reversed(subscriptions):  # the highest bit is found first
            for bit, alternative in self._admit(subscription):
                layers: Counter[tuple[str, str]] = Counter()
                for test in alternative:
                    name = test.text, test.kind if test.kind in ("regex", "contains") else ""
                    tests[*name, layers[name]].append((bit, test))
                    layers[name] += 1
        probes = [(text, probe_of(marked)) for (text, *_), marked in tests.items()]
        self._routing = [probe for text, probe in probes if text in _IN_THE_ROUTE]
        self._probes = [probe for text, probe in probes if text not in _IN_THE_ROUTE]
        self._asks_the_workspace = any(text == _WORKSPACE for text, _ in probes)
        self._most_routes = min(_MOST_ROUTES, 64 * len(subscriptions))

    def remove(self, subscription: Subscription) -> None:
        for place in self._places.pop(subscription):
            self._owners[place] = None

    def for_event(self, event: Event) -> list[Subscription]:
        resource, previous = event.resource, event.previous
        workspace = resource.workspace_id
        key = (
            (workspace if self._by_workspace or self._asks_the_workspace else None),
            resource.type,
            event.operation,
        )
        alive, probes, _ = self._routes.get(key) or self._route(key, event)
        if not alive:
            return []
        # After a move, some principals see the event without its previous state, and a probe would not.
        if previous is None or (previous.workspace_id == workspace and previous.type == resource.type):
            for users, passing in probes:
                if alive & users:
                    alive &= passing(event)
        return self._owners_of(alive) if alive else []

    def for_change(self, event: Event) -> list[Subscription]:
        before, after = event.previous, event.after()
        if before and after and before.workspace_id == after.workspace_id and before.type == after.type:
            route = self._route_of(after)
            if not route.alive:
                return []
            alive = _passing(route, after) | _passing(route, before)
            affected = self._restless
            for readers, get in route.reads:
                if alive & readers and _differ(get(before), get(after)):
                    affected |= readers
            alive &= affected
        else:
            alive = _passing(self._route_of(before), before) if before else 0
            alive |= _passing(self._route_of(after), after) if after else 0
        return self._owners_of(alive) if alive else []

    def _admit(self, subscription: Subscription) -> list[tuple[int, list[Test]]]:
        term, first = subscription.program.term or _NO_TERM, len(self._owners)
        places = self._places[subscription] = range(first, first + len(term.alternatives))
        self._owners += [subscription] * len(places)
        bits = [1 << (place - 1) for place in places]
        mask = sum(bits)
        if subscription.grants.everything:
            self._everywhere |= mask
        else:
            for workspace in subscription.grants.workspaces:
                self._by_workspace[workspace] |= mask
        if term is _NO_TERM:
            self._restless |= mask
        for text in term.reads.keys() - _NEVER_CHANGES:
            self._reads[text] = self._reads.get(text, (0,))[0] | mask, term.reads[text]
        return list(zip(bits, term.alternatives, strict=True))

    def _route_of(self, resource: Resource) -> _Route:
        key = (
            (resource.workspace_id if self._by_workspace or self._asks_the_workspace else None),
            resource.type,
        )
        return self._routes.get(key) or self._route(key, resource)

    def _route(self, key: tuple[str | None, ...], row: Any) -> _Route:
        alive = self._everywhere | self._by_workspace.get(key[0], 0)
        for _, passing in self._routing:
            alive = alive and alive & passing(row)
        route = _DEAD_END
        if alive:
            # One that few need is left to those few, who each check their own `where` in any case.
            needed = [probe for probe in self._probes if probe.users & alive]
            needed.sort(key=lambda probe: -(probe.users & alive).bit_count())
            route = _Route(
                alive, needed[:_MOST_PROBES], [each for each in self._reads.values() if each[0] & alive]
            )
        if len(self._routes) >= self._most_routes:
            self._routes.clear()
        if sum(len(part or "") for part in key) < 500:
            self._routes[key] = route
        return route

    def _owners_of(self, alive: int) -> list[Subscription]:
        found, owners, last = [], self._owners, None
        while alive:
            place = alive.bit_length()
            alive ^= 1 << (place - 1)
            owner = owners[place]
            if owner is not last and owner is not None:
                found.append(last := owner)
        return found


def _passing(route: _Route, resource: Resource) -> int:
    alive = route.alive
    for users, passing in route.probes:
        if alive & users:
            alive &= passing(resource)
    return alive


def _differ(a: Any, b: Any) -> bool:
    """By type too, since a total counts its integers and floats apart."""
    return type(a) is not type(b) or not same_json(a, b)

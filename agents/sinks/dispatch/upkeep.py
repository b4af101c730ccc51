"""Queue what a sink must be told though no delivery says so: differences, held alerts and digests."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

from tailwatch.agents.host.node import Node
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.digests import messages_of
from tailwatch.agents.sinks.dispatch.queueing import AT_ONCE, STEPS, queueing
from tailwatch.agents.sinks.dispatch.reconciler import Reconciler
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.pipeline.shards.member import ON_ITS_WAY
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.sink_ledger import Queued, Route

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

PERIOD_SECONDS = 0.5
_BURST_QUIET_SECONDS, _LONGEST_BURST_SECONDS = 2, 60


class Upkeep:
    """Of one sink, on one shard. It works on a route between that route's batches."""

    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self._name, self._node, self._runner = name, node, runner
        self._ledger, self._busy, self._shares = runner.store.ledger, runner.store.busy, Shares(node)
        self._reconciler = Reconciler(name, node, runner)
        self.due: dict[Principal, set[Route]] = {}
        self.claimed: set[Route] = set()
        """The same routes. No new batch may take them, or one that is always busy would never be tended."""
        self._reconciling: dict[Route, Principal] = {}
        self._eager: set[Route] = set()
        """Those whose reconciliation can go on as soon as their queue is empty."""
        self._bursts: dict[Route, tuple[int, float, float]] = {}
        """The size of each, when it was first seen, and when it last grew."""
        self._looked_at = float("-inf")
        self._one_at_a_time = asyncio.Lock()
        """So that a checkpoint never has to wait for more than one slice."""

    def note_due(self) -> bool:
        """Claim the routes that may need tending, once in each period. Returns whether it was time to."""
        if time.monotonic() - self._looked_at < PERIOD_SECONDS:
            return False
        self._looked_at, ledger, known = time.monotonic(), self._ledger, self._reconciling
        self._reconciling = {
            route: known[route] if route in known else self._reconciler.principal_of(route)
            for route in self._reconciler.routes()
        }
        self._eager &= self._reconciling.keys()
        self._bursts = {route: seen for route, seen in self._bursts.items() if ledger.bursts.size(route)}
        for route, principal in self._reconciling.items():
            if not ledger.queue.size(route):
                self._claim(principal, route)
        for route in [
            *filter(self._has_no_backlog, ledger.waiting.routes(self._name)),
            *ledger.bursts.routes(self._name),
        ]:
            self._claim(ledger.principal_of(route), route)
        return True

    def hurry(self, routes: Iterable[Route]) -> None:
        """Claim those of these whose reconciliation can go on now."""
        for route in self._eager.intersection(routes) if self._eager else ():
            if not self._ledger.queue.size(route):
                self._eager.remove(route)
                self._claim(self._reconciling[route], route)

    def take_due(self, principal: Principal) -> list[Route]:
        """The principal's claimed routes that are not busy. They are busy from now until `tend` has ended."""
        if principal not in self.due:
            return []
        routes = list(self.due[principal] - self._busy)
        self._busy.update(routes)
        self.claimed.difference_update(routes)
        self.due[principal].difference_update(routes)
        if not self.due[principal]:
            del self.due[principal]
        return routes

    async def tend(self, sink: Sink, principal: Principal, routes: list[Route]) -> None:
        """What it queues is durable before it can be sent."""
        queue, reconciling = self._ledger.queue, {each for each in routes if each in self._reconciling}
        steps, before, has_more = self._steps(sink, routes, reconciling), sum(map(queue.size, routes)), True
        while has_more:
            seconds = await self._shares.wait(principal)
            async with (
                self._one_at_a_time if reconciling else nullcontext(),
                self._runner.between_checkpoints if reconciling else nullcontext(),
            ):
                with self._shares.working(principal) as began:
                    has_more = any(time.monotonic() >= began + seconds for _ in steps)
            await asyncio.sleep(0)
        if sum(map(queue.size, routes)) > before:
            await self._runner.checkpointed()
        self._busy.difference_update(routes)
        self.hurry(routes)

    def _claim(self, principal: Principal, route: Route) -> None:
        if route not in self.claimed:
            self.claimed.add(route)
            self.due.setdefault(principal, set()).add(route)

    def _has_no_backlog(self, route: Route) -> bool:
        return not (self._ledger.queue.size(route) or self._runner.store.first_owed(route))

    def _steps(self, sink: Sink, routes: list[Route], reconciling: set[Route]) -> Iterator[None]:
        for route in routes:
            for _ in self._reconciler.steps(sink, route) if route in reconciling else ():
                if route in self._reconciling:
                    self._eager.add(route)
                yield
            if self._has_no_backlog(route):
                yield from self._release(sink, route)
            if self._ledger.bursts.size(route) and (seen := self._end_burst(route)):
                self._bursts[route] = seen
            else:
                self._bursts.pop(route, None)
            yield

    def _release(self, sink: Sink, route: Route) -> Iterator[None]:
        """Send the alerts that were held back, oldest first, as far as the pause and the throttle allow."""
        ledger, start = self._ledger, b""
        for _ in range(STEPS):
            page, now = ledger.waiting.page(route, AT_ONCE if start else 1, start), wall_clock()
            oldest = ledger.alerts.get(route, page[0][1].encode()) if page else None
            member = self._runner.feeder(oldest.latest.key, route) if oldest else None
            grants = self._node.access.current(member.definition.principal) if member else None
            if member is None or grants is None or member.definition.is_paused(now):
                return
            definition, start = member.definition, page[-1][0] + b"\0"
            with queueing(self._runner, sink, route, grants) as (gate, told):
                if gate.is_throttled(definition.alert, now):
                    return
                for _, key in page:
                    held = ledger.alerts.get(route, key.encode())
                    assert held is not None
                    # Otherwise a reconciliation is about to renew it, or to end it.
                    if held.latest.incarnation == definition.incarnation and gate.checker.shows(held.latest):
                        if (released := gate.release(key, held, definition.alert, now)) is None:
                            return
                        told += released
            yield

    def _end_burst(self, route: Route) -> tuple[int, float, float] | None:
        """Queue its messages if it is over, or else return how it stands."""
        ledger, now = self._ledger, time.monotonic()
        burst = ledger.bursts.get(route)
        assert burst is not None
        size, began, grew = self._bursts.get(route, (0, now, now))
        grew, first = now if burst.size != size else grew, burst.first[0]
        member, grants = self._runner.feeder(first.key, route), self._node.access.current(first.principal)
        goes_on = now - grew < _BURST_QUIET_SECONDS or (member and member.stage in ON_ITS_WAY)
        if grants is None or (goes_on and now - began < _LONGEST_BURST_SECONDS):
            return burst.size, began, grew
        self._runner.store.note_grants(grants)
        for outgoing in messages_of(burst, Checker(self._runner, grants)):
            ledger.queue.append(route, Queued(outgoing, wall_clock()))
        ledger.bursts.put(route, b"", None)
        return None

"""Carry one shard's deliveries to one sink, by stored cursors: each route's in order, and at least once.

Each batch is a task of its own, which waits for its principal's share of the core, then for its turn at the
sink, and only then takes its messages. Its routes are busy until it has ended. The others go on meanwhile.
"""

import asyncio
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tailwatch.agents.host.node import Node
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.batch import Batch
from tailwatch.agents.sinks.dispatch.gathering import Gatherer, IsOpen
from tailwatch.agents.sinks.dispatch.sending import Sender
from tailwatch.agents.sinks.dispatch.setbacks import Flow, Setbacks
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.agents.sinks.dispatch.upkeep import PERIOD_SECONDS, Upkeep
from tailwatch.agents.sinks.health import SinkHealth
from tailwatch.runtime.scheduler import Principal
from tailwatch.runtime.signals import Signal
from tailwatch.tables.shards.sink_ledger import Route

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

_SLICES_IN_A_BATCH = 5


class Pump:
    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self.sent = Signal()
        self._name, self._node, self._runner = name, node, runner
        self._ledger, self._busy = runner.store.ledger, runner.store.busy
        self._whole_sink, self._shares = Route(name, ""), Shares(node)
        sink = self._last_sink = node.sinks[name]
        if failing := self._ledger.failing.get(self._whole_sink):
            sink.retries.recall(failing)
        self._setbacks = Setbacks(name, runner.store, sink.retries)
        self._gatherer, self._upkeep = Gatherer(name, node, runner), Upkeep(name, node, runner)
        self._sender = Sender(name, node, runner, self._gatherer, self._setbacks)
        self._tasks = asyncio.TaskGroup()
        self._waiting: set[tuple[Principal, bool]] = set()
        """Who has a batch that is waiting for its turn, and whether that is a retry."""
        self._together: dict[Principal, None] = {}
        """Who is waiting for a place in a stream's next batch."""
        self._has_joint_batch = False
        self._timers: dict[Principal, asyncio.TimerHandle] = {}
        """For each one's next retry."""

    @property
    def has_work(self) -> bool:
        return self._gatherer.has_backlog and self._sink is not None

    def health(self) -> SinkHealth:
        store, ledger, sink = self._runner.store, self._ledger, self._node.sinks.get(self._name)
        owed, failing = store.owed.get(self._name, {}).values(), sink and sink.retries.failing
        queues = (ledger.queue.page(route, 1) for route in ledger.queue.routes(self._name))
        times = [*(each.since for each in owed), *(page[0][1].queued_at for page in queues)]
        return SinkHealth(
            sum(each.last - each.sent for each in owed) + ledger.queue.sizes[self._name].total(),
            min(times, default=None),
            ledger.parked.sizes[self._name].total(),
            ledger.alerts.sizes[self._name].total(),
            failing.since if failing else None,
            failing.cause if failing else None,
            bool(sink and sink.settings.paused),
            sink.refusal if sink else None,
        )

    async def run(self) -> None:
        async with self._tasks:
            try:
                while True:
                    self._look_around()
                    await self._runner.delivered.wait(PERIOD_SECONDS)
            finally:
                for timer in self._timers.values():
                    timer.cancel()

    @property
    def _sink(self) -> Sink | None:
        sink = self._node.sinks.get(self._name)
        return None if sink is None or sink.settings.paused else sink

    def _look_around(self) -> None:
        sink = self._node.sinks.get(self._name)
        if sink is not self._last_sink:  # its settings have changed, which may have mended it
            self._setbacks.end_all()
            self._last_sink = sink or self._last_sink
        if sink is None or sink.settings.paused:
            return
        if sink.retries.down is None:
            self._ledger.failing.put(self._whole_sink, b"", None)
        if self._upkeep.note_due():
            self._gatherer.renew(sink)
        self._look_at({**self._gatherer.principals(), **self._setbacks.of, **self._upkeep.due})

    def _look_at(self, principals: Iterable[Principal]) -> None:
        """Start what can be started for them."""
        if (sink := self._sink) is None:
            return
        for principal in principals:
            if routes := self._upkeep.take_due(principal):
                self._tasks.create_task(self._tend(sink, principal, routes))
            is_waiting = principal in self._together or (principal, False) in self._waiting
            if not is_waiting and self._gatherer.has_work(principal, self._not_failing(principal)):
                if sink.is_stream and self._shares.may_work(principal):
                    self._together[principal] = None
                else:
                    self._start(sink, principal, is_retry=False)
            if principal in self._setbacks.of and (principal, True) not in self._waiting:
                self._plan_retry(sink, principal)
        if self._together and not self._has_joint_batch:
            self._has_joint_batch = True
            self._tasks.create_task(self._carry_together(sink))

    def _plan_retry(self, sink: Sink, principal: Principal) -> None:
        if timer := self._timers.pop(principal, None):
            timer.cancel()
        if (retry := self._next_retry(sink, principal)) is None:
            return
        if (pause := retry[0] - time.monotonic()) <= 0:
            self._start(sink, principal, is_retry=True)
        else:
            self._timers[principal] = asyncio.get_running_loop().call_later(pause, self._wake, principal)

    def _wake(self, principal: Principal) -> None:
        del self._timers[principal]
        self._look_at([principal])

    def _next_retry(self, sink: Sink, principal: Principal) -> tuple[float, Flow] | None:
        """When it is due, and of what. Of those that are due, the one that has failed least goes first."""
        now = time.monotonic()
        retries = [
            (max(now, sink.retries.due_at(principal, setback)), setback, flow)
            for flow, setback in self._setbacks.of.get(principal, {}).items()
            if self._is_free(flow.route)
        ]
        return min(retries)[::2] if retries else None

    def _is_free(self, route: Route) -> bool:
        return route not in self._busy and route not in self._upkeep.claimed

    def _not_failing(self, principal: Principal) -> IsOpen:
        failing = self._setbacks.of.get(principal, ())
        busy, claimed = self._busy, self._upkeep.claimed
        return lambda route, is_repeat: (
            not (route in busy or route in claimed or (route, is_repeat) in failing)
        )

    def _start(self, sink: Sink, principal: Principal, is_retry: bool) -> None:
        self._waiting.add((principal, is_retry))
        self._tasks.create_task(self._carry(sink, principal, is_retry))

    async def _carry(self, sink: Sink, principal: Principal, is_retry: bool) -> None:
        """One batch of one principal."""
        seconds = await self._shares.wait(principal)
        async with sink.turns.turn(principal, is_retry) as began:
            self._waiting.remove((principal, is_retry))
            batch = Batch(self._name, sink, self._runner, sink.at_once)
            if sink is self._sink and is_retry:
                self._gather_retry(batch, principal, seconds)
            elif sink is self._sink:
                self._gather(batch, principal, self._not_failing(principal), seconds)
                if not batch.steps:
                    return
            self._busy.update(batch.routes)
            self._look_at([principal])
            await self._sender.send(batch, began)
        await self._finish(batch)

    async def _carry_together(self, sink: Sink) -> None:
        """One batch for a stream, of all who have little to send, since each write has a fixed cost."""
        async with sink.turns.turn(None, False) as began:
            self._has_joint_batch = False
            batch, seconds = Batch(self._name, sink, self._runner, sink.at_once), self._shares.slice_seconds
            ends, asked = time.monotonic() + _SLICES_IN_A_BATCH * seconds, []
            while self._together and sink is self._sink and not batch.is_full:
                del self._together[principal := next(iter(self._together))]
                asked.append(principal)
                self._gather(batch, principal, self._not_failing(principal), seconds)
                if time.monotonic() >= ends:
                    break
            self._busy.update(batch.routes)
            self._look_at(asked if batch.steps else ())
            await self._sender.send(batch, began)
        await self._finish(batch)

    def _gather(self, batch: Batch, principal: Principal, is_open: IsOpen, seconds: float) -> None:
        with self._shares.working(principal) as began:
            self._gatherer.fill(batch, principal, is_open, began + seconds)

    def _gather_retry(self, batch: Batch, principal: Principal, seconds: float) -> None:
        """A route that has failed goes alone."""
        retry = self._next_retry(batch.sink, principal)
        if retry and retry[0] <= time.monotonic():
            self._gather(batch, principal, lambda *flow: flow == retry[1], seconds)
            if not batch.steps:
                self._setbacks.end(principal, retry[1])

    async def _finish(self, batch: Batch) -> None:
        if batch.has_withheld:  # that decision is stored before anything later is sent
            await self._runner.checkpointed()
        self._busy.difference_update(batch.routes)
        if batch.has_failed:
            await self._sender.park_overdue(batch)
        self._upkeep.hurry(batch.routes)
        self.sent.fire()
        self._look_at(batch.principals)

    async def _tend(self, sink: Sink, principal: Principal, routes: list[Route]) -> None:
        await self._upkeep.tend(sink, principal, routes)
        self._look_at([principal])

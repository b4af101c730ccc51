"""Carry one shard's deliveries to one sink, at least once, and in order within each lane.

A *lane* is one subscription's way to one sink. Its progress is stored in the shard's checkpoints:

- A *cursor* (`Owed`, in `tables/shards/shard_store.py`) says how far the sink has read the delivery log.
- The *ledger* (`tables/shards/sink_ledger.py`) says which alerts the sink was told are open, and holds the
  messages that are queued, held back or parked.

A *shipment* is what goes to the sink in one attempt. Each is a task of its own:

1. It waits for its principal's share of the processor (`shares.py`), and then for a slot at the sink
   (`../limiter.py`).
2. It is filled (`gathering.py`). Each delivery is checked against the present grants (`checker.py`), and
   compared with the ledger (`gate.py`). Its lanes are now busy, while other lanes go on.
3. It is sent (`sending.py`). On success, the cursors and the ledger change together. After a failure the lane
   backs off and retries, and its messages are parked once `retry_for` has passed.

Progress becomes durable with the next checkpoint, so a crash before that sends the same messages again.
Between a lane's shipments, `upkeep.py` queues the messages that no delivery causes. Among them are the
corrections of `reconciler.py`, which compares the ledger with the view when deliveries are not enough.
"""

import asyncio
import time
from collections.abc import Iterable

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.dispatch.backoffs import Backoffs, Flow
from tailwatch.agents.sinks.dispatch.gathering import Gatherer, IsOpen
from tailwatch.agents.sinks.dispatch.sending import Sender
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.agents.sinks.dispatch.shipment import Shipment
from tailwatch.agents.sinks.dispatch.upkeep import PERIOD_SECONDS, Upkeep
from tailwatch.agents.sinks.health import SinkHealth
from tailwatch.runtime.scheduler import Principal
from tailwatch.runtime.signals import Signal
from tailwatch.tables.shards.sink_ledger import Lane

_SLICES_IN_A_SHIPMENT = 5


class Pump:
    """Starts the shipments and the upkeep of one sink on one shard."""

    def __init__(self, name: str, node: SinkNode, runner: SinkShard) -> None:
        self.sent = Signal()
        self._name, self._node, self._runner = name, node, runner
        self._ledger, self._busy = runner.store.ledger, runner.store.busy
        self._whole_sink, self._shares = Lane(name, ""), Shares(node)
        sink = self._last_sink = node.sinks[name]
        if failing := self._ledger.failing.get(self._whole_sink):
            sink.retries.recall(failing)
        self._backoffs = Backoffs(name, runner.store, sink.retries)
        self._gatherer, self._upkeep = Gatherer(name, node, runner), Upkeep(name, node, runner)
        self._sender = Sender(name, node, runner, self._gatherer, self._backoffs)
        self._tasks = asyncio.TaskGroup()
        self._waiting: set[tuple[Principal, bool]] = set()
        """The principals with a shipment that is waiting to start, and whether that is a retry."""
        self._together: dict[Principal, None] = {}
        """The principals that are waiting for a place in a stream's next joint shipment."""
        self._has_joint_shipment = False
        self._timers: dict[Principal, asyncio.TimerHandle] = {}
        """The timer of each principal's next retry."""

    @property
    def has_work(self) -> bool:
        return self._gatherer.has_backlog and self._sink is not None

    def health(self) -> SinkHealth:
        store, ledger, sink = self._runner.store, self._ledger, self._node.sinks.get(self._name)
        owed, failing = store.owed.get(self._name, {}).values(), sink and sink.retries.failing
        queues = (ledger.queue.page(lane, 1) for lane in ledger.queue.lanes(self._name))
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
        if sink is not self._last_sink:  # new settings may have mended it, so retry at once
            self._backoffs.end_all()
            self._last_sink = sink or self._last_sink
        if sink is None or sink.settings.paused:
            return
        if sink.retries.down is None:
            self._ledger.failing.put(self._whole_sink, b"", None)
        if self._upkeep.note_due():
            self._gatherer.renew(sink)
        self._look_at({**self._gatherer.principals(), **self._backoffs.of, **self._upkeep.due})

    def _look_at(self, principals: Iterable[Principal]) -> None:
        """Start whatever upkeep, shipment or retry these principals are ready for."""
        if (sink := self._sink) is None:
            return
        for principal in principals:
            if lanes := self._upkeep.take_due(principal):
                self._tasks.create_task(self._tend(sink, principal, lanes))
            is_waiting = principal in self._together or (principal, False) in self._waiting
            if not is_waiting and self._gatherer.has_work(principal, self._not_failing(principal)):
                if sink.is_stream and self._shares.may_work(principal):
                    self._together[principal] = None
                else:
                    self._start(sink, principal, is_retry=False)
            if principal in self._backoffs.of and (principal, True) not in self._waiting:
                self._plan_retry(sink, principal)
        if self._together and not self._has_joint_shipment:
            self._has_joint_shipment = True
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
        """The time and the flow of the next retry. Of those that are due, the least failed goes first."""
        now = time.monotonic()
        retries = [
            (max(now, sink.retries.due_at(principal, backoff)), backoff, flow)
            for flow, backoff in self._backoffs.of.get(principal, {}).items()
            if self._is_free(flow.lane)
        ]
        return min(retries)[::2] if retries else None

    def _is_free(self, lane: Lane) -> bool:
        return lane not in self._busy and lane not in self._upkeep.claimed

    def _not_failing(self, principal: Principal) -> IsOpen:
        failing = self._backoffs.of.get(principal, ())
        busy, claimed = self._busy, self._upkeep.claimed
        return lambda lane, is_repeat: not (lane in busy or lane in claimed or (lane, is_repeat) in failing)

    def _start(self, sink: Sink, principal: Principal, is_retry: bool) -> None:
        self._waiting.add((principal, is_retry))
        self._tasks.create_task(self._carry(sink, principal, is_retry))

    async def _carry(self, sink: Sink, principal: Principal, is_retry: bool) -> None:
        """Fill and send one shipment of one principal."""
        seconds = await self._shares.wait(principal)
        async with sink.limiter.slot(principal, is_retry) as began:
            await self._confirm_ownership(sink)
            self._waiting.remove((principal, is_retry))
            shipment = Shipment(self._name, sink, self._runner, sink.at_once)
            if sink is self._sink and is_retry:
                self._gather_retry(shipment, principal, seconds)
            elif sink is self._sink:
                self._gather(shipment, principal, self._not_failing(principal), seconds)
                if not shipment.steps:
                    return
            self._busy.update(shipment.lanes)
            self._look_at([principal])
            await self._sender.send(shipment, began)
        await self._finish(shipment)

    async def _carry_together(self, sink: Sink) -> None:
        """Send a stream one shipment for several principals, since each write has a fixed cost."""
        async with sink.limiter.slot(None, False) as began:
            await self._confirm_ownership(sink)
            self._has_joint_shipment = False
            shipment, seconds = (
                Shipment(self._name, sink, self._runner, sink.at_once),
                self._shares.slice_seconds,
            )
            ends, asked = time.monotonic() + _SLICES_IN_A_SHIPMENT * seconds, []
            while self._together and sink is self._sink and not shipment.is_full:
                del self._together[principal := next(iter(self._together))]
                asked.append(principal)
                self._gather(shipment, principal, self._not_failing(principal), seconds)
                if time.monotonic() >= ends:
                    break
            self._busy.update(shipment.lanes)
            self._look_at(asked if shipment.steps else ())
            await self._sender.send(shipment, began)
        await self._finish(shipment)

    async def _confirm_ownership(self, sink: Sink) -> None:
        """A sink whose alerts lapse unless repeated corrects itself, and needs its repeats without Kafka."""
        if sink.resend is None:
            await self._runner.confirm_ownership()

    def _gather(self, shipment: Shipment, principal: Principal, is_open: IsOpen, seconds: float) -> None:
        with self._shares.working(principal) as began:
            self._gatherer.fill(shipment, principal, is_open, began + seconds)

    def _gather_retry(self, shipment: Shipment, principal: Principal, seconds: float) -> None:
        """A retry holds only one lane, so that a failure can be laid to that lane."""
        retry = self._next_retry(shipment.sink, principal)
        if retry and retry[0] <= time.monotonic():
            self._gather(shipment, principal, lambda *flow: flow == retry[1], seconds)
            if not shipment.steps:
                self._backoffs.end(principal, retry[1])

    async def _finish(self, shipment: Shipment) -> None:
        if shipment.has_withheld:  # the decision must be durable before anything later is sent
            await self._runner.checkpointed()
        self._busy.difference_update(shipment.lanes)
        if shipment.has_failed:
            await self._sender.park_overdue(shipment)
        self._upkeep.hurry(shipment.lanes)
        self.sent.fire()
        self._look_at(shipment.principals)

    async def _tend(self, sink: Sink, principal: Principal, lanes: list[Lane]) -> None:
        await self._upkeep.tend(sink, principal, lanes)
        self._look_at([principal])

"""Send a batch, and act on the outcome: move the cursors on, plan a retry, or park its messages."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tailwatch.agents.host.node import Node
from tailwatch.agents.sinks.base import RefusedForGoodError, SinkError, UnacceptableError, UnansweredError
from tailwatch.agents.sinks.dispatch.batch import Batch
from tailwatch.agents.sinks.dispatch.gathering import Gatherer
from tailwatch.agents.sinks.dispatch.parking import park
from tailwatch.agents.sinks.dispatch.retries import Setback
from tailwatch.agents.sinks.dispatch.setbacks import Flow, Setbacks
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.sink_ledger import Lane, Route

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

_PARKED_AT_ONCE = 100
log = logging.getLogger(__name__)


class Sender:
    """Of one sink, on one shard."""

    def __init__(
        self, name: str, node: Node, runner: "ShardRunner", gatherer: Gatherer, setbacks: Setbacks
    ) -> None:
        self._name, self._runner, self._gatherer, self._setbacks = name, runner, gatherer, setbacks
        self._ledger, self._counts, self._shares = runner.store.ledger, node.sink_counts[name], Shares(node)

    async def send(self, batch: Batch, began: float) -> None:
        error: Exception | None = None
        try:
            if batch.outgoing and not batch.has_withheld:
                await batch.sink.send(batch.outgoing)
        except Exception as raised:
            error = raised
            self._counts.failures += 1
        with self._shares.working(*batch.principals):
            if batch.has_withheld:
                self._defer(batch)
            elif error is None:
                self._note_success(batch, began)
            elif isinstance(error, UnacceptableError) and (batch.sink.is_stream or len(batch.flows()) == 1):
                self._park(batch, str(error), isinstance(error, RefusedForGoodError))
                for flow, principal in batch.flows().items():
                    self._setbacks.end(principal, flow)
            else:  # also a refusal of several routes' messages, which are then tried route by route
                self._note_failure(batch, error, began)

    async def park_overdue(self, failed: Batch) -> None:
        """Time counts only while attempts fail, so a worker that was long away gives up on nothing."""
        sink, retries = failed.sink, failed.sink.retries
        deadline = wall_clock() - sink.settings.retry_for

        def is_overdue(route: Route, since: int) -> bool:
            if since > deadline:
                return False
            own = (self._ledger.lanes.get(route) or Lane()).failing_since
            if retries.down:
                return min(retries.down.since, own or retries.down.since) <= deadline
            return own is not None and own <= deadline and self._ledger.failing.size(route) > 0

        for principal in list(self._gatherer.principals() if retries.down else failed.principals):
            while self._gatherer.may_be_overdue(principal, deadline):
                seconds = await self._shares.wait(principal)
                with self._shares.working(principal) as began:
                    batch = Batch(self._name, sink, self._runner, _PARKED_AT_ONCE)
                    self._gatherer.fill_overdue(batch, principal, is_overdue, began + seconds)
                    self._park(batch, failed.cause)
                    self._hasten_retries(batch, failed.cause)
                if not batch.steps:
                    break
                await asyncio.sleep(0)

    def _hasten_retries(self, parked: Batch, cause: str) -> None:
        """What comes next on these routes has not failed yet."""
        for flow, principal in parked.flows().items():
            if self._setbacks.attempts(principal, flow):
                self._setbacks.note(principal, flow, Setback(1, time.monotonic()), cause)

    def _note_success(self, batch: Batch, began: float) -> None:
        self._settle(batch)
        sink = batch.sink
        if not batch.outgoing:
            return
        if sink.retries.down:
            log.info("sink %r works again", self._name)
        if sink.retries.failing:
            self._gatherer.recovered(None if sink.retries.down else batch.principals)
        sink.retries.succeeded(began)
        for flow, principal in batch.flows().items() if self._setbacks.of else ():
            if self._setbacks.end(principal, flow):
                log.info("sink %r works again for %r", self._name, batch.outgoing[0].subscription)
        self._counts.sent += 0 if batch.repeats == "firing" else len(batch.outgoing)
        self._mark_routes(batch, None)
        if not sink.is_stream:  # a repeat is harmless in a stream, but it wakes a person twice
            self._runner.checkpoint_soon()

    def _settle(self, batch: Batch) -> None:
        batch.settle()
        self._counts.held_back += sum(gate.held_back for gate in batch.gates.values())

    def _defer(self, batch: Batch) -> None:
        batch.defer()
        self._counts.held_back += sum(gate.held_back for gate in batch.gates.values())

    def _note_failure(self, batch: Batch, error: Exception, began: float) -> None:
        known = error if isinstance(error, SinkError) else SinkError(type(error).__name__)
        batch.has_failed, batch.cause, retries = True, str(known), batch.sink.retries
        if batch.sink.is_stream or known.is_down or known.retry_after:
            failing = retries.failed(batch.cause, known.retry_after, began)
            self._ledger.failing.put(Route(self._name, ""), b"", failing)
            whose, due_at = "", retries.not_before
        else:
            due_at = min(self._set_back(batch, *each, began) for each in batch.flows().items())
            whose = f" for {batch.outgoing[0].subscription!r}"
        pause, detail = max(0.0, due_at - time.monotonic()), error if error is known else repr(error)
        log.warning("sink %r failed%s, and is tried again in %.1f s: %s", self._name, whose, pause, detail)
        self._gatherer.failed(batch, isinstance(error, UnansweredError))
        if batch.read_to and isinstance(error, UnansweredError):
            self._defer(batch)
        if not batch.repeats:
            self._mark_routes(batch, wall_clock())
        self._runner.checkpoint_soon()

    def _set_back(self, batch: Batch, flow: Flow, principal: Principal, began: float) -> float:
        """Returns when its retry is due."""
        retries, attempts = batch.sink.retries, self._setbacks.attempts(principal, flow) + 1
        setback = retries.route_failed(principal, attempts, batch.cause, began)
        self._setbacks.note(principal, flow, setback, batch.cause)
        return retries.due_at(principal, setback)

    def _mark_routes(self, batch: Batch, failed_at: int | None) -> None:
        """A receiver may go on failing one subscription's delivery while it takes the others'."""
        lanes = self._ledger.lanes
        if failed_at is None and not lanes.sizes[self._name]:
            return
        for route, _ in batch.flows():
            lane = lanes.get(route) or Lane()
            if (lane.failing_since is None) != (failed_at is None):
                lane = replace(lane, failing_since=failed_at)
                lanes.put(route, b"", None if lane == Lane() else lane)

    def _park(self, batch: Batch, cause: str, is_final: bool = False) -> None:
        if batch.repeats != "doubts" or is_final:  # else they stay, for the next round
            self._settle(batch)
        if batch.repeats:
            log.error("sink %r refuses to be told how its alerts stand: %s", self._name, cause)
        elif batch.outgoing:
            for each in batch.outgoing:
                park(self._ledger, self._name, self._runner.forgetter.blanked(each), cause, is_final)
            self._counts.parked += len(batch.outgoing)
            log.error("sink %r: parked %d deliveries: %s", self._name, len(batch.outgoing), cause)
            self._runner.checkpoint_soon()

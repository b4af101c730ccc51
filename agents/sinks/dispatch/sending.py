"""Send a shipment, and act on the outcome: move the cursors on, plan a retry, or park its messages."""

import asyncio
import logging
import time

from msgspec.structs import replace

from tailwatch.agents.sinks.base import (
    PassedOver,
    RefusedForGoodError,
    SinkError,
    UnacceptableError,
    UnansweredError,
)
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.dispatch.backoffs import Backoffs, Flow
from tailwatch.agents.sinks.dispatch.gathering import Gatherer
from tailwatch.agents.sinks.dispatch.parking import park
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.agents.sinks.dispatch.shipment import Shipment
from tailwatch.agents.sinks.retries import Backoff
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.fates import note_fate
from tailwatch.tables.shards.sink_ledger import Fate, Lane, LaneState

_PARKED_AT_ONCE = 100
log = logging.getLogger(__name__)


class Sender:
    """Sends the shipments of one sink on one shard."""

    def __init__(
        self, name: str, node: SinkNode, runner: SinkShard, gatherer: Gatherer, backoffs: Backoffs
    ) -> None:
        self._name, self._runner, self._gatherer, self._backoffs = name, runner, gatherer, backoffs
        self._ledger, self._counts, self._shares = runner.store.ledger, node.sink_counts[name], Shares(node)

    async def send(self, shipment: Shipment, began: float) -> None:
        error: Exception | None = None
        passed_over: PassedOver = ()
        try:
            if shipment.outgoing and not shipment.has_withheld:
                passed_over = await shipment.sink.send(shipment.outgoing) or ()
        except Exception as raised:
            error = raised
            self._counts.failures += 1
        with self._shares.working(*shipment.principals):
            if shipment.has_withheld:
                shipment.defer(self._counts)
            elif error is None:
                self._note_success(shipment, passed_over, began)
            elif isinstance(error, UnacceptableError) and (
                shipment.sink.is_stream or len(shipment.flows()) == 1
            ):
                self._park(shipment, str(error), isinstance(error, RefusedForGoodError))
                for flow, principal in shipment.flows().items():
                    self._backoffs.end(principal, flow)
            else:  # this includes a refusal of several lanes' messages, which are retried one by one
                self._note_failure(shipment, error, began)

    async def park_overdue(self, failed: Shipment) -> None:
        """Park the messages that have been failing for longer than `retry_for`.

        The time counts from the first failure, so a worker that was down for long does not give up at once.
        """
        sink, retries = failed.sink, failed.sink.retries
        deadline = wall_clock() - sink.settings.retry_for

        def is_overdue(lane: Lane, since: int) -> bool:
            if since > deadline:
                return False
            own = self._ledger.state_of(lane).failing_since
            if retries.down:
                return min(retries.down.since, own or retries.down.since) <= deadline
            return own is not None and own <= deadline and self._ledger.failing.size(lane) > 0

        for principal in list(self._gatherer.principals() if retries.down else failed.principals):
            while self._gatherer.may_be_overdue(principal, deadline):
                seconds = await self._shares.wait(principal)
                with self._shares.working(principal) as began:
                    shipment = Shipment(self._name, sink, self._runner, _PARKED_AT_ONCE)
                    self._gatherer.fill_overdue(shipment, principal, is_overdue, began + seconds)
                    self._park(shipment, failed.cause)
                    self._hasten_retries(shipment, failed.cause)
                if not shipment.steps:
                    break
                await asyncio.sleep(0)

    def _hasten_retries(self, parked: Shipment, cause: str) -> None:
        """Reset the backoff of these lanes, since their next messages have not failed yet."""
        for flow, principal in parked.flows().items():
            if self._backoffs.attempts(principal, flow):
                self._backoffs.note(principal, flow, Backoff(1, time.monotonic()), cause)

    def _note_success(self, shipment: Shipment, passed_over: PassedOver, began: float) -> None:
        shipment.settle(self._counts)
        shipment.note_sent(passed_over)
        for resend in self._runner.resends:
            resend.note_sent(shipment.dequeued)
        sink = shipment.sink
        if not shipment.outgoing:
            return
        if sink.retries.down:
            log.info("sink %r works again", self._name)
        if sink.retries.failing:
            self._gatherer.recovered(None if sink.retries.down else shipment.principals)
        sink.retries.succeeded(began)
        for flow, principal in shipment.flows().items() if self._backoffs.of else ():
            if self._backoffs.end(principal, flow):
                log.info("sink %r works again for %r", self._name, shipment.outgoing[0].subscription)
        self._counts.sent += 0 if shipment.repeats == "firing" else len(shipment.outgoing)
        self._mark_lanes(shipment, None)
        if not sink.is_stream:  # a repeat is harmless in a stream, but it wakes a person twice
            self._runner.checkpoint_soon()

    def _note_failure(self, shipment: Shipment, error: Exception, began: float) -> None:
        known = error if isinstance(error, SinkError) else SinkError(type(error).__name__)
        shipment.has_failed, shipment.cause, retries = True, str(known), shipment.sink.retries
        if shipment.sink.is_stream or known.is_down or known.retry_after:
            failing = retries.failed(shipment.cause, known.retry_after, began)
            self._ledger.failing.put(Lane(self._name, ""), b"", failing)
            whose, due_at = "", retries.not_before
        else:
            due_at = min(self._back_off(shipment, *each, began) for each in shipment.flows().items())
            whose = f" for {shipment.outgoing[0].subscription!r}"
        pause, detail = max(0.0, due_at - time.monotonic()), error if error is known else repr(error)
        log.warning("sink %r failed%s, and is tried again in %.1f s: %s", self._name, whose, pause, detail)
        for resend in self._runner.resends:
            resend.note_failure(shipment.lanes, shipment.cause)
        self._gatherer.failed(shipment, isinstance(error, UnansweredError))
        if shipment.read_to and isinstance(error, UnansweredError):
            shipment.defer(self._counts)
        if not shipment.repeats:
            self._mark_lanes(shipment, wall_clock())
        self._runner.checkpoint_soon()

    def _back_off(self, shipment: Shipment, flow: Flow, principal: Principal, began: float) -> float:
        """Note that one flow has failed, and return when its retry is due."""
        retries, attempts = shipment.sink.retries, self._backoffs.attempts(principal, flow) + 1
        backoff = retries.lane_failed(principal, attempts, shipment.cause, began)
        self._backoffs.note(principal, flow, backoff, shipment.cause)
        return retries.due_at(principal, backoff)

    def _mark_lanes(self, shipment: Shipment, failed_at: int | None) -> None:
        """Store since when each lane has been failing, or clear that after a success."""
        states = self._ledger.lane_states
        if failed_at is None and not states.sizes[self._name]:
            return
        for lane, _ in shipment.flows():
            state = self._ledger.state_of(lane)
            if (state.failing_since is None) != (failed_at is None):
                state = replace(state, failing_since=failed_at)
                states.put(lane, b"", None if state == LaneState() else state)

    def _park(self, shipment: Shipment, cause: str, is_final: bool = False) -> None:
        if shipment.repeats != "doubts" or is_final:  # otherwise the doubts stay for the next round
            shipment.settle(self._counts)
        if shipment.repeats == "doubts" and is_final:
            note_fate(self._ledger, self._name, shipment.outgoing, Fate("refused", wall_clock(), cause))
        if shipment.repeats:
            log.error("sink %r refuses to be told how its alerts stand: %s", self._name, cause)
        elif shipment.outgoing:
            for each in shipment.outgoing:
                park(self._ledger, self._name, self._runner.forgetter.blanked(each), cause, is_final)
            note_fate(self._ledger, self._name, shipment.outgoing, Fate("parked", wall_clock(), cause))
            for resend in self._runner.resends:
                resend.note_parked(shipment.dequeued, cause)
            self._counts.parked += len(shipment.outgoing)
            log.error("sink %r: parked %d deliveries: %s", self._name, len(shipment.outgoing), cause)
            self._runner.checkpoint_soon()

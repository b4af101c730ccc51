"""Fill a shipment from one of four sources.

They are the delivery log, the ledger's queue, the firing alerts that a sink needs repeated, and the alerts
whose last message was parked (the *doubts*).
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Raw

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.lost_history import note_lost_history
from tailwatch.agents.sinks.dispatch.parking import present_state
from tailwatch.agents.sinks.dispatch.rounds import Round
from tailwatch.agents.sinks.dispatch.shipment import Shipment
from tailwatch.agents.sinks.text.wording import without_content
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark, delivery_cursors
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.runs import with_cursor
from tailwatch.tables.shards.shard_store import Owed, Run
from tailwatch.tables.shards.sink_ledger import Fate, Lane, Outgoing

IsOpen = Callable[[Lane, bool], bool]
"""Whether a lane's new messages may be taken now. If the flag is set, it asks about its repeats."""
IsWanted = Callable[[Lane, int], bool]
"""Whether to take a lane's message that has been waiting since this time."""

_PAGE = 64
log = logging.getLogger(__name__)


class _Order(NamedTuple):
    """Whose messages to add to a shipment, and which of them."""

    principal: Principal
    grants: Grants
    is_open: IsOpen
    is_wanted: IsWanted = lambda _lane, _since: True


class Gatherer:
    """Fills the shipments of one sink on one shard."""

    def __init__(self, name: str, node: SinkNode, runner: SinkShard) -> None:
        self._name, self._node, self._runner = name, node, runner
        self._store, self._ledger = runner.store, runner.store.ledger
        self._owed, self._queued = self._store.owed_by[name], self._ledger.queue.lanes_by[name]
        self._last_run: Run | None = None
        self._sources = [self._from_log, self._from_queues, self._from_firing, self._from_doubts]
        self._last_source: dict[Principal, int] = {}
        self._firing, self._doubts = Round(self._ledger.alerts, name), Round(self._ledger.doubts, name)
        self._maybe_sent: dict[tuple[Lane, str], int] = {}
        """For each lane and incarnation, the last delivery that may have arrived unconfirmed."""
        if not node.sinks[name].settings.paused:
            self._note_last_owners_sends()

    @property
    def has_backlog(self) -> bool:
        return bool(self._owed or self._queued)

    def principals(self) -> dict[Principal, object]:
        """The principals that have anything to send, as the keys of a dict."""
        return {**self._owed, **self._queued, **self._firing.left, **self._doubts.left}

    def has_work(self, principal: Principal, is_open: IsOpen) -> bool:
        return self._node.access.current(principal) is not None and (
            any(is_open(owed.lane, False) for owed in self._owed.get(principal, {}).values())
            or any(is_open(lane, False) for lane in self._queued.get(principal, ()))
            or any(is_open(lane, True) for lane in self._firing.left.get(principal, ()))
            or any(
                is_open(lane, True) and not self._store.has_backlog(lane)
                for lane in self._doubts.left.get(principal, ())
            )
        )

    def renew(self, sink: Sink) -> None:
        """Begin the rounds that are due, and forget what concerns only messages that are gone."""
        self._firing.begin_if_due(sink.resend)
        self._doubts.begin_if_due(sink.settings.max_backoff)
        self._maybe_sent = {
            place: seq
            for place, seq in self._maybe_sent.items()
            if place[1] in self._store.owed.get(self._name, ())
            or any(section.size(place[0]) for section in self._ledger.messages)
        }
        self._last_source = {
            each: self._last_source[each] for each in self._last_source.keys() & self.principals()
        }
        self._last_run = self._last_run if self._owed else None

    def fill(self, shipment: Shipment, principal: Principal, is_open: IsOpen, deadline: float) -> None:
        """Add a principal's messages, from one source. The sources take turns, so none starves another."""
        if (grants := self._node.access.current(principal)) is None:
            return
        shipment.fill_until(deadline)
        order, count = _Order(principal, grants, is_open), len(self._sources)
        for step in range(1, count + 1):
            source, before = (self._last_source.get(principal, -1) + step) % count, shipment.steps
            if shipment.source in (None, source):
                self._sources[source](shipment, order)
            if shipment.steps > before:
                shipment.source = self._last_source[principal] = source
                return

    def may_be_overdue(self, principal: Principal, deadline: int) -> bool:
        owed = self._owed.get(principal, {}).values()
        return principal in self._queued or any(each.since <= deadline for each in owed)

    def fill_overdue(
        self, shipment: Shipment, principal: Principal, is_overdue: IsWanted, deadline: float
    ) -> None:
        if grants := self._node.access.current(principal):
            shipment.fill_until(deadline)
            order = _Order(principal, grants, lambda lane, _: lane not in self._store.busy, is_overdue)
            self._from_queues(shipment, order)
            self._from_log(shipment, order)

    def recovered(self, principals: Iterable[Principal] | None) -> None:
        """Offer the doubts at once, since the sink works again for these principals, or for all if None."""
        self._doubts.begin(principals)

    def failed(self, shipment: Shipment, may_have_arrived: bool) -> None:
        """Move the shipment's cursors to the back of the line, and note what may have arrived."""
        for incarnation in shipment.read_to:
            self._store.acknowledge(self._name, incarnation, self._store.owed[self._name][incarnation].sent)
        for lane, principal in shipment.lanes.items() if shipment.repeats == "firing" else ():
            self._firing.begin_lane(principal, lane)
        for each in shipment.outgoing if may_have_arrived and not shipment.repeats else ():
            self._note_maybe_sent(Lane(self._name, each.lineage), each.incarnation, each.seq)

    def _note_maybe_sent(self, lane: Lane, incarnation: str, seq: int) -> None:
        self._maybe_sent[lane, incarnation] = max(seq, self._maybe_sent.get((lane, incarnation), 0))

    def _note_last_owners_sends(self) -> None:
        """The last owner may have sent a lane's backlog just before it ended, unless the lane was failing."""
        ledger = self._ledger
        unsent = [
            (each.lane, each.incarnation, each.last) for each in self._store.owed.get(self._name, {}).values()
        ]
        for lane in ledger.queue.lanes(self._name):
            unsent += (
                (lane, each.outgoing.incarnation, each.outgoing.seq) for _, each in ledger.queue.items(lane)
            )
        for lane, incarnation, seq in unsent:
            if ledger.state_of(lane).failing_since is None:
                self._note_maybe_sent(lane, incarnation, seq)

    def _from_log(self, shipment: Shipment, order: _Order) -> None:
        """Take a run from each subscription in turn, so that a long backlog starves no other."""
        queued = self._ledger.queue.sizes[self._name]
        waiting = iter(self._owed.get(order.principal, {}).values())
        going_on: deque[Owed] = deque()
        while shipment.room and (owed := next(waiting, None) or (going_on and going_on.popleft())):
            lane = owed.lane
            is_next = lane.lineage not in queued and self._store.first_owed(lane) is owed
            if (
                is_next
                and shipment.takes(lane)
                and order.is_open(lane, False)
                and self._read(shipment, owed, lane, order)
            ):
                going_on.append(owed)

    def _read(self, shipment: Shipment, owed: Owed, lane: Lane, order: _Order) -> bool:
        """Add deliveries from the cursor's next run. Returns whether it moved on and has more to read."""
        incarnation = owed.incarnation
        sent, written_at = shipment.read_to.get(incarnation, (owed.sent, owed.since))
        if sent >= owed.last or not order.is_wanted(lane, written_at):
            return False
        gate, run = shipment.gate(lane, order.grants), self._run_after(incarnation, sent)
        first = min(run.first_seq, owed.last + 1) if run else owed.last + 1
        maybe_sent = self._maybe_sent.get((lane, incarnation), 0)
        if run is None or first > sent + 1:
            message = "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
            log.error(message, self._name, sent + 1, first - 1, owed.subscription)
            self._node.sink_counts[self._name].lost += first - 1 - sent
            gate.ask_to_reconcile("skipped", key := self._runner.key_of(owed))
            member = self._runner.feeder(key, lane)
            if member and sent < maybe_sent:
                note_lost_history(self._ledger, member, [self._name], "unsure")
            shipment.fates.add_span(incarnation, sent + 1, first - 1, Fate("expired"))
            shipment.read_to[incarnation] = first - 1, written_at
            shipment.add(lane, order.principal, ())
            return True
        last = min(run.last_seq, owed.last)
        if gate.passes_over(run):
            shipment.fates.add_span(incarnation, sent + 1, last, Fate("replayed"))
            shipment.add(lane, order.principal, ())
            sent = last
        elif order.is_wanted(lane, run.written_at):
            may_withhold = not gate.checker.covers(run.grants)
            while sent < last and shipment.room:
                first, sent = sent + 1, min(last, sent + min(shipment.room, _PAGE))
                if self._name not in (run.sinks or ()):  # the run does not tell that the cursor has read it
                    shipment.fates.add_span(incarnation, first, sent, Fate("sent"))
                told = gate.admit(run, self._outgoing(run, first, sent, may_withhold), maybe_sent)
                shipment.add(lane, order.principal, told)
        else:
            return False
        shipment.read_to[incarnation] = sent, run.written_at
        return sent < owed.last

    def _run_after(self, incarnation: str, sent: int) -> Run | None:
        """The last run is cached, since a sink that takes one delivery at a time comes back to it."""
        run = self._last_run
        is_held = run and run.incarnation == incarnation and run.first_seq <= sent + 1 <= run.last_seq
        if not is_held or self._runner.forgetter.may_hold_text(incarnation):
            run = self._last_run = self._runner.run_after(incarnation, sent)
        return run

    def _outgoing(self, run: Run, first: int, last: int, may_withhold: bool) -> list[Outgoing]:
        seal = delivery_cursors(lambda: self._node.keyring, run.key, run.principal, run.grants).seal
        incarnation, offset = run.incarnation, run.first_seq
        return [
            Outgoing(
                incarnation,
                run.subscription,
                run.key,
                run.principal,
                seq,
                run.kinds[seq - offset],
                run.written_at,
                Raw(
                    with_cursor(
                        bytes(run.deliveries[seq - offset]),
                        seal(DeliveryMark(incarnation, seq, in_doubt=may_withhold)),
                    )
                ),
                run.grants,
                run.shown[seq - offset],
                run.causes[seq - offset],
                None,
                run.first_incarnation,
                run.text_columns,
                "all",
                True,
                began=run.began.get(seq, 0),
            )
            for seq in range(first, last + 1)
        ]

    def _from_queues(self, shipment: Shipment, order: _Order) -> None:
        queue, lanes = self._ledger.queue, self._queued.get(order.principal, {})
        for lane in list(lanes):
            if not (shipment.takes(lane) and order.is_open(lane, False)):
                continue
            lanes[lane] = lanes.pop(lane)  # to the back of the line
            for name, queued in queue.page(lane, min(shipment.room, _PAGE)):
                if not (shipment.room and order.is_wanted(lane, queued.queued_at)):
                    break
                gate, outgoing = shipment.gate(lane, order.grants), queued.outgoing
                if queued.restates:
                    outgoing = present_state(self._ledger, lane, outgoing, queued.queued_at)
                    if outgoing is not queued.outgoing and not shipment.sink.is_stream:
                        shipment.fates.add(queued.outgoing, Fate("superseded"))
                if (allowed := gate.checker.allowed(outgoing)) is None:
                    gate.take_back(
                        outgoing, outgoing.seq <= self._maybe_sent.get((lane, outgoing.incarnation), -1)
                    )
                    shipment.edit.put(queue, lane, name, None)
                    if not (queued.restates and shipment.sink.is_stream):  # a stream got its own copy first
                        shipment.fates.add(outgoing, Fate("grants"))
                else:
                    shipment.dequeued.append((lane, name))
                shipment.add(lane, order.principal, [allowed] if allowed else ())

    def _from_firing(self, shipment: Shipment, order: _Order) -> None:
        checker = Checker(self._runner, order.grants)
        for lane in list(self._firing.left.get(order.principal, ())):
            if shipment.takes(lane) and order.is_open(lane, True):
                page = self._firing.take(order.principal, lane, min(shipment.room, _PAGE))
                firing = [alert.latest for _, alert in page if alert.told]
                shipment.repeats = "firing"
                shipment.add(
                    lane,
                    order.principal,
                    [checker.allowed(each) or without_content(each) for each in firing],
                )

    def _from_doubts(self, shipment: Shipment, order: _Order) -> None:
        """Tell the sink the present state of each alert whose last message was parked.

        A lane's backlog goes first, because after a crash the sink may already have had a later change from
        it.
        """
        ledger, oldest_kept = self._ledger, wall_clock() - self._node.settings.retention.parked
        checker = Checker(self._runner, order.grants)
        for lane in list(self._doubts.left.get(order.principal, ())):
            if self._store.has_backlog(lane) or not (shipment.takes(lane) and order.is_open(lane, True)):
                continue
            told = []
            for key, doubt in self._doubts.take(order.principal, lane, min(shipment.room, _PAGE)):
                present = present_state(ledger, lane, doubt.outgoing, doubt.parked_at)
                if present.kind in ("leave", "notice") and doubt.parked_at < oldest_kept:
                    ledger.doubts.put(lane, key, None)
                elif allowed := checker.allowed(present):
                    shipment.edit.put(ledger.doubts, lane, key, None)
                    parked = ledger.parked.get(lane, doubt.parked_as)
                    if parked and parked.outgoing.delivery == doubt.outgoing.delivery:
                        shipment.edit.put(ledger.parked, lane, doubt.parked_as, None)
                        shipment.fates.add(doubt.outgoing, Fate("superseded"))  # unless it is what is sent
                    told.append(allowed)
            shipment.repeats = "doubts"
            shipment.add(lane, order.principal, told)

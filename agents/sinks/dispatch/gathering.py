"""Fill a sink's next batch from one shard: with what is queued, what is new, and what it must hear again."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Raw

from tailwatch.agents.host.delivery_reader import with_cursor
from tailwatch.agents.host.node import Node
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.batch import Batch
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.lost_history import note_lost_history
from tailwatch.agents.sinks.dispatch.parking import present_state
from tailwatch.agents.sinks.dispatch.rounds import Round
from tailwatch.agents.sinks.text.wording import without_content
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark, delivery_cursors
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.shard_store import Owed, Run
from tailwatch.tables.shards.sink_ledger import Lane, Outgoing, Route

if TYPE_CHECKING:
    from tailwatch.agents.host.shard_runner import ShardRunner

IsOpen = Callable[[Route, bool], bool]
"""Whether a route's new messages may be taken, or if the flag is set, its repeats."""
IsWanted = Callable[[Route, int], bool]
"""Whether to take what a route has had waiting since this time."""

_PAGE = 64
log = logging.getLogger(__name__)


class _Order(NamedTuple):
    """What to add to a batch."""

    principal: Principal
    grants: Grants
    is_open: IsOpen
    is_wanted: IsWanted = lambda _route, _since: True


class Gatherer:
    def __init__(self, name: str, node: Node, runner: "ShardRunner") -> None:
        self._name, self._node, self._runner = name, node, runner
        self._store, self._ledger = runner.store, runner.store.ledger
        self._owed, self._queued = self._store.owed_by[name], self._ledger.queue.routes_by[name]
        self._last_run: Run | None = None
        self._sources = [self._from_log, self._from_queues, self._from_firing, self._from_doubts]
        self._last_source: dict[Principal, int] = {}
        self._firing, self._doubts = Round(self._ledger.alerts, name), Round(self._ledger.doubts, name)
        self._maybe_sent: dict[tuple[Route, str], int] = {}
        """By incarnation, the last delivery that may have arrived though the sink has not said so."""
        if not node.sinks[name].settings.paused:
            self._note_what_the_last_owner_may_have_sent()

    @property
    def has_backlog(self) -> bool:
        return bool(self._owed or self._queued)

    def principals(self) -> dict[Principal, object]:
        """Its keys are those who have anything to send."""
        return {**self._owed, **self._queued, **self._firing.left, **self._doubts.left}

    def has_work(self, principal: Principal, is_open: IsOpen) -> bool:
        return self._node.access.current(principal) is not None and (
            any(is_open(owed.route, False) for owed in self._owed.get(principal, {}).values())
            or any(is_open(route, False) for route in self._queued.get(principal, ()))
            or any(is_open(route, True) for route in self._firing.left.get(principal, ()))
            or any(
                is_open(route, True) and self._has_no_backlog(route)
                for route in self._doubts.left.get(principal, ())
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

    def fill(self, batch: Batch, principal: Principal, is_open: IsOpen, deadline: float) -> None:
        """Add a principal's messages, from one source. The sources take turns, so none starves another."""
        if (grants := self._node.access.current(principal)) is None:
            return
        batch.fill_until(deadline)
        order, count = _Order(principal, grants, is_open), len(self._sources)
        for step in range(1, count + 1):
            source, before = (self._last_source.get(principal, -1) + step) % count, batch.steps
            if batch.source in (None, source):
                self._sources[source](batch, order)
            if batch.steps > before:
                batch.source = self._last_source[principal] = source
                return

    def may_be_overdue(self, principal: Principal, deadline: int) -> bool:
        owed = self._owed.get(principal, {}).values()
        return principal in self._queued or any(each.since <= deadline for each in owed)

    def fill_overdue(
        self,
        batch: Batch,
        principal: Principal,
        is_overdue: IsWanted,
        deadline: float,
    ) -> None:
        if grants := self._node.access.current(principal):
            batch.fill_until(deadline)
            order = _Order(principal, grants, lambda route, _: route not in self._store.busy, is_overdue)
            self._from_queues(batch, order)
            self._from_log(batch, order)

    def recovered(self, principals: Iterable[Principal] | None) -> None:
        """The sink works again for these, or else for all. What it missed need not wait for a round."""
        self._doubts.begin(principals)

    def failed(self, batch: Batch, may_have_arrived: bool) -> None:
        """What is tried again is checked again, and only after what the other subscriptions have."""
        for incarnation in batch.read_to:
            self._store.acknowledge(self._name, incarnation, self._store.owed[self._name][incarnation].sent)
        for route, principal in batch.routes.items() if batch.repeats == "firing" else ():
            self._firing.begin_route(principal, route)
        for each in batch.outgoing if may_have_arrived and not batch.repeats else ():
            self._note_maybe_sent(Route(self._name, each.lineage), each.incarnation, each.seq)

    def _note_maybe_sent(self, route: Route, incarnation: str, seq: int) -> None:
        self._maybe_sent[route, incarnation] = max(seq, self._maybe_sent.get((route, incarnation), 0))

    def _note_what_the_last_owner_may_have_sent(self) -> None:
        """It may have ended between sending and its checkpoint, unless that says that nothing got through."""
        ledger = self._ledger
        unsent = [
            (each.route, each.incarnation, each.last)
            for each in self._store.owed.get(self._name, {}).values()
        ]
        for route in ledger.queue.routes(self._name):
            unsent += (
                (route, each.outgoing.incarnation, each.outgoing.seq) for _, each in ledger.queue.items(route)
            )
        for route, incarnation, seq in unsent:
            if (ledger.lanes.get(route) or Lane()).failing_since is None:
                self._note_maybe_sent(route, incarnation, seq)

    def _from_log(self, batch: Batch, order: _Order) -> None:
        """A run from each subscription in turn, so a long backlog starves none."""
        queued = self._ledger.queue.sizes[self._name]
        waiting = iter(self._owed.get(order.principal, {}).values())
        going_on: deque[Owed] = deque()
        while batch.room and (owed := next(waiting, None) or (going_on and going_on.popleft())):
            route = owed.route
            is_next = route.lineage not in queued and self._store.first_owed(route) is owed
            if (
                is_next
                and batch.takes(route)
                and order.is_open(route, False)
                and self._read(batch, owed, route, order)
            ):
                going_on.append(owed)

    def _read(self, batch: Batch, owed: Owed, route: Route, order: _Order) -> bool:
        """Returns whether it has made progress, and has more to read."""
        incarnation = owed.incarnation
        sent, written_at = batch.read_to.get(incarnation, (owed.sent, owed.since))
        if sent >= owed.last or not order.is_wanted(route, written_at):
            return False
        gate, run = batch.gate(route, order.grants), self._run_after(incarnation, sent)
        first = min(run.first_seq, owed.last + 1) if run else owed.last + 1
        maybe_sent = self._maybe_sent.get((route, incarnation), 0)
        if run is None or first > sent + 1:
            message = "sink %r never got deliveries %d to %d of subscription %r: retention has removed them"
            log.error(message, self._name, sent + 1, first - 1, owed.subscription)
            self._node.sink_counts[self._name].lost += first - 1 - sent
            gate.ask_to_reconcile("skipped", key := self._runner.key_of(owed))
            member = self._runner.feeder(key, route)
            if member and sent < maybe_sent:
                note_lost_history(self._ledger, member, [self._name], "unsure")
            batch.read_to[incarnation] = first - 1, written_at
            batch.add(route, order.principal, ())
            return True
        last = min(run.last_seq, owed.last)
        if gate.passes_over(run):
            batch.add(route, order.principal, ())
            sent = last
        elif order.is_wanted(route, run.written_at):
            may_withhold = not gate.checker.covers(run.grants)
            while sent < last and batch.room:
                first, sent = sent + 1, min(last, sent + min(batch.room, _PAGE))
                told = gate.admit(run, self._outgoing(run, first, sent, may_withhold), maybe_sent)
                batch.add(route, order.principal, told)
        else:
            return False
        batch.read_to[incarnation] = sent, run.written_at
        return sent < owed.last

    def _run_after(self, incarnation: str, sent: int) -> Run | None:
        """A sink that takes one delivery at a time comes back to the same run."""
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
            )
            for seq in range(first, last + 1)
        ]

    def _from_queues(self, batch: Batch, order: _Order) -> None:
        queue, routes = self._ledger.queue, self._queued.get(order.principal, {})
        for route in list(routes):
            if not (batch.takes(route) and order.is_open(route, False)):
                continue
            routes[route] = routes.pop(route)  # to the back of the line
            for name, queued in queue.page(route, min(batch.room, _PAGE)):
                if not (batch.room and order.is_wanted(route, queued.queued_at)):
                    break
                gate, outgoing = batch.gate(route, order.grants), queued.outgoing
                if queued.restates:
                    outgoing = present_state(self._ledger, route, outgoing, queued.queued_at)
                if (allowed := gate.checker.allowed(outgoing)) is None:
                    gate.take_back(
                        outgoing, outgoing.seq <= self._maybe_sent.get((route, outgoing.incarnation), -1)
                    )
                    batch.edit.put(queue, route, name, None)
                else:
                    batch.dequeued.append((route, name))
                batch.add(route, order.principal, [allowed] if allowed else ())

    def _from_firing(self, batch: Batch, order: _Order) -> None:
        checker = Checker(self._runner, order.grants)
        for route in list(self._firing.left.get(order.principal, ())):
            if batch.takes(route) and order.is_open(route, True):
                page = self._firing.take(order.principal, route, min(batch.room, _PAGE))
                firing = [alert.latest for _, alert in page if alert.told]
                batch.repeats = "firing"
                batch.add(
                    route,
                    order.principal,
                    [checker.allowed(each) or without_content(each) for each in firing],
                )

    def _has_no_backlog(self, route: Route) -> bool:
        return not (self._ledger.queue.size(route) or self._store.first_owed(route))

    def _from_doubts(self, batch: Batch, order: _Order) -> None:
        """Tell the sink how each alert stands whose last message was parked.

        A route's backlog goes first: after a crash, the sink may already have had a later change from it.
        """
        ledger, oldest_kept = self._ledger, wall_clock() - self._node.settings.retention.parked
        checker = Checker(self._runner, order.grants)
        for route in list(self._doubts.left.get(order.principal, ())):
            if not (batch.takes(route) and order.is_open(route, True) and self._has_no_backlog(route)):
                continue
            told = []
            for key, doubt in self._doubts.take(order.principal, route, min(batch.room, _PAGE)):
                present = present_state(ledger, route, doubt.outgoing, doubt.parked_at)
                if present.kind in ("leave", "notice") and doubt.parked_at < oldest_kept:
                    ledger.doubts.put(route, key, None)
                elif allowed := checker.allowed(present):
                    batch.edit.put(ledger.doubts, route, key, None)
                    parked = ledger.parked.get(route, doubt.parked_as)
                    if parked and parked.outgoing.delivery == doubt.outgoing.delivery:
                        batch.edit.put(ledger.parked, route, doubt.parked_as, None)
                    told.append(allowed)
            batch.repeats = "doubts"
            batch.add(route, order.principal, told)

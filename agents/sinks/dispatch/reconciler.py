"""Bring a sink's open alerts back in line with the rows that its view holds.

A sink normally follows a view by its deliveries. Whenever those may not be enough, a request is left in the
ledger; `Reason` in `sink_ledger.py` lists the cases. Once the sink has read the view's deliveries so far, the
reconciler makes two passes, a page at a time:

1. **List** the view's rows, and offer each to the gate, which sends those that the sink lacks. An edit needs
   no listing, since the edited subscription begins with a snapshot.
2. **Sweep** the sink's open alerts, and resolve those that neither the listing nor the snapshot has touched.

The view keeps running meanwhile, and its deliveries bring whatever changes after a page was read.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import get_args

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.dispatch.gate import Terms
from tailwatch.agents.sinks.dispatch.lost_history import LOST_HISTORY
from tailwatch.agents.sinks.dispatch.queueing import AT_ONCE, STEPS, queueing
from tailwatch.agents.sinks.text.wording import describe
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark, delivery_cursors
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.listing import Listed, has_entered, list_rows
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import (
    Lane,
    Ledger,
    OpenAlert,
    Outgoing,
    Queued,
    Reason,
    Reconciliation,
)

_REASONS = len(get_args(Reason))
_LOOK_AGAIN = 2000
_NOT_WATCHED = (
    "the subscription has been stopped or removed, or has lost this sink, so this is no longer watched"
)
_NOT_HELD = "the subscription no longer holds this"


def note_change(ledger: Ledger, old: Definition, new: Definition | None, member: Member | None) -> None:
    """Request the reconciliations that a subscription's new definition, or its removal, calls for."""
    if new is None or new.incarnation != old.incarnation:
        ledger.request(old, old.sinks, "ended")
        return
    ledger.request(old, set(old.sinks) - set(new.sinks), "ended")
    program = member.running.program if member and member.running else None
    if program is None or not (program.plan.source == "resources" or program.shape == "top-n"):
        return
    ledger.request(new, set(new.sinks) - set(old.sinks), "changed")
    was_asked, is_asked = (each.alert is None or each.alert.snapshot for each in (old, new))
    if is_asked and not was_asked:
        ledger.request(new, new.sinks, "changed")
    elif not new.grants.covers(old.grants):
        # The ledger's copy of a row may fail the new grants, although the row itself passes.
        holding = (sink for sink in new.sinks if ledger.alerts.size(Lane(sink, new.lineage)))
        ledger.request(new, holding, "changed")


class Reconciler:
    """Works off the requests of one sink on one shard."""

    def __init__(self, name: str, node: SinkNode, runner: SinkShard) -> None:
        self._name, self._node, self._runner = name, node, runner
        self._ledger = runner.store.ledger
        self._goals: dict[Lane, tuple[str, int]] = {}
        """For each lane, the incarnation and seq that the sink must have read before work begins."""

    def lanes(self) -> set[Lane]:
        """The lanes that are being reconciled, or have a request."""
        lanes = {*self._ledger.requests.lanes(self._name), *self._ledger.reconciliations.lanes(self._name)}
        self._goals = {lane: goal for lane, goal in self._goals.items() if lane in lanes}
        return lanes

    def principal_of(self, lane: Lane) -> str | None:
        work = self._ledger.reconciliations.get(lane)
        keys = [key for _, key in self._ledger.requests.page(lane, _REASONS)] + [work.key if work else ""]
        members = (self._runner.feeder(key, lane) for key in keys)
        return next((each.definition.principal for each in members if each), self._ledger.principal_of(lane))

    def steps(self, sink: Sink, lane: Lane) -> Iterator[None]:
        """Do one page of work if the lane is ready, and yield after each part of it.

        The caller keeps the lane busy throughout, and holds `between_checkpoints` during each part.
        """
        ledger = self._ledger
        work = None if ledger.queue.size(lane) else self._work_on(lane)
        if work is None or work.not_before > wall_clock():
            return
        member = self._runner.feeder(work.key, lane)
        grants = self._node.access.current(member.definition.principal) if member else None
        if not self._has_caught_up(lane, member) or (member and grants != member.definition.grants):
            return
        definition = member.definition if member else None
        if member and member.definition.incarnation != work.incarnation:
            lists = work.reasons != ["ended"]
            floor, page = (member.channel.seq, b"") if lists else (0, None)
            incarnation = member.definition.incarnation
            work = Reconciliation(work.key, work.reasons, incarnation, floor, page, restored=work.restored)
        if member and work.listed_to is not None:
            yield from self._list(sink, lane, member, work)
        else:
            yield from self._sweep(sink, lane, member, work)
        is_done = work.swept_to is None
        # After a restore, a stream has the subscription's own notice.
        needs_notice = sink.needs_restore_notice or (sink.is_stream and "unsure" in work.reasons)
        if is_done and work.restored and needs_notice:
            notice = self._restore_notice(lane, definition or work.restored, work)
            ledger.queue.append(lane, Queued(notice, wall_clock()))
        ledger.reconciliations.put(lane, b"", None if is_done else work)
        if is_done:
            self._goals.pop(lane, None)
            if member is None:
                ledger.lane_states.put(lane, b"", None)
        yield

    def _work_on(self, lane: Lane) -> Reconciliation | None:
        """The lane's reconciliation, which starts over if there is a new request."""
        ledger = self._ledger
        work = ledger.reconciliations.get(lane)
        if requests := ledger.requests.page(lane, _REASONS):
            work = (
                Reconciliation(work.key, work.reasons, restored=work.restored)
                if work
                else Reconciliation("", [])
            )
            for reason, key in requests:
                work.key, work.reasons = key or work.key, sorted({*work.reasons, reason.decode()})
                ledger.requests.put(lane, reason, None)
            ledger.reconciliations.put(lane, b"", work)
            self._goals.pop(lane, None)
        return work

    def _has_caught_up(self, lane: Lane, member: Member | None) -> bool:
        """Whether the view is up to date, and the sink has read all that it delivered on the way there."""
        owed = self._runner.store.first_owed(lane)
        if self._runner.shard.redefined:  # the old definition's last deliveries are not stored yet
            return False
        if member is None:
            return owed is None
        incarnation = member.definition.incarnation
        is_current = member.definition == self._node.replica.definitions.get(member.definition.key)
        if member.stage != "front" or self._runner.shard.unread < 0 or not is_current:
            self._goals.pop(lane, None)
            return False
        if member.subscription.operator.is_busy:  # it is in the middle of one change
            return False
        if self._goals.get(lane, ("", 0))[0] != incarnation:
            self._goals[lane] = incarnation, member.channel.seq
        goal = self._goals[lane][1]
        is_read = owed is None or (owed.incarnation == incarnation and owed.sent >= goal)
        return is_read and self._runner.stored_seq(incarnation) >= goal

    def _list(self, sink: Sink, lane: Lane, member: Member, work: Reconciliation) -> Iterator[None]:
        assert work.listed_to is not None
        definition, seq, now = member.definition, member.channel.seq, wall_clock()
        rows, work.listed_to = list_rows(
            member.subscription, self._node.replica, self._runner.shard.front, work.listed_to
        )
        fires_unknown = "skipped" in work.reasons or sink.takes_snapshot(definition.alert)
        repeats_known = any(reason in work.reasons for reason in LOST_HISTORY)
        terms = Terms.of(definition, now)._replace(fires_unknown=fires_unknown, repeats_known=repeats_known)
        is_upgrade = set(work.reasons) <= {"upgraded", "ended"}
        for start in range(0, len(rows), AT_ONCE):
            yield
            with queueing(self._runner, sink, lane, definition.grants) as (gate, told):
                for row in rows[start : start + AT_ONCE]:
                    delivery = _delivery(definition, seq, row, now)
                    outgoing = self._outgoing(definition, delivery, row, now, member.channel.text_columns)
                    # Stored format 1 did not note which rows a stream had been sent, or any ranking.
                    if is_upgrade and (
                        row.kind == "ranking" or (sink.is_stream and definition.alert is None)
                    ):
                        gate.adopt(outgoing)
                    else:
                        told += gate.offer(outgoing, terms, is_listed=True)

    def _sweep(self, sink: Sink, lane: Lane, member: Member | None, work: Reconciliation) -> Iterator[None]:
        definition, grants = (member.definition, member.definition.grants) if member else (None, None)
        # Checking an alert of a view with `for` may need a search of the log, so pages are small.
        size = 2 if member and isinstance(member.subscription.operator, HeldView) else AT_ONCE
        for _ in range(STEPS * AT_ONCE // size):
            assert work.swept_to is not None
            page, now = self._ledger.alerts.page(lane, size, work.swept_to), wall_clock()
            with queueing(self._runner, sink, lane, grants) as (gate, told):
                for key, known in page:
                    latest = known.latest
                    if member and latest.incarnation == work.incarnation and latest.seq >= work.floor:
                        continue
                    if member and self._may_still_hold(lane, member, known):
                        work.is_unsure = True
                    else:
                        told += gate.end(key.decode(), known, _NOT_HELD if member else _NOT_WATCHED, now)
            work.swept_to = page[-1][0] + b"\0" if len(page) == size else None
            if work.swept_to is None:
                if work.is_unsure:
                    work.swept_to, work.is_unsure, work.not_before = b"", False, now + _LOOK_AGAIN
                return
            yield
            is_same = self._runner.feeder(work.key, lane) is member
            if not is_same or (member and (member.definition is not definition or member.stage != "front")):
                return

    def _may_still_hold(self, lane: Lane, member: Member, known: OpenAlert) -> bool:
        """Whether an open alert of a view with `for` may be true, although the listing lacked it.

        The retained log may be too short to prove the `for`. Or the wait may have ended since the listing,
        with an `enter` that the sink has yet to read.
        """
        view, key = member.subscription.operator, decode_delivery(known.latest.delivery).key
        if not (known.told and isinstance(view, HeldView) and isinstance(key, str)):
            return False
        runner = self._runner
        is_stored = runner.stored_seq(member.definition.incarnation) == member.channel.seq
        has_unread = not is_stored or runner.store.first_owed(lane) is not None
        return view.may_have_entered(key) or (
            has_unread and has_entered(member.subscription, self._node.replica, runner.shard.front, key)
        )

    def _restore_notice(self, lane: Lane, definition: Definition, work: Reconciliation) -> Outgoing:
        """List all firing alerts, so that the receiver can close those that the ledger does not know of."""
        listed, now = Listed("notice", None, None, [], self._ledger.firing(lane)), wall_clock()
        notice = _delivery(definition, self._runner.stored_seq(definition.incarnation), listed, now)
        notice.code = "restored"
        cause = LOST_HISTORY["restored" if "restored" in work.reasons else "unsure"]
        notice.message = f"{cause}; of this subscription's alerts, only those in rows are firing"
        outgoing = self._outgoing(definition, notice, listed, now)
        return replace(outgoing, alert=replace(describe(outgoing, notice, None, {}), severity="info"))

    def _outgoing(
        self,
        definition: Definition,
        delivery: Delivery,
        row: Listed,
        now: int,
        text_columns: Sequence[str] = (),
    ) -> Outgoing:
        digest = self._runner.store.note_grants(definition.grants)
        cursors = delivery_cursors(lambda: self._node.keyring, definition.key, definition.principal, digest)
        delivery.cursor = cursors.seal(DeliveryMark(definition.incarnation, delivery.seq, in_doubt=True))
        outgoing = Outgoing(
            definition.incarnation,
            definition.name,
            definition.key,
            definition.principal,
            delivery.seq,
            delivery.kind,
            now,
            Raw(msgspec.json.encode(delivery)),
            digest,
            row.shown,
            (),
            first_incarnation=definition.lineage,
            text_columns=text_columns,
        )
        return self._runner.forgetter.blanked(outgoing)


def _delivery(definition: Definition, seq: int, row: Listed, now: int) -> Delivery:
    """Make a delivery that is not in the delivery log. It has the seq of the view's latest one."""
    named = msgspec.json.encode([definition.incarnation, seq, now, row.kind, row.key])
    identity = blake2b(named, digest_size=16, person=b"listed").hexdigest()
    return Delivery(
        identity, seq, None, "replay", row.kind, row.row, row.key, row.rows, subscription=definition.name
    )

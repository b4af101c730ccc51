"""Decide what a sink is told of each delivery, given what it has been told before.

For each row of a view, the ledger keeps the latest delivery and whether the sink knows that it is firing. A
sink is told only what differs from that. So an alert that an edited rule delivers again stays the same alert,
and the end of an alert that the sink never heard of is not sent. An alert that cannot be sent yet, because of
a pause, a throttle or narrower grants, waits in the ledger in its latest state.

The decisions depend on what is stored with the deliveries, never on the time of sending. After a crash they
therefore come out the same, and the ledger again matches what was sent. The exception is withholding a
change, since grants may widen again. That decision is stored before anything later is sent.

Each delivery that is not sent gets a fate, which says why (`tables/shards/fates.py`). A delivery without one
counts as sent, so a decision that sends nothing must go through `_skip` or `_hold`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.digests import BurstCollector
from tailwatch.agents.sinks.text.wording import alert_key, describe, resolved, view_key, without_content
from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.log.alerts import Alerting, Throttle
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import Labels, labels_to_match, matches
from tailwatch.pipeline.output.deliveries import VIEW_KINDS, Delivery, decode_delivery, has_stopped
from tailwatch.pipeline.subscriptions.recheck import withheld_notice
from tailwatch.tables.shards.fates import FateNotes
from tailwatch.tables.shards.shard_store import Run
from tailwatch.tables.shards.sink_ledger import (
    Edit,
    Fate,
    FateCode,
    Lane,
    LaneState,
    Ledger,
    OpenAlert,
    Outgoing,
    Reason,
)

_STATEFUL_KINDS = (*VIEW_KINDS, "ranking")


class _Keyed(Struct, gc=False):
    key: Raw


_decode_key = msgspec.json.Decoder(_Keyed).decode


class Terms(NamedTuple):
    """The settings and the time under which a delivery is decided."""

    asked: Alerting | None
    paused: bool
    now: int
    fires_unknown: bool = True
    """Whether a row that the ledger lacks is sent as firing. A row of a snapshot may not be."""
    repeats_known: bool = False
    """Whether to send even what the sink is thought to know."""
    paused_labels: Sequence[Labels] = ()
    """The labels of each pause that holds back only some alerts."""

    @classmethod
    def of(cls, definition: Definition, now: int, stamp: int = 0) -> "Terms":
        pauses = definition.paused_labels(now, stamp)
        return cls(definition.alert, {} in pauses, now, paused_labels=[each for each in pauses if each])


class Gate:
    """Makes the decisions for one lane. They go into an `Edit`, and count once that is applied."""

    def __init__(
        self, sink: Sink, lane: Lane, ledger: Ledger, edit: Edit, fates: FateNotes, checker: Checker
    ) -> None:
        self.state = ledger.state_of(lane)
        self.held_back = 0
        self.has_withheld = False
        """Whether it has kept back a change to an alert that wider grants would let through."""
        self.checker = checker
        self._sink, self._lane, self._ledger, self._edit = sink, lane, ledger, edit
        self._unchanged = replace(self.state)
        self._keys: dict[bytes, bytes] = {}
        """A cache of the alerts' keys, by their rows' keys as JSON."""
        self._burst = BurstCollector(sink, lane, ledger, edit, fates)
        self._fates = fates

    def close(self) -> None:
        self._burst.close()
        if self.state != self._unchanged:
            self._edit.put(
                self._ledger.lane_states, self._lane, b"", None if self.state == LaneState() else self.state
            )

    def ask_to_reconcile(self, reason: Reason, subscription_key: str) -> None:
        self._edit.put(self._ledger.requests, self._lane, reason.encode(), subscription_key)

    def passes_over(self, run: Run) -> bool:
        """Whether to skip a run in which an edited subscription replays the past again.

        The sink is then reconciled, so that it hears only of the outcome.
        """
        is_repeat = run.repeats_past and (run.kinds[0] in VIEW_KINDS or not self._sink.is_stream)
        if is_repeat:
            self.ask_to_reconcile("skipped", run.key)
        return is_repeat

    def admit(self, run: Run, outgoing: Sequence[Outgoing], maybe_sent: int) -> Sequence[Outgoing]:
        """What to send for part of a run. Those up to the seq `maybe_sent` may have arrived unconfirmed."""
        sink, is_covered = self._sink, self.checker.covers(run.grants)
        if not sink.settings.late:
            outgoing = [each for each in outgoing if each.kind != "late" or self._skip(each, "not_taken")]
        fires_unknown = not run.is_snapshot or sink.takes_snapshot(run.alert)
        terms = Terms(run.alert, run.paused, run.written_at, fires_unknown, paused_labels=run.paused_labels)
        if run.kinds[0] == "notice":
            return [notice for each in outgoing if (notice := self._notice(each, terms))]
        if is_covered and not self._is_worded(terms):
            if run.kinds[0] in ("row", "late"):
                return outgoing
            if run.kinds[0] in VIEW_KINDS and fires_unknown and not sink.follows_alerts:
                return self._pass_on(outgoing, terms)
        told: list[Outgoing] = []
        withheld: Outgoing | None = None
        for each in outgoing:
            if not (is_covered or each.kind == "leave" or self.checker.shows(each)):
                self._withhold(withheld := each, terms, each.seq <= maybe_sent)
            elif sent := self.offer(each, terms):
                told += [*self._say_withheld(withheld), *sent]
                withheld = None
        return [*told, *self._say_withheld(withheld)]

    def offer(self, outgoing: Outgoing, terms: Terms, is_listed: bool = False) -> Sequence[Outgoing]:
        """What to send for a delivery that its principal may see, or for any `leave`."""
        delivery = self._word(outgoing, terms)
        if outgoing.kind not in _STATEFUL_KINDS:
            told = self._event(outgoing, delivery, terms)
        else:
            key = alert_key(self._lane.lineage, delivery)
            known = self._known(key)
            if not is_listed and _is_superseded(outgoing, known):
                self._skip(outgoing, "superseded")
                return ()
            decide = self._leave if outgoing.kind == "leave" else self._firing
            told = decide(key, known, _as_it_fired(outgoing, known), delivery, terms)
        is_unprompted = outgoing.kind in _STATEFUL_KINDS and not outgoing.causes
        return self._send(told, is_burst=is_unprompted or delivery.phase == "replay") if told else ()

    def adopt(self, outgoing: Outgoing) -> None:
        """Note a row as one that the sink has been told of."""
        key = alert_key(self._lane.lineage, decode_delivery(outgoing.delivery))
        self._keep(key, self._known(key), _as_told(outgoing))

    def release(
        self, key: str, known: OpenAlert, asked: Alerting | None, now: int
    ) -> Sequence[Outgoing] | None:
        """Send an alert that was held back. Returns None if the throttle does not yet allow it."""
        if not self._take_slot(asked, now):
            return None
        if self.state.held_back and known.latest.seq >= self.state.held_from:
            self.state.held_back -= 1
        self._keep(key, known, _as_told(known.latest))
        return self._send(self._counting_held(known.latest), is_burst=not known.latest.causes)

    def end(self, key: str, known: OpenAlert, reason: str, now: int) -> Sequence[Outgoing]:
        """Resolve an alert that the view no longer holds, though no `leave` has said so."""
        self._keep(key, known, None)
        is_open = known.told and known.latest.kind != "ranking"
        return self._send(resolved(known.latest, reason, now), is_burst=True) if is_open else ()

    def take_back(self, outgoing: Outgoing, may_have_arrived: bool) -> None:
        """Undo the note that a queued message was told, because its principal may no longer see it."""
        key = alert_key(self._lane.lineage, decode_delivery(outgoing.delivery))
        known = self._known(key)
        if known and known.told and known.latest.seq == outgoing.seq:
            self._wait(key, known, known.latest, may_have_arrived or outgoing.kind != "enter")
        if outgoing.kind in _STATEFUL_KINDS:
            self.has_withheld = True
            self.ask_to_reconcile("changed", outgoing.key)

    def is_paused(self, outgoing: Outgoing, terms: Terms) -> bool:
        if terms.paused or not terms.paused_labels:
            return terms.paused
        delivery = decode_delivery(outgoing.delivery)
        alert = outgoing.alert or describe(outgoing, delivery, terms.asked, self._sink.settings.labels)
        labels = labels_to_match(alert.labels, alert.severity, view_key(delivery))
        return any(matches(each, labels) for each in terms.paused_labels)

    def is_throttled(self, asked: Alerting | None, now: int) -> bool:
        # A time in the future means that the clock has been set back.
        sent_at = self.state.sent_at = [min(time, now) for time in self.state.sent_at]
        return any(
            len(sent_at) >= each.messages and now - sent_at[-each.messages] < each.per
            for each in self._throttles(asked)
        )

    def _pass_on(self, outgoing: Sequence[Outgoing], terms: Terms) -> Sequence[Outgoing]:
        """The fast path for a plain stream: a change that fits the ledger is noted and sent as it is."""
        edit, alerts, lane, keys = self._edit, self._ledger.alerts, self._lane, self._keys
        told: list[Outgoing] = []
        for each in outgoing:
            written = bytes(_decode_key(each.delivery).key)
            if (key := keys.get(written)) is None:
                key = keys[written] = alert_key(lane.lineage, decode_delivery(each.delivery)).encode()
            known = edit.get(alerts, lane, key)
            is_current = known and known.told and not known.waiting_from and not _is_superseded(each, known)
            follows = known is None if each.kind == "enter" else is_current
            if follows and (each.kind != "leave" or self.checker.shows(each)):
                edit.put(alerts, lane, key, None if each.kind == "leave" else OpenAlert(each, True))
                told.append(each)
            else:
                told += self.offer(each, terms)
        return told

    def _is_worded(self, terms: Terms) -> bool:
        """Whether deliveries get an `Alert`. In a stream they do only if some setting calls for it."""
        settings = self._sink.settings
        may_hold_back = terms.paused or terms.paused_labels or settings.throttle or self.state.held_back
        return bool(terms.asked or may_hold_back or settings.labels or not self._sink.is_stream)

    def _word(self, outgoing: Outgoing, terms: Terms) -> Delivery:
        delivery = decode_delivery(outgoing.delivery)
        if self._is_worded(terms) and not delivery.partial:
            outgoing.alert = describe(outgoing, delivery, terms.asked, self._sink.settings.labels)
        return delivery

    def _notice(self, outgoing: Outgoing, terms: Terms) -> Outgoing | None:
        """A stream gets every notice. Other sinks get only the notice that a subscription has stopped."""
        notice = decode_delivery(outgoing.delivery)
        if has_stopped(notice.code):
            self.ask_to_reconcile("ended", outgoing.key)
            self._word(outgoing, terms)
            return self.checker.allowed(self._counting_held(outgoing))
        if notice.code == "gap":
            self.ask_to_reconcile("skipped", outgoing.key)
        return self.checker.allowed(outgoing) if self._sink.is_stream else self._skip(outgoing, "not_taken")

    def _event(self, outgoing: Outgoing, delivery: Delivery, terms: Terms) -> Outgoing | None:
        if delivery.partial:
            return outgoing if self._sink.takes_partial_rows else self._skip(outgoing, "not_taken")
        if obstacle := self._obstacle(outgoing, terms):
            return self._hold(outgoing, obstacle)
        return self._counting_held(outgoing)

    def _firing(
        self, key: str, known: OpenAlert | None, outgoing: Outgoing, delivery: Delivery, terms: Terms
    ) -> Outgoing | None:
        sink, told = self._sink, bool(known and known.told)
        if sink.follows_alerts:
            outgoing.fired_by = outgoing.fired_by or delivery.delivery_id
        if known is None and not terms.fires_unknown:
            return self._skip(outgoing, "snapshot")
        if known is None and outgoing.kind == "update" and sink.is_for_people:
            if not sink.takes_snapshot(terms.asked):  # the row was left out, so its updates are too
                return self._skip(outgoing, "snapshot")
        elif known and told and not terms.repeats_known:
            is_same = outgoing.kind == "enter" and not known.waiting_from and _has_row(known, delivery)
            if is_same or not sink.takes_updates:
                self._keep(key, known, OpenAlert(outgoing, told))
                return self._skip(outgoing, "unchanged" if outgoing.kind == "enter" else "not_taken")
            if outgoing.kind == "enter":
                delivery.kind = "update"
                outgoing = replace(outgoing, kind="update", delivery=Raw(msgspec.json.encode(delivery)))
        if obstacle := self._obstacle(outgoing, terms):
            self._wait(key, known, outgoing, told)
            return self._hold(outgoing, obstacle)
        self._keep(key, known, _as_told(outgoing))
        return self._counting_held(outgoing)

    def _leave(
        self, key: str, known: OpenAlert | None, outgoing: Outgoing, delivery: Delivery, _: Terms
    ) -> Outgoing | None:
        """A `leave` repeats the last row. That is kept only if it is visible, or the sink already has it."""
        self._keep(key, known, None)
        is_visible = self.checker.shows(outgoing)
        if known is None:
            self.has_withheld |= self._sink.is_stream and not is_visible
            is_sent = self._sink.is_stream and is_visible
            return self._counting_held(outgoing) if is_sent else self._skip(outgoing, "never_told")
        if not known.told:
            return (self._hold if is_visible else self._skip)(outgoing, "never_told")
        was_sent = self._sink.takes_updates and not known.waiting_from and _has_row(known, delivery)
        return self._counting_held(outgoing if is_visible or was_sent else without_content(outgoing))

    def _withhold(self, outgoing: Outgoing, terms: Terms, may_have_arrived: bool) -> None:
        """Hold back a row that is no longer visible, until the view is reconciled under the new grants."""
        self._skip(outgoing, "grants")
        if outgoing.kind not in _STATEFUL_KINDS:
            return
        self.has_withheld = True
        self.ask_to_reconcile("changed", outgoing.key)
        key = alert_key(self._lane.lineage, self._word(outgoing, terms))
        known = self._known(key)
        if (known is None and not terms.fires_unknown) or _is_superseded(outgoing, known):
            return
        told = bool(known and known.told)
        # If it may have arrived it needs an end, unless the sink lets alerts lapse by themselves.
        if may_have_arrived and not told and self._sink.resend is None:
            told = True
            outgoing.alert = outgoing.alert and replace(outgoing.alert, labels={}, severity="warning")
        self._wait(key, known, _as_it_fired(outgoing, known), told)

    def _say_withheld(self, last: Outgoing | None) -> Sequence[Outgoing]:
        if last is None or not self._sink.is_stream:
            return ()
        notice = Raw(withheld_notice(bytes(last.delivery)))
        return [
            replace(last, kind="notice", delivery=notice, alert=None, shown=None, causes=(), is_stored=False)
        ]

    def _send(self, outgoing: Outgoing, is_burst: bool) -> Sequence[Outgoing]:
        return self._burst.take(self.checker.without_causes(outgoing), is_burst)

    def _known(self, key: str) -> OpenAlert | None:
        return self._edit.get(self._ledger.alerts, self._lane, key.encode())

    def _wait(self, key: str, known: OpenAlert | None, latest: Outgoing, told: bool) -> None:
        """An alert keeps its turn, unless its labels change: `Upkeep` may have passed it over as paused."""
        turn = known and known.waiting_from
        if not (known and turn) or _labels(known.latest) != _labels(latest):
            turn = self.state.last_turn = max(self.state.last_turn, latest.seq) + 1
        self._keep(key, known, OpenAlert(latest, told, turn))

    def _keep(self, key: str, before: OpenAlert | None, after: OpenAlert | None) -> None:
        edit, ledger, lane = self._edit, self._ledger, self._lane
        if before or after:
            edit.put(ledger.alerts, lane, key.encode(), after)
        if before and before.waiting_from:
            edit.put(ledger.waiting, lane, int_key(before.waiting_from), None)
        if after and after.waiting_from:
            edit.put(ledger.waiting, lane, int_key(after.waiting_from), key)

    def _obstacle(self, outgoing: Outgoing, terms: Terms) -> FateCode | None:
        """What holds a message back. If nothing does, it takes its slot in the throttle."""
        if self.is_paused(outgoing, terms):
            return "pause"
        return None if self._take_slot(terms.asked, terms.now) else "throttle"

    def _skip(self, outgoing: Outgoing, why: FateCode) -> Outgoing | None:
        """Note why a delivery is not sent. Returns None, which stands for nothing to send."""
        self._fates.add(outgoing, Fate(why))
        return None

    def _hold(self, outgoing: Outgoing, why: FateCode) -> Outgoing | None:
        """Like `_skip`, and the next message counts it as held back."""
        self.state.held_from = self.state.held_from or outgoing.seq
        self.state.held_back += 1
        self.held_back += 1
        return self._skip(outgoing, why)

    def _counting_held(self, outgoing: Outgoing) -> Outgoing:
        count, self.state.held_back, self.state.held_from = self.state.held_back, 0, 0
        if count and outgoing.alert:
            return replace(outgoing, alert=replace(outgoing.alert, held_back=count))
        return outgoing

    def _throttles(self, asked: Alerting | None) -> list[Throttle]:
        own = self._sink.settings.throttle
        return [each for each in (own and own.throttle(), asked and asked.throttle) if each]

    def _take_slot(self, asked: Alerting | None, now: int) -> bool:
        if not (self.state.sent_at or self._sink.settings.throttle or (asked and asked.throttle)):
            return True
        if self.is_throttled(asked, now):
            return False
        most = max((each.messages for each in self._throttles(asked)), default=0)
        self.state.sent_at = [*self.state.sent_at, now][-most:] if most else []
        return True


def _as_told(outgoing: Outgoing) -> OpenAlert | None:
    """A ranking has no end, so there is nothing to remember once it is sent."""
    return None if outgoing.kind == "ranking" else OpenAlert(outgoing, told=True)


def _is_superseded(outgoing: Outgoing, known: OpenAlert | None) -> bool:
    """Whether a listing of the view has already given a later state of its row."""
    latest = known.latest if known else None
    return latest is not None and latest.incarnation == outgoing.incarnation and latest.seq >= outgoing.seq


def _labels(outgoing: Outgoing) -> object:
    return outgoing.alert and (outgoing.alert.labels, outgoing.alert.severity)


def _has_row(known: OpenAlert, delivery: Delivery) -> bool:
    return same_json(decode_delivery(known.latest.delivery).row, delivery.row)


def _as_it_fired(outgoing: Outgoing, known: OpenAlert | None) -> Outgoing:
    """Keep the labels, severity and start that the alert fired with, since receivers identify it by them."""
    if known and (known.told or outgoing.kind == "update"):
        outgoing.began = known.latest.began
    if known is None or not known.told:
        return outgoing
    outgoing.fired_by = known.latest.fired_by
    if (first := known.latest.alert) and (alert := outgoing.alert):
        outgoing.alert = replace(alert, since=first.since, severity=first.severity, labels=first.labels)
    return outgoing

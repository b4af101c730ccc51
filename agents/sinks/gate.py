"""Decide which deliveries a sink is told of, and keep each alert's life whole.

The decisions rest on what is stored with the deliveries and never on the time of sending. So after a crash
they come out the same, and an alert that was sent just before it is still known to have been.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from agents.sinks.base import Sink
from agents.sinks.wording import STATUS_OF, describe
from pipeline.alerts import Alerting, Throttle
from pipeline.deliveries import decode_delivery
from pipeline.ordering import int_key
from tables.shard_store import Run
from tables.sink_ledger import Edit, Lane, Ledger, OpenAlert, Outgoing, Route


class Gate:
    """Of one route, for one batch. What it decides goes into the edit when it is closed."""

    def __init__(self, sink: Sink, route: Route, ledger: Ledger, edit: Edit) -> None:
        self.lane = ledger.lanes.get(route) or Lane()
        self.held_back = 0
        self._sink, self._route, self._ledger, self._edit = sink, route, ledger, edit
        self._unchanged = replace(self.lane)
        self._has_alerts = bool(ledger.alerts.size(route))

    def close(self) -> None:
        if self.lane != self._unchanged:
            self._edit.put(self._ledger.lanes, self._route, b"", None if self.lane == Lane() else self.lane)

    def passes_over(self, run: Run) -> bool:
        """After a gap a view loads a snapshot again, and that one is news."""
        return run.is_history and not self.lane.after_gap

    def admit(self, run: Run, outgoing: Sequence[Outgoing]) -> Sequence[Outgoing]:
        sink, lane = self._sink, self.lane
        if not sink.settings.late:
            outgoing = [each for each in outgoing if each.kind != "late"]
        if run.kinds[0] == "notice" and decode_delivery(run.deliveries[0]).code == "gap":
            lane.after_gap = lane.ending = True
        wanted = run.alert or run.paused or sink.settings.throttle or sink.settings.labels
        if sink.is_stream and not (wanted or lane.held_back or self._has_alerts):
            return outgoing
        return [told for each in outgoing if (told := self._decide(each, run))]

    def release(self, key: str, asked: Alerting | None, now: int) -> Outgoing | None:
        """An alert that was held back, if the throttle now lets it through."""
        known, lane = self._known(key), self.lane
        assert known is not None
        if not self._take_slot(asked, now):
            return None
        if lane.held_back and known.latest.seq >= lane.held_from:
            lane.held_back -= 1
        self._keep(key, known, self._as_told(known.latest, asked))
        return self._counting_held(known.latest)

    def stop_waiting(self, key: str) -> None:
        """What was held back may no longer be seen. If the sink knows the alert, it still hears its end."""
        known = self._known(key)
        self._keep(key, known, OpenAlert(known.latest, told=True) if known and known.told else None)

    def is_throttled(self, asked: Alerting | None, now: int) -> bool:
        # A time that lies ahead comes from a clock that has since been set back.
        sent_at = self.lane.sent_at = [min(time, now) for time in self.lane.sent_at]
        return any(
            len(sent_at) >= each.messages and now - sent_at[-each.messages] < each.per
            for each in self._throttles(asked)
        )

    def _decide(self, outgoing: Outgoing, run: Run) -> Outgoing | None:
        delivery, lane = decode_delivery(outgoing.delivery), self.lane
        outgoing.alert = describe(outgoing, delivery, run.alert, self._sink.settings.labels)
        repeats = lane.withholding and delivery.code == "withheld"
        lane.withholding = delivery.code == "withheld"
        if outgoing.kind == "notice":
            return self._hold(outgoing) if repeats else self._counting_held(outgoing)
        if outgoing.kind in STATUS_OF or outgoing.kind == "ranking":
            return self._decide_change(outgoing, run)
        if run.paused or not self._take_slot(run.alert, run.written_at):
            return self._hold(outgoing)
        return self._counting_held(outgoing)

    def _decide_change(self, outgoing: Outgoing, run: Run) -> Outgoing | None:
        sink, kind, alert = self._sink, outgoing.kind, outgoing.alert
        assert alert is not None
        known = self._known(alert.key)
        told = known.told if known else sink.is_stream and kind in ("update", "leave")
        if known and told and (first := known.latest.alert):
            # Receivers know an alert by its labels, so they stay as it fired.
            outgoing.alert = replace(alert, since=first.since, severity=first.severity, labels=first.labels)
        if kind == "leave":
            self._keep(alert.key, known, None)
            return self._counting_held(outgoing) if told else self._hold(outgoing) if known else None
        if kind == "update" and not known and sink.is_for_people:
            return None
        if kind == "update" and told and not sink.takes_updates:
            self._keep(alert.key, known, OpenAlert(outgoing, told))
            return None
        if run.paused or not self._take_slot(run.alert, run.written_at):
            waiting_from = (known and known.waiting_from) or outgoing.seq
            self._keep(alert.key, known, OpenAlert(outgoing, told, waiting_from))
            return self._hold(outgoing)
        self._keep(alert.key, known, self._as_told(outgoing, run.alert))
        return self._counting_held(outgoing)

    def _as_told(self, outgoing: Outgoing, asked: Alerting | None) -> OpenAlert | None:
        """A view that only feeds a stream may have millions of rows, and none is remembered."""
        remembered = outgoing.kind != "ranking" and (asked or not self._sink.is_stream)
        return OpenAlert(outgoing, told=True) if remembered else None

    def _known(self, key: str) -> OpenAlert | None:
        return self._edit.get(self._ledger.alerts, self._route, key.encode())

    def _keep(self, key: str, before: OpenAlert | None, after: OpenAlert | None) -> None:
        edit, ledger, route = self._edit, self._ledger, self._route
        if before or after:
            edit.put(ledger.alerts, route, key.encode(), after)
            self._has_alerts = True
        if before and before.waiting_from:
            edit.put(ledger.waiting, route, int_key(before.waiting_from), None)
        if after and after.waiting_from:
            edit.put(ledger.waiting, route, int_key(after.waiting_from), key)

    def _hold(self, outgoing: Outgoing) -> Outgoing | None:
        self.lane.held_from = self.lane.held_from or outgoing.seq
        self.lane.held_back += 1
        self.held_back += 1
        return None

    def _counting_held(self, outgoing: Outgoing) -> Outgoing:
        count, self.lane.held_back, self.lane.held_from = self.lane.held_back, 0, 0
        if count and outgoing.alert:
            return replace(outgoing, alert=replace(outgoing.alert, held_back=count))
        return outgoing

    def _throttles(self, asked: Alerting | None) -> list[Throttle]:
        own = self._sink.settings.throttle
        return [each for each in (own and own.throttle(), asked and asked.throttle) if each]

    def _take_slot(self, asked: Alerting | None, now: int) -> bool:
        if self.is_throttled(asked, now):
            return False
        most = max((each.messages for each in self._throttles(asked)), default=0)
        self.lane.sent_at = [*self.lane.sent_at, now][-most:] if most else []
        return True

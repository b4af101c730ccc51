"""Turn the outcome of a comparison into the API's answer: worded samples, each sink's share, and notes."""

from collections.abc import Generator, Iterator

import msgspec

from tailwatch.agents.sinks.text.preview import preview
from tailwatch.models import diff as models
from tailwatch.models.diff import AlertsDiff, DiffRow, DiffRows, DiffWording, SinkDiff, SubscriptionDiff
from tailwatch.pipeline.basics.times import format_duration, format_time
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.diffing.changes import Change
from tailwatch.pipeline.diffing.deliveries import DeliveriesDiff
from tailwatch.pipeline.diffing.tally import Found, Tally
from tailwatch.pipeline.diffing.views import ViewDiff
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.storage.memory import DECODED_WEIGHT, MIB

_SAMPLES_BYTES = 2 * MIB


def entry_for(change: Change, sink_keys: list[str]) -> SubscriptionDiff:
    """A change's entry, before its effects are known. `sink_keys` are its sinks' settings that differ."""
    subject = change.subject
    former_name = change.old.name if change.old and change.kind == "renamed" else None
    changed = change.changed_keys() + sink_keys
    return SubscriptionDiff(subject.name, subject.principal, change.kind, former_name, changed)


class Report:
    """Fills in the entries of one answer. Their samples share one budget, but their counts are exact."""

    def __init__(self) -> None:
        self._bytes = 0

    @property
    def weight(self) -> int:
        return DECODED_WEIGHT * self._bytes

    def of_views(
        self, entry: SubscriptionDiff, change: Change, diff: ViewDiff, is_stopped: bool
    ) -> Iterator[None]:
        old, new = change
        fire = yield from self._rows(diff.fire, new)
        resolve = yield from self._rows(diff.resolve, old)
        keep = yield from self._rows(diff.keep, new, old)
        pending = yield from self._rows(diff.pending, new)
        entry.alerts = AlertsDiff(fire, resolve, keep, pending)
        entry.sinks = list(_sinks(change, entry.alerts))
        entry.notes += _notes_on_views(change, entry.changed, diff, is_stopped)
        entry.notes += _notes_on_sending(change)

    def of_deliveries(
        self, entry: SubscriptionDiff, change: Change, diff: DeliveriesDiff, period: int
    ) -> Iterator[None]:
        old, new = change
        added = yield from self._rows(diff.added, new)
        dropped = yield from self._rows(diff.dropped, old)
        same = yield from self._rows(diff.same, new, old)
        since, until = format_time(diff.since), format_time(diff.until)
        before, after = same.count + dropped.count, same.count + added.count
        entry.deliveries = models.DeliveriesDiff(since, until, before, after, added, dropped, same)
        if diff.until - diff.since < period:
            entry.notes.append(f"The log does not reach back {format_duration(period)}, but only to {since}.")
        if entry.alerts is None:
            entry.sinks = list(_sinks(change, None))
            entry.notes += _notes_on_sending(change)

    def _rows(
        self, tally: Tally, rule: Definition | None, former: Definition | None = None
    ) -> Generator[None, None, DiffRows]:
        rows = DiffRows(tally.count, [])
        for found, was in tally.sample:
            if self._bytes >= _SAMPLES_BYTES:
                break
            assert rule is not None
            row = DiffRow(found.key, found.row, _wording(rule, found), found.rows, found.time)
            if former and was:
                wording = _wording(former, was)
                row.former_alert = None if wording == row.alert else wording
                row.former_row = None if same_json(was.row, found.row) else was.row
            rows.sample.append(row)
            self._bytes += len(msgspec.json.encode(row))
            yield
        return rows


def _wording(rule: Definition, found: Found) -> DiffWording:
    alert = preview(rule, Delivery("", 0, None, "live", found.kind, found.row, found.key, found.rows))
    return DiffWording(alert.severity, alert.summary, alert.description, alert.labels, alert.runbook)


def _sends_snapshot(rule: Definition) -> bool:
    return rule.alert is None or rule.alert.snapshot


def _sinks(change: Change, alerts: AlertsDiff | None) -> Iterator[SinkDiff]:
    """A sink that is gained hears of all the new view's rows, and one that is lost of the end of all."""
    before, after = (each.sinks if each else () for each in change)
    fire, resolve, keep = (
        (alerts.fire.count, alerts.resolve.count, alerts.keep.count) if alerts else (0, 0, 0)
    )
    new = change.subject
    is_told = _sends_snapshot(new) or (new.start != "now" and not change.keeps_running)
    for name in dict.fromkeys([*after, *before]):
        if name not in after:
            yield SinkDiff(name, "removed", 0, resolve + keep)
        elif name not in before:
            yield SinkDiff(name, "added", (fire + keep) * is_told, 0)
        else:
            yield SinkDiff(name, "kept", fire * is_told, resolve)


def _notes_on_views(change: Change, changed: list[str], diff: ViewDiff, is_stopped: bool) -> Iterator[str]:
    old, new = change
    if is_stopped:
        yield "It has stopped, so nothing is firing." + " This does not start it." * change.keeps_running
    if old and new and not change.is_edit and diff.resolve.count:
        yield "With another name or principal it is another subscription, so no alert goes on firing."
    if diff.keep.count and any(key.endswith((".severity", ".labels")) for key in changed):
        yield "Alerts that are firing keep the severity and labels that they fired with."
    if diff.is_waiting_to_start:
        yield "Its start is in the future, and until then it holds nothing."
    if new and not _sends_snapshot(new) and new.start == "now" and diff.fire.count:
        yield "Since alert.snapshot is false, its sinks are not told of the rows that would fire at once."
    if old and not _sends_snapshot(old):
        yield "Its sinks may never have been told of some rows, since alert.snapshot was false." + (
            " They will be now." if new and _sends_snapshot(new) else ""
        )


def _notes_on_sending(change: Change) -> Iterator[str]:
    old, new = change
    if new is None:
        return
    if not new.sinks:
        yield "It has no sink, so nobody is told."
        return
    if old and change.is_edit:  # an edit keeps the pauses that commands have set
        new = msgspec.structs.replace(new, pauses=old.pauses, paused_until=old.paused_until)
    if new.paused_labels(wall_clock()):
        yield "A pause is in force, which holds back the new alerts that it covers."
    if new.alert and new.alert.throttle:
        most, per = new.alert.throttle.messages, format_duration(new.alert.throttle.per)
        yield f"Its throttle lets {most:,} through to each sink in {per}."
    if new.start != "now" and not change.is_edit:
        yield "Its sinks also get all that it delivers from its start until now."

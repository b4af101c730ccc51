"""Keep a copy of a view's rows, each with the time at which it entered, for those who ask what is firing.

A plain view stores no rows, and no view stores when a row entered. To keep either would slow down every
event. But a view's deliveries say both, so the copy is made from the delivery log, and only when someone
asks:

1. It reads the stored deliveries, as any reader does. Each later request reads only the new ones.
2. If the first deliveries have expired, or there are too many to read, it also lists the view's present rows,
   as a sink's reconciler does. The deliveries bring whatever changes after a page was listed.

A row entered at the stamp of its event, or at its deadline, however much later the delivery was stored. But a
listed row, or one from the snapshot with which an edit or a replay begins, may have entered earlier than
that. A sink's ledger then has the time, if the subscription has a sink. Otherwise the time is marked as not
exact.

A sink keeps the severity and labels that an alert fired with, so the copy does too. Otherwise the list would
disagree with the pager, and with the pauses that choose alerts by their labels.

The copies are temporary. After a restart, or on a shard's new worker, they are made again.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Raw

from tailwatch.agents.host.alerts.places import place_of
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.text.wording import alert_key, describe
from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.log.alerts import DEFAULT_SEVERITY, Alert, Alerting
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.listing import list_rows
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.runs import Run
from tailwatch.tables.shards.sink_ledger import Lane, OpenAlert, Outgoing
from tailwatch.tables.state.alert_table import AlertTable, StoredAlert

_MOST_READ, _MOST_RANKINGS_READ = 100_000, 1000
"""If more deliveries than this are unread, the older ones are skipped, and the view is listed instead."""
_READ_AT_ONCE = 100
_SWEEP_SECONDS = 5


def in_words(
    definition: Definition,
    delivery: Delivery,
    asked: Alerting | None,
    sink_labels: Mapping[str, str] | None = None,
) -> Alert:
    """The alert that a sink would be told of, for a row of this subscription."""
    name, lineage = definition.name, definition.lineage
    outgoing = Outgoing(lineage, name, definition.key, None, 0, delivery.kind, 0, Raw(), b"", None, ())
    return describe(outgoing, delivery, asked, sink_labels or {})


def severity_of(definition: Definition, delivery: Delivery) -> str:
    template = _severity_template(definition)
    return in_words(definition, delivery, Alerting(template)).severity if "{" in template else template


def _severity_template(definition: Definition) -> str:
    return definition.alert.severity if definition.alert else DEFAULT_SEVERITY


def _began(known: OpenAlert, told: Alert) -> int:
    """When an alert in a sink's ledger began: by the log's clock if that is known, or else as it was told."""
    return known.latest.began or parse_time(told.since) or 0


class FiringAlerts:
    """The copy of one view. Its methods do a bounded amount of work, and need `between_checkpoints`."""

    def __init__(
        self, node: Node, runner: ShardRunner, definition: Definition, sizes: Counter[str | None]
    ) -> None:
        self.table = AlertTable(node.spill)
        self.runner, self.definition = runner, definition
        self._node, self._sizes, self._counted = node, sizes, 0
        self.clear()

    def clear(self) -> None:
        self.table.clear()
        self._read_to = self._listed_at = 0
        self._listed_to: bytes | None = None
        """Where the listing goes on, or None if none is needed."""
        self._known_from: int | None = None
        """A row whose `enter` was not read had entered by this time."""
        self._count_size()

    def skip_history(self) -> None:
        """Drop a copy that has grown too large. The next begins with a listing, as the view may shrink."""
        self.clear()
        self._read_to = self.runner.stored_seq(self.definition.incarnation)
        self._start_again()

    def is_for(self, runner: ShardRunner, definition: Definition) -> bool:
        mine = self.definition
        is_same = runner is self.runner and definition.incarnation == mine.incarnation
        return is_same and _severity_template(definition) == _severity_template(mine)

    def has_reached(self, seq: int) -> bool:
        """Whether it holds the view's rows as they were after this delivery, or after a later one."""
        return self._listed_to is None and self._read_to >= max(seq, self._listed_at)

    def step(self, member: Member) -> bool:
        """Do some of what is needed to catch up. Return False if that must wait for the shard."""
        stored = self.runner.stored_seq(self.definition.incarnation)
        can_list = member.stage == "front" and not member.subscription.operator.is_busy
        if self._listed_to is not None and can_list:
            self._list(member, self._listed_to)
        elif self._read_to < stored:
            self._read(member, stored)
        else:
            return False
        self.table.flush()
        self._count_size()
        return True

    def _read(self, member: Member, stored: int) -> None:
        most = _MOST_READ if member.subscription.program.limit is None else _MOST_RANKINGS_READ
        after = self._read_to if stored - self._read_to <= most else stored - most // 2
        run = self.runner.run_after(self.definition.incarnation, after)
        has_expired = run is None or run.first_seq - 1 > after
        after = stored if run is None else max(after, run.first_seq - 1)
        if after > self._read_to:
            self._start_again()
            self._known_from = self._expired_before() if has_expired else None
        self._read_to = after
        if run is None:
            return
        self._known_from = self._known_from or run.written_at
        for encoded in run.deliveries[after + 1 - run.first_seq :][:_READ_AT_ONCE]:
            self._take(member, run, bytes(encoded))
            self._read_to += 1

    def _expired_before(self) -> int | None:
        """A time before which the missing deliveries were made, unless they may have expired early."""
        retention, definition = self._node.settings.retention, self.definition
        if retention.deliveries_bytes or self.runner.store.deliveries.is_over_budget(
            definition.incarnation, 1
        ):
            return None
        return max(wall_clock() - retention.deliveries, definition.created_at)

    def _start_again(self) -> None:
        """Some changes are missing, so no row can be trusted until the view has been listed."""
        self.table.clear()
        self._listed_to, self._known_from = b"", None

    def _take(self, member: Member, run: Run, encoded: bytes) -> None:
        delivery = decode_delivery(encoded)
        if delivery.kind == "notice":
            if delivery.code == "gap":
                self._start_again()
            return
        key = alert_key(self.definition.lineage, delivery)
        if delivery.kind == "leave" or not (delivery.row is not None or delivery.rows):
            self.table.remove(key)
            return
        start = None if delivery.kind == "enter" else self.table.start_of(key)
        alert = StoredAlert(encoded, *(start or self._start(member, key, run, delivery)))
        alert.fired_with = self._fired_with(member, key, delivery, alert.since, run)
        self._put(key, delivery, alert)

    def _start(self, member: Member, key: str, run: Run, delivery: Delivery) -> tuple[int, bool]:
        """When the alert of a delivery that is not in the copy began, and whether that is exact."""
        if delivery.kind == "update" or (delivery.kind == "ranking" and self._listed_to is not None):
            return self._earlier_start(member, key, self._known_from or run.written_at)
        began, is_replay = run.began.get(delivery.seq), delivery.phase == "replay"
        if is_replay and (self.definition.repeats_past or (not began and self.definition.start != "now")):
            since, is_exact = self._earlier_start(member, key, began or run.written_at)
            return since, is_exact or since == began
        return began or run.written_at, True

    def _list(self, member: Member, start: bytes) -> None:
        position, now = self.runner.shard.front, wall_clock()
        rows, self._listed_to = list_rows(member.subscription, self._node.replica, position, start)
        self._listed_at = member.channel.seq
        for each in rows:
            delivery = Delivery("", 0, None, "replay", each.kind, each.row, each.key, each.rows)
            key = alert_key(self.definition.lineage, delivery)
            began = self.table.start_of(key) or self._earlier_start(member, key, self._known_from or now)
            alert = StoredAlert(msgspec.json.encode(delivery), *began)
            alert.fired_with = self._fired_with(member, key, delivery, alert.since, None)
            self._put(key, delivery, alert)

    def _fired_with(
        self, member: Member, key: str, delivery: Delivery, since: int, run: Run | None
    ) -> tuple[str, dict[str, str]] | None:
        """The severity and labels that the sinks were told, or will be once they have got this far."""
        if delivery.kind == "ranking" or not member.definition.sinks:
            return None
        is_held = False
        for sink, known, told in self._in_ledgers(member, key):
            if _began(known, told) < since:  # the sink is still at an earlier alert of this key
                continue
            if known.told:
                settings = self._node.settings.delivery_sinks.get(sink)
                own = told.labels.keys() - (settings.labels if settings else ())
                return told.severity, {name: text for name, text in told.labels.items() if name in own}
            is_held = True
        if not is_held and delivery.kind != "enter" and (before := self.table.get(key)) and before.fired_with:
            return before.fired_with
        if run is None or not run.sinks:
            return None
        asked = run.alert or Alerting()
        words = in_words(self.definition, delivery, Alerting(asked.severity, labels=asked.labels))
        return words.severity, words.labels

    def _in_ledgers(self, member: Member, key: str) -> Iterator[tuple[str, OpenAlert, Alert]]:
        for sink in member.definition.sinks:
            known = self.runner.store.ledger.alerts.get(Lane(sink, self.definition.lineage), key.encode())
            if known and known.latest.alert:
                yield sink, known, known.latest.alert

    def _earlier_start(self, member: Member, key: str, at_the_latest: int) -> tuple[int, bool]:
        """When an alert began, and whether that is exact, if the deliveries only show that it was firing."""
        for _, known, alert in self._in_ledgers(member, key):
            if since := _began(known, alert):
                return min(since, at_the_latest), known.told
        return at_the_latest, False

    def _put(self, key: str, delivery: Delivery, alert: StoredAlert) -> None:
        severity = alert.fired_with[0] if alert.fired_with else severity_of(self.definition, delivery)
        place = place_of(severity, False, alert.since, self.definition.name, delivery.key, key)
        self.table.put(key, place, severity, alert)

    def _count_size(self) -> None:
        self._sizes[self.definition.principal] += self.table.size - self._counted
        self._counted = self.table.size


class FiringCopies:
    """The copies of all the views on this worker that anyone has asked about."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._copies: dict[str, FiringAlerts] = {}
        self._sizes: Counter[str | None] = Counter()
        self._sweep_at = 0.0

    def of(self, runner: ShardRunner, definition: Definition) -> FiringAlerts:
        copy = self._copies.get(definition.key)
        if copy is None or not copy.is_for(runner, definition):
            if copy:
                copy.clear()
            copy = self._copies[definition.key] = FiringAlerts(self._node, runner, definition, self._sizes)
        return copy

    def is_over_quota(self, principal: str | None) -> bool:
        return self._sizes[principal] > self._node.settings.quotas.spill_bytes

    def sweep(self) -> None:
        """Delete the copies of views that have stopped, have been removed, or have left this worker."""
        if time.monotonic() < self._sweep_at:
            return
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        for key, copy in list(self._copies.items()):
            member = copy.runner.shard.members.get(key)
            if (
                copy.runner.stopped
                or member is None
                or member.stage == "stopped"
                or not copy.is_for(copy.runner, member.definition)
            ):
                self._copies.pop(key).clear()

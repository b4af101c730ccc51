"""List a subscription's stored deliveries, newest first, each with its fate at each sink.

`tables/shards/fates.py` explains how a fate follows from a sink's cursor and the ledger.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.text.wording import alert_key, describe, view_key
from tailwatch.models.fates import DeliveryFates, SinkFate
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import DeliveryMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.log.entries import Definition, resource_keys
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.output.templates import shortened
from tailwatch.pipeline.subscriptions.recheck import is_visible
from tailwatch.tables.shards.fates import UNKNOWN, noted_fate
from tailwatch.tables.shards.runs import Run
from tailwatch.tables.shards.sink_ledger import Fate, FateCode, Lane, Outgoing

Turn = Callable[[], AbstractAsyncContextManager[float]]

_MOST_WORK, _RUN_WORK = 100_000, 10
"""A page ends after this much work. Looking at one delivery counts as 1."""
_PAGE_BYTES = 1024 * 1024
_SUMMARY = 500
_EVENTS, _EVENTS_AT_ONCE = 1000, 16
_MEANINGS: dict[FateCode, tuple[str, str]] = {
    "sent": ("sent", "The sink took it"),
    "queued": ("waiting", "It is waiting to be sent"),
    "burst": ("waiting", "It is part of a burst, which may become a digest"),
    "pause": ("held", "A pause held it back"),
    "throttle": ("held", "A throttle held it back"),
    "grants": ("held", "The principal's grants did not allow it when it was to be sent"),
    "parked": ("parked", "The sink failed to take it"),
    "discarded": ("discarded", "It was parked, and then discarded"),
    "expired": ("discarded", "Retention removed it before the sink took it"),
    "refused": ("discarded", "The sink refused it for good"),
    "digest": ("skipped", "It was counted in a digest, in place of a message of its own"),
    "unchanged": ("skipped", "The sink already had this alert"),
    "snapshot": ("skipped", "The view held this row from the start, and the sink is not told of such rows"),
    "never_told": ("skipped", "The sink had not been told that this alert was firing"),
    "superseded": ("skipped", "A later state of this alert took its place"),
    "replayed": ("skipped", "It repeats history after an edit"),
    "not_taken": ("skipped", "The sink does not take deliveries of this kind"),
    "no_insight": ("skipped", "No insight was made from it"),
    "unknown": ("unknown", "No record of its fate is kept"),
}


class FateReader:
    """Reads backwards through a subscription's deliveries, and on through those from before its edits."""

    def __init__(
        self,
        node: Node,
        runner: ShardRunner,
        definition: Definition,
        grants: Grants,
        key: str | None = None,
        resource: str | None = None,
        made_by: int | None = None,
    ) -> None:
        """Deliveries that `grants` do not allow are left out, and so are those made after `made_by`.

        `key` is a view's key as text. `resource` chooses that resource's rows, and the deliveries that its
        latest events caused. If both are given, a delivery need match only one.
        """
        self.place: DeliveryMark | None = None
        """The next delivery to look at. Set it to continue; after `read`, None means that none is left."""
        self._node, self._runner, self._store = node, runner, runner.store
        self._definition, self._grants = definition, grants
        self._key, self._resource, self._made_by = key, resource, made_by
        self._causes: set[str] = set()

    async def read(self, limit: int, turn: Turn) -> list[DeliveryFates]:
        """Read up to `limit` deliveries, in the caller's turns. The work and the bytes are bounded too."""
        found: list[DeliveryFates] = []
        steps = self._steps(limit, found)
        while True:
            async with turn() as deadline:
                if self._runner.stopped:
                    raise TailwatchError("unavailable", "the subscription is moving between workers")
                if not any(time.monotonic() >= deadline for _ in steps):
                    return found

    def _steps(self, limit: int, found: list[DeliveryFates]) -> Iterator[None]:
        yield from self._find_causes()
        work = size = 0
        for run, last in self._runs():
            is_in_time = self._made_by is None or run.written_at <= self._made_by
            made_under = self._store.wider_grants(run.grants, self._grants)
            for seq in range(last, run.first_seq - 1, -1) if is_in_time else (last,):
                if len(found) == limit or work >= _MOST_WORK or size >= _PAGE_BYTES:
                    self.place = DeliveryMark(run.incarnation, seq)
                    return
                at, work = seq - run.first_seq, work + 1
                if is_in_time and is_visible(run.shown[at], made_under, self._grants, self._runner.insights):
                    delivery = decode_delivery(run.deliveries[at])
                    if self._is_wanted(run, at, delivery):
                        found.append(self._describe(run, at, delivery))
                        size += size_of(delivery.key)
                yield
            work += _RUN_WORK
        self.place = None

    def _find_causes(self) -> Iterator[None]:
        if self._resource is None:
            return
        replica, keys = self._node.replica, resource_keys(self._resource)
        seqs = replica.global_seqs_of(keys, replica.head.global_seq, _EVENTS, self._grants)
        for at in range(0, len(seqs), _EVENTS_AT_ONCE):
            for event in replica.events_at(seqs[at : at + _EVENTS_AT_ONCE]):
                if self._grants.allow(event.resource.workspace_id, event.resource.type):
                    self._causes.add(event.cause)
            yield

    def _runs(self) -> Iterator[tuple[Run, int]]:
        """Yield the retained runs from `place` backwards, each with the seq at which to begin in it."""
        deliveries, place = self._store.deliveries, self.place
        for incarnation in self._incarnations():
            if place and place.incarnation != incarnation:
                continue
            seq, place = place.seq if place else deliveries.last_seq(incarnation), None
            while seq and (run := deliveries.outline_after(incarnation, seq - 1)) and run.first_seq <= seq:
                yield self._runner.forgetter.blanked_run(run), seq
                seq = run.first_seq - 1

    def _incarnations(self) -> list[str]:
        """Newest first. The shard may not have reached the latest edit yet, or not have stored it."""
        definition, shard = self._definition, self._runner.shard
        edits = self._store.ledger.edits.items(Lane("", definition.lineage))
        recent = [old for old, new in shard.redefined if new]
        recent += [member.definition] if (member := shard.members.get(definition.key)) else []
        oldest_first = [each.incarnation for _, each in edits]
        oldest_first += (
            each.incarnation for each in (*recent, definition) if each.lineage == definition.lineage
        )
        return list(dict.fromkeys(reversed(oldest_first)))

    def _is_wanted(self, run: Run, at: int, delivery: Delivery) -> bool:
        if self._key is not None and delivery.key is not None and view_key(delivery) == self._key:
            return True
        if self._resource is None:
            return self._key is None
        resource = (delivery.row or {}).get("resource")
        is_its_row = self._resource in (delivery.key, isinstance(resource, dict) and resource.get("id"))
        return is_its_row or not self._causes.isdisjoint(run.causes[at])

    def _describe(self, run: Run, at: int, delivery: Delivery) -> DeliveryFates:
        outgoing = Outgoing(
            run.incarnation,
            run.subscription,
            run.key,
            run.principal,
            delivery.seq,
            delivery.kind,
            run.written_at,
            run.deliveries[at],
            run.grants,
            None,
            (),
        )
        # A ranking that is stored as a chain has no rows here to fill a template with.
        alert = describe(outgoing, delivery, None if run.chain else run.alert, {})
        fates = (self._fate(sink, run, delivery) for sink in {*(run.sinks or ()), *self._definition.sinks})
        return DeliveryFates(
            delivery_id=delivery.delivery_id,
            seq=delivery.seq,
            time=format_time(run.written_at),
            kind=delivery.kind,
            key=delivery.key,
            summary=shortened(alert.summary, _SUMMARY),
            before_edit=run.incarnation != self._definition.incarnation,
            sinks=sorted(filter(None, fates), key=lambda each: each.sink),
        )

    def _fate(self, sink: str, run: Run, delivery: Delivery) -> SinkFate | None:
        """It is None if the subscription did not have the sink at the time."""
        owed, lane = self._store.owed.get(sink, {}).get(run.incarnation), Lane(sink, self._definition.lineage)
        if owed and owed.sent < delivery.seq <= owed.last:
            return self._waiting(lane)
        fate = noted_fate(self._store.ledger, Lane(sink, run.incarnation), delivery.seq)
        if fate is None and run.sinks is not None and sink not in run.sinks:
            return None
        fate = fate or (UNKNOWN if run.sinks is None else Fate("sent"))
        if fate.code == "queued":
            return self._waiting(lane)
        name, detail = _MEANINGS[fate.code]
        if name == "held":
            is_pending = self._is_pending(lane, run, delivery)
            detail += "; it is sent later if it still holds then" if is_pending else "; it will not be sent"
        detail += f": {fate.cause}" if fate.cause else ""
        reason = None if fate.code == name else fate.code
        return SinkFate(sink, name, reason, detail, format_time(fate.at) if fate.at else None)

    def _waiting(self, lane: Lane) -> SinkFate:
        sink = self._node.sinks.get(lane.sink)
        if sink is None:
            return SinkFate(lane.sink, "waiting", "no_sink", "The configuration lacks this sink", None)
        if sink.settings.paused:
            return SinkFate(lane.sink, "held", "sink_paused", "It is sent when the sink's pause ends", None)
        if failing := self._store.ledger.failing.get(lane) or sink.retries.down:
            return SinkFate(lane.sink, "waiting", "failing", f"The sink is failing: {failing.cause}", None)
        return SinkFate(lane.sink, "waiting", None, _MEANINGS["queued"][1], None)

    def _is_pending(self, lane: Lane, run: Run, delivery: Delivery) -> bool:
        """Whether this is the latest state of an alert that is waiting to be released."""
        alert = self._store.ledger.alerts.get(lane, alert_key(lane.lineage, delivery).encode())
        if alert is None or not alert.waiting_from:
            return False
        return (alert.latest.incarnation, alert.latest.seq) == (run.incarnation, delivery.seq)

"""Queue the messages that no new delivery causes: corrections, alerts that were held back, and digests."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import filterfalse

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.dispatch.digests import MOST_SENT_SINGLY, messages_of
from tailwatch.agents.sinks.dispatch.gate import Terms
from tailwatch.agents.sinks.dispatch.queueing import AT_ONCE, STEPS, queueing
from tailwatch.agents.sinks.dispatch.reconciler import Reconciler
from tailwatch.agents.sinks.dispatch.shares import Shares
from tailwatch.pipeline.shards.member import ON_ITS_WAY, Member
from tailwatch.pipeline.subscriptions.warm_up import clock_at
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.fates import note_fate
from tailwatch.tables.shards.sink_ledger import Fate, FateCode, Lane, Queued

PERIOD_SECONDS = 0.5
_BURST_QUIET_SECONDS, _LONGEST_BURST_SECONDS = 2, 60
_STALL_SECONDS = 5


class Upkeep:
    """Tends the lanes of one sink on one shard, each between two of its shipments."""

    def __init__(self, name: str, node: SinkNode, runner: SinkShard) -> None:
        self._name, self._node, self._runner = name, node, runner
        self._ledger, self._busy, self._shares = runner.store.ledger, runner.store.busy, Shares(node)
        self._reconciler = Reconciler(name, node, runner)
        self.due: dict[Principal, set[Lane]] = {}
        self.claimed: set[Lane] = set()
        """The lanes in `due`. No new shipment may take them, or a busy lane would never be tended."""
        self._reconciling: dict[Lane, Principal] = {}
        self._eager: set[Lane] = set()
        """The lanes whose reconciliation can continue as soon as their queue is empty."""
        self._bursts: dict[Lane, tuple[int, float, float]] = {}
        """For each burst: its size, when it was first seen, and when it last grew."""
        self._paused_to: dict[Lane, tuple[object, bytes]] = {}
        """For each lane, the pauses at the last look, and the turn before which they cover every alert."""
        self._looked_at = float("-inf")
        self._clock, self._clock_moved_at = node.replica.head.clock, time.monotonic()
        self._one_at_a_time = asyncio.Lock()
        """With this, a checkpoint never waits behind more than one slice of reconciling."""

    def note_due(self) -> bool:
        """Claim the lanes that may need tending, once in each period. Returns whether it was time to."""
        if time.monotonic() - self._looked_at < PERIOD_SECONDS:
            return False
        self._looked_at, ledger, known = time.monotonic(), self._ledger, self._reconciling
        if self._clock != self._node.replica.head.clock:
            self._clock, self._clock_moved_at = self._node.replica.head.clock, self._looked_at
        self._reconciling = {
            lane: known[lane] if lane in known else self._reconciler.principal_of(lane)
            for lane in self._reconciler.lanes()
        }
        self._eager &= self._reconciling.keys()
        self._bursts = {lane: seen for lane, seen in self._bursts.items() if ledger.bursts.size(lane)}
        self._paused_to = {lane: seen for lane, seen in self._paused_to.items() if ledger.waiting.size(lane)}
        for lane, principal in self._reconciling.items():
            if not ledger.queue.size(lane):
                self._claim(principal, lane)
        for lane in [
            *filterfalse(self._runner.store.has_backlog, ledger.waiting.lanes(self._name)),
            *ledger.bursts.lanes(self._name),
        ]:
            self._claim(ledger.principal_of(lane), lane)
        return True

    def hurry(self, lanes: Iterable[Lane]) -> None:
        """Claim any of these lanes whose reconciliation can continue now."""
        for lane in self._eager.intersection(lanes) if self._eager else ():
            if not self._ledger.queue.size(lane):
                self._eager.remove(lane)
                self._claim(self._reconciling[lane], lane)

    def take_due(self, principal: Principal) -> list[Lane]:
        """Return the principal's claimed lanes that are free, and mark them busy until `tend` ends."""
        if principal not in self.due:
            return []
        lanes = list(self.due[principal] - self._busy)
        self._busy.update(lanes)
        self.claimed.difference_update(lanes)
        self.due[principal].difference_update(lanes)
        if not self.due[principal]:
            del self.due[principal]
        return lanes

    async def tend(self, sink: Sink, principal: Principal, lanes: list[Lane]) -> None:
        """Do the upkeep of these lanes. They stay busy until what was queued is durable."""
        queue, reconciling = self._ledger.queue, {each for each in lanes if each in self._reconciling}
        steps, before, has_more = self._steps(sink, lanes, reconciling), sum(map(queue.size, lanes)), True
        reads_shard = reconciling or any(map(self._ledger.waiting.size, lanes))
        while has_more:
            seconds = await self._shares.wait(principal)
            async with (
                self._one_at_a_time if reads_shard else nullcontext(),
                self._runner.between_checkpoints if reads_shard else nullcontext(),
            ):
                with self._shares.working(principal) as began:
                    has_more = any(time.monotonic() >= began + seconds for _ in steps)
            await asyncio.sleep(0)
        if sum(map(queue.size, lanes)) > before:
            await self._runner.checkpointed()
        self._busy.difference_update(lanes)
        self.hurry(lanes)

    def _claim(self, principal: Principal, lane: Lane) -> None:
        if lane not in self.claimed:
            self.claimed.add(lane)
            self.due.setdefault(principal, set()).add(lane)

    def _steps(self, sink: Sink, lanes: list[Lane], reconciling: set[Lane]) -> Iterator[None]:
        for lane in lanes:
            for _ in self._reconciler.steps(sink, lane) if lane in reconciling else ():
                if lane in self._reconciling:
                    self._eager.add(lane)
                yield
            if not self._runner.store.has_backlog(lane):
                yield from self._release(sink, lane)
            if self._ledger.bursts.size(lane) and (seen := self._end_burst(sink, lane)):
                self._bursts[lane] = seen
            else:
                self._bursts.pop(lane, None)
            yield

    def _release(self, sink: Sink, lane: Lane) -> Iterator[None]:
        """Send the alerts that were held back, oldest first, as far as the pause and the throttle allow."""
        ledger, start, has_left_any = self._ledger, b"", False
        first = ledger.waiting.page(lane, 1)
        oldest = ledger.alerts.get(lane, first[0][1].encode()) if first else None
        for _ in range(STEPS):
            member, now = self._runner.feeder(oldest.latest.key, lane) if oldest else None, wall_clock()
            grants = self._node.access.current(member.definition.principal) if member else None
            if member is None or grants is None:
                return
            if (terms := Terms.of(member.definition, now, self._stored_up_to(member))).paused:
                return
            # Many alerts may wait out a maintenance window. They are looked at once, and delay no others.
            pauses, paused_to = self._paused_to.get(lane, (None, b""))
            if pauses != terms.paused_labels:
                start = paused_to = b""
                self._paused_to[lane] = terms.paused_labels, paused_to
            with queueing(self._runner, sink, lane, grants) as (gate, told):
                if gate.is_throttled(terms.asked, now):
                    return
                for turn, key in (page := ledger.waiting.page(lane, AT_ONCE, max(start, paused_to))):
                    held, start = ledger.alerts.get(lane, key.encode()), turn + b"\0"
                    assert held is not None
                    is_current = held.latest.incarnation == member.definition.incarnation
                    if not (is_current and gate.checker.shows(held.latest)):
                        has_left_any = True  # a reconciliation is about to renew or end it
                    elif gate.is_paused(held.latest, terms):
                        if not has_left_any:
                            self._paused_to[lane] = terms.paused_labels, start
                    elif (released := gate.release(key, held, terms.asked, now)) is None:
                        return
                    else:
                        told += released
            if len(page) < AT_ONCE:
                return
            yield

    def _stored_up_to(self, member: Member) -> int:
        """The log's clock up to which a subscription's deliveries are stored, or 0 if no more are coming.

        While that is within a pause, an alert that the pause held back may yet turn out to have resolved in
        it. But a stalled source must not keep an alert from its sinks.
        """
        log = self._node.replica
        if member.channel.origins:
            return member.channel.origins[0][3]
        position = self._runner.shard.front if member.stage == "front" else member.progress.position
        if position < log.head.global_seq:
            return clock_at(log, max(position, log.floor))
        return log.head.clock if time.monotonic() - self._clock_moved_at < _STALL_SECONDS else 0

    def _end_burst(self, sink: Sink, lane: Lane) -> tuple[int, float, float] | None:
        """Queue the burst's messages if it is over. Otherwise return its new value for `_bursts`."""
        ledger, now = self._ledger, time.monotonic()
        burst = ledger.bursts.get(lane)
        assert burst is not None
        size, began, grew = self._bursts.get(lane, (0, now, now))
        grew, first = now if burst.size != size else grew, burst.first[0]
        member, grants = self._runner.feeder(first.key, lane), self._node.access.current(first.principal)
        goes_on = now - grew < _BURST_QUIET_SECONDS or (member and member.stage in ON_ITS_WAY)
        if grants is None or (goes_on and now - began < _LONGEST_BURST_SECONDS):
            return burst.size, began, grew
        self._runner.store.note_grants(grants)
        for outgoing in messages_of(burst, Checker(self._runner, grants)):
            ledger.queue.append(lane, Queued(outgoing, wall_clock()))
        if not sink.has_pagers:  # otherwise the fates are those of the pagers' copies
            code: FateCode = "queued" if burst.size <= MOST_SENT_SINGLY else "digest"
            note_fate(ledger, lane.sink, burst.first, Fate(code))
        ledger.bursts.put(lane, b"", None)
        return None

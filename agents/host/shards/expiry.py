"""Remove a shard's deliveries when they are too old, or when their principal has stored too much."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.dispatch.parking import note_doubt
from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.fates import note_fate
from tailwatch.tables.shards.sink_ledger import Fate, Lane, Messages, Parked, Queued

log = logging.getLogger(__name__)


def fair_share(sizes: Iterable[int], total: int | None) -> int | None:
    """The size to which the largest must be cut for all to fit in `total`. None if they fit as they are."""
    if total is None:
        return None
    ascending = sorted(sizes)
    for at, size in enumerate(ascending):
        if size > (share := total // (len(ascending) - at)):
            return share
        total -= size
    return None


class Expiry:
    """Expires one shard's deliveries, in the scheduler's turns of the principals that own them."""

    def __init__(self, node: Node, runner: ShardRunner) -> None:
        self._node, self._runner, self._store = node, runner, runner.store
        self._ledger, self._deliveries = runner.store.ledger, runner.store.deliveries

    async def enforce_budgets(self) -> None:
        budgets, sizes = self._store.budgets, self._store.delivery_bytes()
        share = fair_share(sizes.values(), budgets.total)
        for principal, size in sizes.items():
            own = budgets.of(principal)
            if size > (allowed := own if share is None else min(own, share)):
                await self._runner.in_slices(
                    principal, self._make_room(principal, allowed, is_own=allowed == own)
                )

    async def remove_old(self) -> None:
        """Remove the runs that are past retention by the log's clock."""
        deliveries = self._deliveries
        before = self._node.replica.head.clock - self._node.settings.retention.deliveries
        deliveries.drop_caches()
        deliveries.note_topic_trimmed(before)
        times = {principal: deliveries.oldest_time(principal) for principal in deliveries.sizes()}
        for principal, oldest in times.items():
            if oldest is not None and oldest < before:
                await self._runner.in_slices(
                    principal, iter(partial(deliveries.expire, principal, before), False)
                )

    async def remove_old_messages(self) -> None:
        """Expire parked messages, and the queues of stalled lanes. Other queues empty themselves."""
        ledger, kept, now = self._ledger, self._node.settings.retention, wall_clock()
        for principal in list(ledger.parked.bytes_of):
            lanes = ledger.parked.lanes_of(principal)
            await self._runner.in_slices(principal, self._drop_older(ledger.parked, lanes, now - kept.parked))
        for principal in list(ledger.queue.bytes_of):
            lanes = [each for each in ledger.queue.lanes_of(principal) if self.is_stalled(each, principal)]
            if lanes:
                await self._runner.in_slices(
                    principal, self._drop_older(ledger.queue, lanes, now - kept.deliveries)
                )

    def is_stalled(self, lane: Lane, principal: Principal) -> bool:
        """Whether the lane cannot send: its sink is missing or paused, or its grants are unknown."""
        sink = self._node.sinks.get(lane.sink)
        return sink is None or sink.settings.paused or self._node.access.current(principal) is None

    def _make_room(self, principal: Principal, allowed: int, is_own: bool) -> Iterator[None]:
        """Remove the principal's oldest runs, parked messages and queued messages until it fits."""
        ledger, vitals = self._ledger, self._node.vitals
        setting = "principal_bytes" if is_own else "deliveries_bytes"
        if is_own:
            if wall_clock() - vitals.over_budget_at.get(principal, 0) > HOUR:
                log.warning(
                    "%r is past retention.principal_bytes, and its oldest deliveries expire", principal
                )
            vitals.over_budget_at[principal] = wall_clock()
        # The excess is measured once, so this ends even if the principal keeps storing more.
        excess = self._store.delivery_bytes_of(principal) - allowed
        while excess > 0:
            firsts = [
                (section.page(lane, 1)[0][1].outgoing.written_at, at, lane)
                for at, section in enumerate(ledger.messages)
                for lane in section.lanes_of(principal)
                if self._may_drop(section, lane)
            ]
            oldest = min(firsts, default=None)
            freed = self._deliveries.expire_early(
                principal, excess, is_own, oldest[0] + 1 if oldest else None
            )
            if oldest and not freed:
                freed = self._drop_first(ledger.messages[oldest[1]], oldest[2], principal, excess, firsts)
            if not freed:
                return
            excess -= freed
            vitals.expired_early_bytes[setting] += freed
            yield

    def _drop_first(
        self,
        section: Messages[Any],
        lane: Lane,
        principal: Principal,
        excess: int,
        firsts: list[tuple[int, int, Lane]],
    ) -> int:
        """Drop a lane's first message, and any more that are older than all else. Returns their bytes."""
        rivals = [*(time for time, _, _ in sorted(firsts)[1:2]), self._deliveries.oldest_time(principal)]
        until = min((time for time in rivals if time is not None), default=None)
        held, freed = section.bytes_of[principal], 0
        for name, message in section.page(lane, len(firsts) + 20):
            if freed >= excess or (freed and until is not None and message.outgoing.written_at > until):
                break
            self._drop(section, lane, name, message)
            freed = held - section.bytes_of[principal]
        return freed

    def _drop_older(self, section: Messages[Any], lanes: list[Lane], time: int) -> Iterator[None]:
        for lane in lanes:
            dropped = 0
            while self._may_drop(section, lane) and (first := section.page(lane, 1)):
                name, message = first[0]
                if (message.parked_at if isinstance(message, Parked) else message.queued_at) >= time:
                    break
                self._drop(section, lane, name, message)
                dropped += 1
                yield
            if dropped:
                state = "parked" if section is self._ledger.parked else "queued"
                log.error(
                    "retention has removed %d deliveries that were %s for sink %r", dropped, state, lane.sink
                )
            yield

    def _may_drop(self, section: Messages[Any], lane: Lane) -> bool:
        return section is self._ledger.parked or lane not in self._store.busy

    def _drop(self, section: Messages[Any], lane: Lane, name: bytes, message: Parked | Queued) -> None:
        section.put(lane, name, None)
        note_fate(self._ledger, lane.sink, [message.outgoing], Fate("expired", wall_clock()))
        self._node.sink_counts[lane.sink].lost += 1
        if isinstance(message, Queued):
            # The ledger counts it as told, so the sink must get the alert's or ranking's present state.
            note_doubt(self._ledger, lane, b"", Parked(message.outgoing, wall_clock(), ""))
            if message.outgoing.kind == "ranking":
                self._ledger.requests.put(lane, b"skipped", message.outgoing.key)

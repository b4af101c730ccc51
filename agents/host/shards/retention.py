"""Drop the entries and deliveries that are too old, or that there is no room for."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.shards.expiry import Expiry
from tailwatch.agents.host.shards.leftovers import Leftovers
from tailwatch.agents.host.shards.runner import ShardRunner, ShardStoppedError
from tailwatch.runtime.clock import wall_clock

_LONGEST_PERIOD = 10
_LONGEST_GRACE = 600
_LOG_BUDGET_SECONDS, _LEAST_GRACE_ENTRIES = 0.2, 10_000
_BUDGET_SECONDS, _LEFTOVER_SECONDS, _GRANTS_SECONDS = 0.5, 60, 3600


class Retention:
    """Trims the replica, and runs each shard's expiry and cleanup periodically.

    Entries go in two steps. First `earliest` moves past them, so that no new reader starts there. They are
    removed after a grace period, so that a replay or a page that began just in time can finish. The grace is
    cut short once the log is a tenth over `log_bytes`, so that a backlog cannot fill the disk.
    """

    def __init__(self, node: Node, shards: Mapping[int, ShardRunner]) -> None:
        self._node, self._shards = node, shards
        self._earliest: deque[tuple[float, int]] = deque()
        self._overdue = 0
        """The log is so far over its size that the entries up to here get no grace."""

    async def run(self, first_after: float = 0) -> None:
        """`first_after` delays expiry, so that the shards can first catch up with the stored events."""
        node, kept = self._node, self._node.settings.retention
        shortest = max(min(kept.log, kept.deliveries, kept.parked) / 10_000, 0.1)
        chores: list[tuple[float, Callable[[ShardRunner], Awaitable[None]]]] = [
            (min(_LONGEST_PERIOD, shortest), lambda runner: Expiry(node, runner).remove_old()),
            (min(_LEFTOVER_SECONDS, 5 * shortest), lambda runner: Leftovers(node, runner).remove()),
            (_GRANTS_SECONDS, lambda runner: Leftovers(node, runner).remove_grants()),
        ]
        async with asyncio.TaskGroup() as group:
            group.create_task(
                self._repeat(_BUDGET_SECONDS, lambda runner: Expiry(node, runner).enforce_budgets())
            )
            await asyncio.sleep(first_after if node.replica.head.events else 0)
            for period, chore in chores:
                group.create_task(self._repeat(period, chore))
            await self._trim_replica()

    async def _repeat(self, period: float, chore: Callable[[ShardRunner], Awaitable[None]]) -> None:
        while True:
            for runner in list(self._shards.values()):
                with suppress(ShardStoppedError):
                    if not runner.stopped:
                        await chore(runner)
            await asyncio.sleep(period)

    async def _trim_replica(self) -> None:
        while True:
            if purge := self._node.replica.take_purge():
                await asyncio.to_thread(purge)
            for compact in self._node.replica.take_compactions():
                await asyncio.to_thread(compact)
            kept = self._node.settings.retention
            period = min(_LOG_BUDGET_SECONDS if kept.log_bytes else _LONGEST_PERIOD, kept.log / 10_000)
            await asyncio.sleep(0 if self.enforce(time.monotonic()) else max(period, 0.1))

    def enforce(self, now: float) -> bool:
        """Trim the replica a little, by the log's clock. Returns whether anything was removed."""
        node = self._node
        replica, kept, runners = node.replica, node.settings.retention, self._shards.values()
        if kept.log_bytes:
            self._expire_by_size(kept.log_bytes)
        replica.expire(replica.head.clock - kept.log)
        if not self._earliest or self._earliest[-1][1] != replica.earliest:
            self._earliest.append((now, replica.earliest))
        removable_at = now - min(_LONGEST_GRACE, kept.log / 10_000, 30 if kept.log_bytes else _LONGEST_GRACE)
        while len(self._earliest) > 1 and self._earliest[1][0] <= removable_at:
            self._earliest.popleft()
        since, position = self._earliest[0]
        has_trimmed_letters = replica.trim_letters(wall_clock() - kept.dead_letters)
        removable = max(position if since <= removable_at else 0, self._overdue)
        needed = min([removable, *(runner.shard.position for runner in runners)])
        return replica.trim(needed) or has_trimmed_letters

    def _expire_by_size(self, most_bytes: int) -> None:
        replica, before = self._node.replica, self._node.replica.earliest
        replica.expire(0, most_bytes)
        if replica.earliest > before:
            retained = replica.head.global_seq - replica.earliest
            self._overdue = replica.earliest - max(retained // 10, _LEAST_GRACE_ENTRIES)

"""What one process holds: its replica of the log, and the shards that it runs."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING

from agents.config.settings import Settings
from agents.host.signals import Signal
from agents.sinks.base import Sink
from tables.database import Durability
from tables.replica import Append, Replica
from tables.shard_store import ShardStore

if TYPE_CHECKING:
    from agents.host.shard_runner import ShardRunner

_TRIM_SECONDS = 10
# After a long stop, shards get this long to be taken up and read their last entries before any are dropped.
_FIRST_TRIM_SECONDS = 60


class Node:
    def __init__(self, settings: Settings, sinks: Mapping[str, Sink], durability: Durability) -> None:
        self.settings = settings
        self.sinks = sinks
        self.replica = Replica(settings.data_dir / "replica", durability)
        self.log_grew = Signal()
        self.shards: dict[int, ShardRunner] = {}
        self._durability = durability

    def append(self, append: Append, **marks: int) -> None:
        self.replica.append(append, **marks)
        self.log_grew.fire()

    def open_shard_store(self, number: int) -> ShardStore:
        return ShardStore(self.settings.data_dir / f"shard-{number}", self._durability)

    async def enforce_retention(self) -> None:
        await asyncio.sleep(_FIRST_TRIM_SECONDS)
        while True:
            await asyncio.sleep(0 if self.trim() else _TRIM_SECONDS)

    def trim(self) -> bool:
        """Age is judged by the log clock, so an event id is never dropped before it has expired."""
        head, retention = self.replica.head, self.settings.retention
        needed = min((runner.shard.position for runner in self.shards.values()), default=head.seq)
        trimmed = [runner.store.trim(head.clock - retention.deliveries) for runner in self.shards.values()]
        return self.replica.trim(head.clock - retention.log, needed) or any(trimmed)

    async def close(self) -> None:
        for sink in self.sinks.values():
            await sink.close()
        self.replica.close()

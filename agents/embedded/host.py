"""The embedded host: the sequencer and every shard in one process, with local RocksDB as the only store."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing

from agents.clock import wall_clock
from agents.config.settings import Settings
from agents.host.node import Node
from agents.host.shard_runner import ShardRunner
from agents.sinks.base import Sink
from pipeline.decoding.records import Record
from pipeline.entries import Definition
from pipeline.sequencer import Counts, Draft, Reject
from tables.database import Durability
from tables.formats import StorageError
from tables.replica import Append

# How far the sequencer may run ahead of the shards, so that what they read is still in memory.
_LEAD_ENTRIES = 4000


class EmbeddedHost:
    def __init__(
        self, settings: Settings, sinks: Mapping[str, Sink], durability: Durability = "machine"
    ) -> None:
        self.node = Node(settings, sinks, durability)
        self._sequencer = settings.for_sequencer()
        self._running = False

    @asynccontextmanager
    async def running(self, configured: Sequence[Definition]) -> AsyncIterator[None]:
        try:
            self._configure(configured)
            self._running = True
            async with asyncio.TaskGroup() as group:
                shards = [group.create_task(self._run_shard(n)) for n in range(self.node.settings.shards)]
                retention = group.create_task(self.node.enforce_retention())
                await asyncio.sleep(0)
                try:
                    yield
                finally:
                    retention.cancel()
                    self._running = False
                    self.node.log_grew.fire()
                    await asyncio.wait(shards)
        finally:
            await self.node.close()

    async def ingest(self, records: Sequence[Record], counts: Counts | None = None) -> list[Reject]:
        """Returns the rejects once the events are durable."""
        rejects = []
        while records:
            draft = self._draft(counts)
            records = records[draft.add(records) :]
            self._commit(draft)
            rejects += draft.rejects
            await self.settle(_LEAD_ENTRIES)
        return rejects

    def tick(self, time: int) -> None:
        draft = self._draft()
        draft.tick(time)
        self._commit(draft)

    async def settle(self, lead: int = 0) -> None:
        """Wait until the shards are within `lead` entries of the log's end, or else idle."""
        await asyncio.sleep(0)
        for runner in list(self.node.shards.values()):
            while self._running and runner.shard.has_work and runner.shard.unread >= lead:
                await asyncio.sleep(0)

    def _configure(self, configured: Sequence[Definition]) -> None:
        replica, shards = self.node.replica, self.node.settings.shards
        if replica.mark("shards") not in (None, shards):
            made = f"{self.node.settings.data_dir} was made with shards = {replica.mark('shards')}"
            raise StorageError(f"{made}, which cannot change")
        draft = self._draft()
        draft.configure(configured, replica.definitions, os.urandom(16))
        self.node.append(Append.of(draft.batch()), shards=shards)

    def _draft(self, counts: Counts | None = None) -> Draft:
        return Draft(self.node.replica, self._sequencer, wall_clock(), counts)

    def _commit(self, draft: Draft) -> None:
        self.node.append(Append.of(draft.batch()))

    async def _run_shard(self, number: int) -> None:
        with closing(self.node.open_shard_store(number)) as store:
            runner = ShardRunner(self.node, number, store)
            async with runner.running():
                async for _ in runner.turns(lambda: self._running):
                    await runner.take_turn()

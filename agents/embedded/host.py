"""The embedded host: the sequencer and every shard in one process, with local RocksDB as the only store.

It runs the same sequencer, shard runners and sinks as a worker, but the replica is the log itself:

1. Records from files or requests go to `ingest`, commands to `submit`, and a tick comes each second.
2. Each is drafted into a batch, which is written to the replica and synced before it is acknowledged.
3. Each shard reads the replica in a task of its own, and commits to its own database. `ingest` waits for
   shards that fall too far behind.

There are no duties and no fencing, since RocksDB's lock keeps a second process out. After a crash each shard
continues from its last checkpoint. Nothing can rebuild a lost `data_dir`, so see `backup.py`.
"""

import asyncio
from collections.abc import AsyncIterator, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

from tailwatch.agents.audit.file import FileAudit
from tailwatch.agents.embedded.checkpoints import lending_checkpoints
from tailwatch.agents.embedded.resharding import reshard
from tailwatch.agents.host.base import Host
from tailwatch.agents.host.disk import watch_disk
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.reloading import follow_files
from tailwatch.agents.host.restored import announce
from tailwatch.agents.host.sequencing.reference_files import ReferenceFiles
from tailwatch.agents.host.sequencing.registrar import Registrar
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.agents.host.shards.retention import Retention
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.host.timekeeping import report_skew
from tailwatch.agents.host.vitals import SEQUENCER
from tailwatch.agents.sinks.base import Sink
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import Record
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing import stamping
from tailwatch.pipeline.sequencing.commands import Command
from tailwatch.pipeline.sequencing.resubmission import Resubmission
from tailwatch.pipeline.sequencing.sequencer import Counts, Draft, Reject
from tailwatch.tables.log.batches import Append
from tailwatch.tables.storage.database import Durability
from tailwatch.tables.storage.faults import DamagedError, DiskFullError

# How far the sequencer may run ahead of the shards, so that what they read is still in memory.
_LEAD_ENTRIES = 4000
_TICK_SECONDS = 1


class LocalWriter(LogWriter):
    """Commits a batch, with its dead letters, by writing it to the replica."""

    async def commit(self, draft: Draft) -> None:
        letters = self.node.replica.letters.additions(draft.rejects, draft.wall)
        append = Append.drafted(draft)._replace(letters=letters)
        try:
            self.node.append(append, shards=self.node.settings.shards)
        except DiskFullError:  # this answers the caller, and `watch_disk` stops the host
            raise TailwatchError("unavailable", "the disk is full") from None


class EmbeddedHost(Host):
    """The host of `tailwatch serve` and `tailwatch demo`."""

    kind = "serve"

    def __init__(
        self, settings: Settings, sinks: Mapping[str, Sink], durability: Durability = "machine"
    ) -> None:
        audit = FileAudit(settings.data_dir / "audit", settings.retention.audit)
        super().__init__(Node(settings, sinks, durability), audit)
        self._writer = LocalWriter(self.node)
        self._registrar = Registrar(self._writer)
        self._running = self._live = False
        self._ticks = 0

    @asynccontextmanager
    async def running(
        self, configured: Sequence[Definition], config: Path | None = None
    ) -> AsyncIterator[None]:
        """Run the shards and the background tasks. Edits to the file `config` are applied meanwhile."""
        node = self.node
        try:
            await reshard(node)
            node.configured = configured
            async with self._writer.drafting() as draft:  # new subscriptions must know of a stall
                stamping.note_silence(draft, [stamping.POSTED], draft.wall)
            await self._registrar.reconcile()
            references = ReferenceFiles(self._writer)
            await references.load()
            self._running = True
            async with lending_checkpoints(self), asyncio.TaskGroup() as group:
                shards = [group.create_task(self._run_shard(n)) for n in range(node.settings.shards)]
                chores = (
                    node.access.run(),
                    self._registrar.run(),
                    references.follow(),
                    follow_files(self, config),
                    Retention(node, self.shards).run(),
                    watch_disk(node.settings.data_dir),
                    report_skew("if it is right, restart"),
                )
                tasks = [group.create_task(chore) for chore in chores]
                await asyncio.sleep(0)
                try:
                    yield
                finally:
                    self._running = False
                    node.log_grew.fire()
                    await asyncio.wait(shards)
                    for task in tasks:
                        task.cancel()
        finally:
            await self.audit.close()
            await node.close()

    async def ingest(
        self, records: Sequence[Record], counts: Counts | None = None, live: bool = False
    ) -> list[Reject]:
        """Append records durably, and return the rejects. Only `live` ones can make the source busy."""
        rejects, registries = [], self.node.registries
        if await registries.ready(records) < len(records):
            raise TailwatchError("unavailable", "; ".join(registries.faults))
        while records or self.node.replica.head.truncation:
            async with self._writer.drafting(counts) as draft:
                records = records[stamping.add_posted(draft, records, live) :]
            rejects += draft.rejects
            await self.settle(_LEAD_ENTRIES)
        return rejects

    async def tick(self, time: int | None = None) -> None:
        async with self._writer.drafting() as draft:
            stamping.tick(draft, draft.wall if time is None else time)
        self._ticks += 1

    def open(self) -> None:
        """Begin to answer requests."""
        self._live = True

    async def go_live(self) -> None:
        """Begin to answer requests, and tick each second until cancelled. Call it after the backlog."""
        self.open()
        while True:
            await self.tick()
            await asyncio.sleep(_TICK_SECONDS)

    async def settle(self, lead: int = 0) -> None:
        """Wait until the shards are within `lead` entries of the log's end, or else idle."""
        await asyncio.sleep(0)
        for runner in list(self.shards.values()):
            while self._running and runner.shard.has_work and runner.shard.unread >= lead:
                await asyncio.sleep(0)

    async def drain(self) -> None:
        """Wait until the shards are idle, and the sinks have had a moment to take what there is."""
        await self.settle()
        for runner in list(self.shards.values()):
            await runner.drain()

    def unready(self) -> str | None:
        return (
            None if self._running and self._live else "reading the files" if self._running else "not running"
        )

    def progress(self) -> Mapping[str, Hashable]:
        """A tick counts even if it wrote nothing because the clock waits."""
        return {} if self.unready() else {SEQUENCER: (self.node.replica.head.batch, self._ticks)}

    async def catch_up(self) -> None:
        """There is nothing to wait for, since the replica is the log."""

    async def submit(self, commands: Sequence[Command | Resubmission]) -> None:
        await self._registrar.decide(commands)

    async def _run_shard(self, number: int) -> None:
        with closing(self.node.open_shard_store(number)) as store:
            runner = await ShardRunner.supervised(self.node, number, store)
            if runner.shard.unread < 0:
                raise DamagedError(
                    self.node.replica.database.path, f"it ends before what shard {number} has read"
                )
            if restores := self.node.replica.restores:
                announce(restores[-1], runner.shard, store)
            async with runner.running(self.shards):
                async for _ in runner.turns(lambda: self._running):
                    await runner.take_turn()

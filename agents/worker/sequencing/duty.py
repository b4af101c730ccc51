"""The sequencer's duty: turn source records and commands into batches of the log.

When a worker gets this duty, it takes these steps:

1. Pause the follower, fence off the last sequencer, and catch the replica up with the log. The head of the
   log holds the offsets that have been read.
2. Start the registrar, which keeps the subscriptions in step, the reference files, and the reader of the
   commands topic.
3. Wait until the source topics exist, and work out where to resume each partition (`resuming.py`).
4. Take records from the readers or from Kafka (`reading/feed.py`), merge them by time (`sources.py`), and
   have the core draft a batch of them. Commit each batch with its offsets in one transaction
   (`log_writer.py`), and repeat.

If a source's partitions, leaders or topic id change, `serve` returns and the duty starts again at step 1, so
that the stored offsets are checked again.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec.structs import replace

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.sequencing.reference_files import ReferenceFiles
from tailwatch.agents.host.sequencing.registrar import Registrar
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.agents.host.vitals import OUTBOX_ADVICE, SEQUENCER
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import QUICKEST, TRANSIENT_ERRORS, consumer
from tailwatch.agents.kafka.epochs import Epoch, epochs
from tailwatch.agents.worker.duty import Duty, Stream
from tailwatch.agents.worker.follower import Follower
from tailwatch.agents.worker.reading.feed import Feed, SpreadFeed
from tailwatch.agents.worker.reading.fetches import partition_bytes
from tailwatch.agents.worker.reading.plan import ReadingPlan
from tailwatch.agents.worker.sequencing.busy_sources import BusyReader
from tailwatch.agents.worker.sequencing.commands import CommandReader
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.agents.worker.sequencing.paced_sources import PacedReader
from tailwatch.agents.worker.sequencing.resuming import Resumption
from tailwatch.agents.worker.sequencing.sources import SourceReader
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.sequencing.sequencer import Draft
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.reminder import Reminder

_UPKEEP_SECONDS = 5
_RETRY_SECONDS = 0.2
_USUAL_FAILURES = 2
"""The upkeep may fail this often in a row: the broker closes its two connections when a token expires."""
log = logging.getLogger(__name__)


class SequencerDuty(Duty):
    """The sequencer, on the worker that owns it."""

    def __init__(
        self, node: Node, kafka: Kafka, topics: Topics, follower: Follower, plan: ReadingPlan
    ) -> None:
        super().__init__(SEQUENCER)
        self._node, self._kafka, self._topics, self._follower = node, kafka, topics, follower
        self._plan = plan
        self.feed: SpreadFeed | None = None
        """It is set while the sources are being read."""
        self._reader: SourceReader | None = None
        self._absent: list[str] = []
        """The declared sources' topics that do not exist yet. The others are read meanwhile."""

    @property
    def is_working(self) -> bool:
        return self._reader is not None

    def source_lag(self) -> dict[str, int]:
        return self._reader.lag() if self._reader else {}

    async def serve(self, stream: Stream) -> None:
        kafka, topics = self._kafka, self._topics
        async with (
            self._follower.writing,
            fence(kafka, self.name, {topics.resources: QUICKEST}) as transactions,
        ):
            await self._follower.catch_up()
            writer = KafkaLogWriter(self._node, topics, transactions)
            registrar = Registrar(writer)
            await registrar.reconcile()
            references = ReferenceFiles(writer)
            await references.load()
            commands = CommandReader(kafka, topics.commands, self._node.replica, registrar)
            async with asyncio.TaskGroup() as group, Admin(kafka) as admin:
                chores = [
                    group.create_task(chore)
                    for chore in (registrar.run(), commands.run(), references.follow())
                ]
                if partitions := await self._wait_for_sources(admin):
                    size, lag_group = partition_bytes(len(partitions)), f"{kafka.prefix}.sources"
                    async with (
                        consumer(kafka, *partitions, group=lag_group, partition_bytes=size) as client,
                        consumer(kafka) as asker,
                    ):
                        upkeep = group.create_task(self._upkeep(admin, client, partitions))
                        known = await epochs(client, partitions)
                        if len(known) < len(partitions):
                            raise ConnectionError("a source topic is being created or deleted")
                        feed = SpreadFeed(self._node, self._plan, client, asker)
                        chores.append(group.create_task(feed.keep_connected()))
                        reader = await self._open(writer, client, feed, known)
                        fetches = stream(self._fetches(reader, upkeep, client, known))
                        await self._follow(writer, feed, reader, fetches)
                        chores.append(upkeep)
                async with writer.drafting():  # so that no task is cancelled in the middle of a commit
                    for chore in chores:
                        chore.cancel()

    async def _open(
        self, writer: LogWriter, client: AIOKafkaConsumer, feed: Feed, known: Mapping[TopicPartition, Epoch]
    ) -> SourceReader:
        kafka, replica, settings = self._kafka, self._node.replica, self._node.sequencing
        resumption = Resumption(client, replica.head, lambda: Draft(replica, settings, wall_clock()))
        await resumption.work_out(known, expendable=[kafka.heartbeat_topic] if kafka.heartbeat_topic else [])
        reader = (PacedReader if kafka.heartbeat_topic else BusyReader)(feed, kafka, replica.head.clock)
        reader.registries = self._node.registries
        await reader.open(sorted(known), resumption.offsets)
        async with writer.drafting() as draft:
            draft.rejects += resumption.gaps
            draft.topics |= resumption.marks
            for topic, offsets in resumption.offsets.items():
                for partition, offset in offsets.items():
                    draft.read_up_to(topic, partition, offset)
        self._node.vitals.source_gaps += len(resumption.gaps)
        log.info("sequencing %s from entry %d", ", ".join(resumption.offsets), replica.head.global_seq + 1)
        return reader

    async def _follow(
        self, writer: LogWriter, feed: SpreadFeed, reader: SourceReader, fetches: AsyncIterable[bool]
    ) -> None:
        self.feed, self._reader, self.obstacle, vitals = feed, reader, None, self._node.vitals
        for topic in self._absent:
            vitals.source_faults[topic] = f"the source topic {topic} is missing, or not permitted"
            log.warning("%s", vitals.source_faults[topic])
        try:
            async for _ in fetches:
                self.steps += 1  # also in a stall, when nothing is written
                async with writer.drafting() as draft:
                    reader.fill(draft)
                    _note_offsets(draft, reader)
                vitals.connector = reader.connector() if isinstance(reader, PacedReader) else None
                if not draft.is_full:  # in a backlog, the rate matters more than the delay
                    await self._node.right_of_way.give()
        finally:
            self.feed = self._reader = vitals.connector = None
            for topic in self._absent:
                vitals.source_faults.pop(topic, None)

    async def _fetches(
        self,
        reader: SourceReader,
        upkeep: asyncio.Task[None],
        client: AIOKafkaConsumer,
        known: Mapping[TopicPartition, Epoch],
    ) -> AsyncIterator[bool]:
        """Yield when the reader has something, once the brokers confirm that no partition was replaced."""
        while self.is_ours() and not upkeep.done():
            if await reader.read():
                if not await self._are_unchanged(client, known):
                    return
                yield True

    async def _are_unchanged(self, client: AIOKafkaConsumer, known: Mapping[TopicPartition, Epoch]) -> bool:
        reminder, has_failed = Reminder(log), False
        while self.is_ours():
            try:
                if await epochs(client, known) == known:
                    return True
                log.info("a source topic has a new leader or a new id, so its offsets are checked again")
                break
            except TRANSIENT_ERRORS as error:
                self.steps += 1
                if has_failed:  # once is usual: a broker closes a connection when its token expires
                    reminder.warn(f"cannot look at the source topics, and will try again: {error!r}")
                    await asyncio.sleep(_RETRY_SECONDS)
                has_failed = True
        return False

    async def _wait_for_sources(self, admin: Admin) -> list[TopicPartition]:
        """Wait until the required topics exist. It writes no ticks, which would make a backlog late."""
        reminder, kafka = Reminder(log), self._kafka
        while self.is_ours():
            partitions = await self._partitions(admin)
            absent = set(kafka.sources) - {partition.topic for partition in partitions}
            missing = absent & set(kafka.required_topics)
            if not missing and absent == set(kafka.sources):
                missing = set(kafka.declared_topics)
            if not missing:
                self._absent = sorted(absent & kafka.declared_topics.keys())
                return partitions
            names = ", ".join(sorted(missing))
            self.obstacle = f"waiting for the source topic {names}, which is missing, or not permitted"
            if missing.intersection(self._kafka.source_topics):
                # The connector creates its topic with the first event.
                self.obstacle += f". {OUTBOX_ADVICE}"
            self.steps += 1
            reminder.warn(self.obstacle)
            await asyncio.sleep(0.5)
        return []

    async def _partitions(self, admin: Admin) -> list[TopicPartition]:
        """List the partitions to read, and have the group deal out any that are new."""
        counts = await admin.partition_counts_of(self._kafka.topics_read)
        self._plan.note(counts)
        return [
            TopicPartition(topic, n) for topic in self._kafka.topics_read for n in range(counts.get(topic, 0))
        ]

    async def _upkeep(self, admin: Admin, client: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        """Commit the group's offsets, only so that tools show lag. Returns when the partitions change."""
        failures = 0
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                if await self._partitions(admin) != partitions:
                    log.info("the source topics' partitions have changed")
                    return
                stored = self._node.replica.head.offsets
                await client.commit(
                    {each: stored.get(each.topic, {}).get(each.partition, 0) for each in partitions}
                )
                failures = 0
            except TRANSIENT_ERRORS as error:
                failures += 1
                if failures > _USUAL_FAILURES:
                    log.warning("cannot look at the source topics or report lag: %r", error)


def _note_offsets(draft: Draft, reader: SourceReader) -> None:
    for partition, offset in reader.offsets.items():
        draft.read_up_to(partition.topic, partition.partition, offset)
    for partition, last in reader.last_read.items():
        marks = draft.topics[partition.topic]
        if marks.last_read.get(partition.partition) != last:
            draft.topics[partition.topic] = replace(
                marks, last_read=marks.last_read | {partition.partition: last}
            )

"""The sequencer's duty: from the source topics, and the other workers' commands, to the log."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator

from aiokafka import AIOKafkaConsumer, TopicPartition

from agents.config.kafka import Kafka
from agents.host.node import Node
from agents.host.registrar import Registrar
from agents.host.reminder import Reminder
from agents.host.writer import LogWriter
from agents.kafka.admin import Admin
from agents.kafka.clients import PASSING_FAULTS, QUICKEST, consumer
from agents.monitoring.vitals import SEQUENCER
from agents.worker.commands import CommandReader
from agents.worker.duty import Duty, Stream
from agents.worker.follower import Follower
from agents.worker.log_writer import KafkaLogWriter
from agents.worker.paced_sources import PacedReader
from agents.worker.sources import SourceReader
from agents.worker.topics import Topics
from agents.worker.transactions import fence
from pipeline.sequencer import Draft

_UPKEEP_SECONDS = 5
log = logging.getLogger(__name__)


class _Fetch:
    """The reader has something for the log."""


class SequencerDuty(Duty):
    def __init__(self, node: Node, kafka: Kafka, topics: Topics, follower: Follower) -> None:
        super().__init__(SEQUENCER)
        self._node, self._kafka, self._topics, self._follower = node, kafka, topics, follower
        self._reader: SourceReader | None = None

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
            commands = CommandReader(kafka, topics.commands, writer, registrar)
            async with asyncio.TaskGroup() as group, Admin(kafka) as admin:
                chores = [group.create_task(registrar.run()), group.create_task(commands.run())]
                if partitions := await self._wait_for_sources(admin):
                    async with consumer(kafka, *partitions, group=f"{kafka.prefix}.sources") as client:
                        upkeep = group.create_task(self._upkeep(admin, client, partitions))
                        reader = await self._open(writer, client, partitions)
                        await self._follow(writer, reader, stream(self._fetches(reader, upkeep)))
                        chores.append(upkeep)
                async with writer.drafting():  # so that none is stopped in the middle of a commit
                    for chore in chores:
                        chore.cancel()

    async def _open(
        self, writer: LogWriter, client: AIOKafkaConsumer, partitions: list[TopicPartition]
    ) -> SourceReader:
        kafka, replica = self._kafka, self._node.replica
        reader = (
            PacedReader(client, kafka, replica.head.clock) if kafka.heartbeat_topic else SourceReader(client)
        )
        gaps = await reader.open(partitions, replica.head.offsets)
        async with writer.drafting() as draft:
            draft.rejects += gaps
            _note_offsets(draft, reader)
        self._node.vitals.source_gaps += len(gaps)
        log.info("sequencing %s from entry %d", ", ".join(self._kafka.sources), replica.head.seq + 1)
        return reader

    async def _follow(self, writer: LogWriter, reader: SourceReader, fetches: AsyncIterable[_Fetch]) -> None:
        self._reader, self.obstacle, vitals = reader, None, self._node.vitals
        try:
            async for _ in fetches:
                self.steps += 1  # also in a stall, when nothing is written
                async with writer.drafting() as draft:
                    reader.fill(draft)
                    _note_offsets(draft, reader)
                vitals.connector = reader.connector() if isinstance(reader, PacedReader) else None
        finally:
            self._reader = vitals.connector = None

    async def _fetches(self, reader: SourceReader, upkeep: asyncio.Task[None]) -> AsyncIterator[_Fetch]:
        while self.is_ours() and not upkeep.done():
            if await reader.read():
                yield _Fetch()

    async def _wait_for_sources(self, admin: Admin) -> list[TopicPartition]:
        """No tick is written meanwhile, or the clock would make all of a backlog late."""
        reminder = Reminder(log)
        while self.is_ours():
            partitions = await self._partitions(admin)
            missing = set(self._kafka.sources) - {partition.topic for partition in partitions}
            if not missing:
                return partitions
            names = ", ".join(sorted(missing))
            self.obstacle = f"waiting for the source topic {names}, which is missing, or not permitted"
            self.steps += 1
            reminder.warn(self.obstacle)
            await asyncio.sleep(0.5)
        return []

    async def _partitions(self, admin: Admin) -> list[TopicPartition]:
        counts = await admin.partition_counts()
        return [
            TopicPartition(topic, n) for topic in self._kafka.topics_read for n in range(counts.get(topic, 0))
        ]

    async def _upkeep(self, admin: Admin, client: AIOKafkaConsumer, partitions: list[TopicPartition]) -> None:
        """Ends when the source's partitions change. The group's offsets only show lag: nothing reads them."""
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
            except PASSING_FAULTS as error:
                log.warning("cannot look at the source topics or report lag: %r", error)


def _note_offsets(draft: Draft, reader: SourceReader) -> None:
    for partition, offset in reader.offsets.items():
        draft.read_up_to(partition.topic, partition.partition, offset)

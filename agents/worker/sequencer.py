"""The sequencer's duty: from the source topics to the log."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from agents.clock import wall_clock
from agents.config.kafka import Kafka
from agents.host.node import Node
from agents.kafka.admin import Admin
from agents.kafka.clients import PASSING_FAULTS, consumer
from agents.worker.dead_letters import dead_letter
from agents.worker.duty import Duty, Stream
from agents.worker.follower import Follower
from agents.worker.sources import SourceReader
from agents.worker.topics import Topics
from agents.worker.transactions import Transactions, fence
from pipeline.entries import Definition
from pipeline.sequencer import Draft
from tables.changelog import Changelog
from tables.frames import frames
from tables.replica import Append

_UPKEEP_SECONDS = 5
_REMINDER_SECONDS = 30
_REJECTS_LOGGED = 5
log = logging.getLogger(__name__)


class _Fetch(NamedTuple):
    records: list[ConsumerRecord]


class LogWriter:
    """Log first: a batch is committed in Kafka before the local tables, or any reader, know of it."""

    def __init__(self, node: Node, topics: Topics, transactions: Transactions) -> None:
        self._node, self._topics, self._transactions = node, topics, transactions
        self._settings = node.settings.for_sequencer()
        self._changelog = Changelog(topics.resources, node.replica.state_table)

    def draft(self) -> Draft:
        return Draft(self._node.replica, self._settings, wall_clock())

    async def commit(self, draft: Draft) -> None:
        topics, append = self._topics, Append.of(draft.batch())
        changes, notes = self._changelog.encode(append.state)
        ends = await self._transactions.commit(
            {
                (topics.log, 0): [(None, frame, ()) for frame in frames(append.packed)],
                (topics.resources, 0): [(key, value, ()) for key, value in changes],
                (topics.dead_letters, 0): [dead_letter(reject) for reject in draft.rejects],
            }
        )
        self._node.append(append._replace(state=[*append.state, *notes]), offset=ends[topics.log])
        for record, cause in draft.rejects[:_REJECTS_LOGGED]:
            log.warning("dead letter from %s:%s:%s: %s", record.topic, record.partition, record.offset, cause)
        if len(draft.rejects) > _REJECTS_LOGGED:
            log.warning(
                "and %d more dead letters, all in %s",
                len(draft.rejects) - _REJECTS_LOGGED,
                topics.dead_letters,
            )


class SequencerDuty(Duty):
    def __init__(
        self, node: Node, kafka: Kafka, topics: Topics, follower: Follower, configured: Sequence[Definition]
    ) -> None:
        super().__init__("sequencer")
        self._node, self._kafka, self._topics = node, kafka, topics
        self._follower, self._configured = follower, configured

    async def serve(self, stream: Stream) -> None:
        kafka, topics = self._kafka, self._topics
        async with (
            self._follower.writing,
            fence(kafka, self.name, (topics.log, topics.resources)) as transactions,
        ):
            await self._follower.catch_up()
            writer = LogWriter(self._node, topics, transactions)
            draft = writer.draft()
            draft.configure(self._configured, self._node.replica.definitions, os.urandom(16))
            await writer.commit(draft)
            async with Admin(kafka) as admin:
                if partitions := await self._wait_for_sources(admin):
                    async with consumer(kafka, *partitions, group=f"{kafka.prefix}.sources") as client:
                        await self._sequence(stream, writer, admin, client, partitions)

    async def _sequence(
        self,
        stream: Stream,
        writer: LogWriter,
        admin: Admin,
        client: AIOKafkaConsumer,
        partitions: list[TopicPartition],
    ) -> None:
        reader, draft = SourceReader(client), writer.draft()
        draft.rejects += await reader.open(partitions, self._node.replica.head.offsets)
        await self._commit(writer, draft, reader)
        log.info(
            "sequencing %s from entry %d", ", ".join(self._kafka.sources), self._node.replica.head.seq + 1
        )
        upkeep = asyncio.create_task(self._upkeep(admin, client, partitions))
        try:
            async for fetch in stream(self._fetches(reader, upkeep)):
                draft = writer.draft()
                reader.put_back(fetch.records[draft.add(fetch.records) :])
                if (tick := reader.take_tick()) is not None:
                    draft.tick(tick)
                await self._commit(writer, draft, reader)
        finally:
            upkeep.cancel()

    async def _fetches(self, reader: SourceReader, upkeep: asyncio.Task[None]) -> AsyncIterator[_Fetch]:
        while self.is_ours() and not upkeep.done():
            records = await reader.read()
            if records or reader.has_tick:
                yield _Fetch(records)

    async def _commit(self, writer: LogWriter, draft: Draft, reader: SourceReader) -> None:
        for partition, offset in reader.offsets.items():
            draft.read_up_to(partition.topic, partition.partition, offset)
        await writer.commit(draft)

    async def _wait_for_sources(self, admin: Admin) -> list[TopicPartition]:
        """No tick is written meanwhile, or the clock would make all of a backlog late."""
        said_at = float("-inf")
        while self.is_ours():
            partitions = await self._partitions(admin)
            missing = set(self._kafka.sources) - {partition.topic for partition in partitions}
            if not missing:
                return partitions
            if time.monotonic() - said_at >= _REMINDER_SECONDS:
                said_at = time.monotonic()
                log.warning(
                    "waiting for the source topic %s, which is not there yet", ", ".join(sorted(missing))
                )
            await asyncio.sleep(0.5)
        return []

    async def _partitions(self, admin: Admin) -> list[TopicPartition]:
        counts = await admin.partition_counts()
        return [
            TopicPartition(topic, n) for topic in self._kafka.sources for n in range(counts.get(topic, 0))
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
                await client.commit({each: stored[each.topic][each.partition] for each in partitions})
            except PASSING_FAULTS as error:
                log.warning("cannot look at the source topics or report lag: %r", error)

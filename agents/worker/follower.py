"""Keep this worker's replica up with the log topic.

The follower tails the log and appends each batch to the replica. While this worker is the sequencer it
pauses, since the sequencer appends what it commits. A replica that is new, or that the topic's retention has
passed, is first filled from the resources' changelog and the retained part of the log.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Iterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer, offsets, read_range
from tailwatch.agents.worker.topics import TOMBSTONE_LIFE, Topics
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.backoff import backoff
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.packing import Packed
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.formats import StorageError
from tailwatch.tables.storage.frames import Joiner

_ENTRIES_A_STEP = 2000
"""A fetch can hold ten times as many. Between two steps the shards read them, while they are still cached."""
log = logging.getLogger(__name__)


class Follower:
    """Reads the log topic into the replica."""

    def __init__(self, node: Node, kafka: Kafka, topics: Topics) -> None:
        self.writing = asyncio.Lock()
        """Held by whoever appends to the replica: the follower, or the sequencer while it runs here."""
        self._node, self._replica, self._kafka, self._topics = node, node.replica, kafka, topics
        self._partition = TopicPartition(topics.log, 0)
        self.is_filled = False
        self.steps = 0
        """A sign of life, which rises with each read and each failure."""
        self._read_to = 0
        """Like the replica's offset, but it also counts the markers that end transactions."""
        self._probe: AIOKafkaConsumer | None = None
        self._changelog: Changelog | None = None
        """The encoder of the resources' changelog, as of this follower's last append."""

    @property
    def read_to(self) -> int:
        # A committed batch is followed by one marker that ends its transaction.
        return max(self._read_to, (self._replica.mark("offset") or -1) + 1)

    async def run(self) -> None:
        pauses = backoff(0.5, 10)
        while True:
            try:
                async with (
                    consumer(self._kafka, self._partition) as client,
                    consumer(self._kafka, committed=False) as self._probe,
                ):
                    await self._tail(client)
            except TRANSIENT_ERRORS as error:
                self._probe = None
                self.steps += 1
                log.warning("cannot read the log, and will try again: %r", error)
                await asyncio.sleep(next(pauses))

    async def catch_up(self) -> None:
        """Read all that is in the log now. The caller holds `writing`."""
        async with consumer(self._kafka, self._partition) as client:
            await self._catch_up(client)

    async def wait_for_end(self) -> None:
        """Wait until the replica has all that is in the log now.

        An open transaction counts too, since its writer may already have been told that it is committed.
        """
        while self._probe is None:
            await asyncio.sleep(0.05)
        end = (await self._probe.end_offsets([self._partition]))[self._partition]
        while self.read_to < end:
            await self._node.log_grew.wait(0.02)

    async def _tail(self, client: AIOKafkaConsumer) -> None:
        reached, joiner = -1, Joiner(self._topics.log)
        while True:
            async with self.writing:
                if reached != self._replica.mark("offset"):  # at first, or after a spell as the sequencer
                    await self._catch_up(client)
                    client.seek(self._partition, self._replica.mark("offset"))
                await self._append(
                    self._batches(joiner, (await client.getmany(timeout_ms=100)).get(self._partition, ()))
                )
                reached = self._replica.mark("offset") or 0
                self._read_to = await client.position(self._partition)
            await asyncio.sleep(0)

    async def _catch_up(self, client: AIOKafkaConsumer) -> None:
        self._changelog = None  # a sequencer may have written since
        offset, available = self._replica.mark("offset"), await offsets(client, self._partition)
        if offset is not None and offset > available.stop:
            # Our own last transaction may be committed, while its marker has yet to reach the partition.
            await asyncio.sleep(2)
            available = await offsets(client, self._partition)
            if offset > available.stop:
                raise self._other_log()
        if offset is None or offset < available.start:
            if offset is not None:
                log.warning(
                    "retention of %s has passed this worker's replica, which is filled again",
                    self._topics.log,
                )
            await self._fill(client)
            return await self._catch_up(client)
        joiner = Joiner(self._topics.log)
        async for records in self._read(client, self._partition, range(offset, available.stop)):
            await self._append(self._batches(joiner, records))
        self.is_filled, self._read_to = True, available.stop

    async def _append(self, batches: Iterable[tuple[bytes, int]]) -> None:
        entries = 0
        for packed, offset in batches:
            if entries >= _ENTRIES_A_STEP:
                await self._node.right_of_way.give()
                entries = 0
            append = Append.unpacked(packed)
            batch, head = append.batch, self._replica.head
            if head.log not in (0, batch.head.log):
                raise self._other_log()
            if batch.head.batch != head.batch + 1:
                raise StorageError(
                    f"{self._topics.log} has batch {batch.head.batch} where {head.batch + 1} should be"
                )
            await self._read_insights(batch.head.insights, wall_clock() - batch.written_at)
            # The notes tell this worker which items are split, should it come to write the changelog.
            self._changelog = self._changelog or Changelog(self._topics.resources, self._replica.state_table)
            notes = self._changelog.notes_for(append.state)
            self._node.append(append._replace(state=[*append.state, *notes]), offset=offset)
            entries += len(batch.entries)

    async def _read_insights(self, through: int, age: int = 0) -> None:
        """Read the insights topic as far as a batch needs. The batch was committed `age` ms ago."""
        replica, partition = self._replica, TopicPartition(self._topics.insights, 0)
        if replica.insights.through >= through:
            return
        async with consumer(self._kafka, partition) as client:
            if replica.insights.through and age > TOMBSTONE_LIFE // 2:
                await self._drop_missed_deletions(client, partition)
            changelog = Changelog(partition.topic, replica.insights.table)
            while replica.insights.through < through:
                available = await offsets(client, partition)
                unread = range(max(replica.mark("insights") or 0, available.start), available.stop)
                async for records in self._read(client, partition, unread):
                    writes = changelog.decode((record.key, record.value) for record in records)
                    marks = {"insights": records[-1].offset + 1} if changelog.is_between_items else {}
                    replica.write_insights(writes, **marks)
                if replica.insights.through < through:
                    await asyncio.sleep(0.02)

    async def _drop_missed_deletions(self, client: AIOKafkaConsumer, partition: TopicPartition) -> None:
        """Delete the revisions that the topic lacks, since compaction may have removed their tombstones."""
        insights = self._replica.insights
        changelog, missing = Changelog(partition.topic, insights.table), set(insights.revision_keys())
        async for records in self._read(client, partition, await offsets(client, partition)):
            writes = changelog.decode((record.key, record.value) for record in records)
            missing.difference_update(key for key, _ in writes)
        self._replica.write_insights([(key, None) for key in missing])

    async def _fill(self, client: AIOKafkaConsumer) -> None:
        """Refill the replica from the resources' changelog, and then with the entries up to its head."""
        replica, partition = self._replica, TopicPartition(self._topics.resources, 0)
        self.is_filled = False
        replica.clear()
        changelog = Changelog(self._topics.resources, replica.state_table)
        async with consumer(self._kafka, partition) as changes:
            async for records in self._read(changes, partition, await offsets(changes, partition)):
                replica.restore(changelog.decode((record.key, record.value) for record in records))
        for _ in replica.list_resources():
            self.steps += 1
            await asyncio.sleep(0)
        restored = replica.stored_head()
        await self._read_insights(restored.insights)
        reached = await self._backfill(client, restored.batch, with_ids=restored.format == 1)
        replica.settle(offset=reached, generation=wall_clock() if restored.batch else 1)
        self._node.log_grew.fire()
        if restored.batch:
            log.info("filled the replica from Kafka, up to entry %d", restored.global_seq)

    async def _backfill(self, client: AIOKafkaConsumer, last: int, with_ids: bool) -> int:
        """Store the retained batches up to number `last`, and return the offset after it."""
        available, joiner = await offsets(client, self._partition), Joiner(self._topics.log)
        reached, seen = available.start, last
        async for records in self._read(client, self._partition, available):
            for packed, offset in self._batches(joiner, records):
                if (number := Packed(packed).head.batch) > last:
                    return reached
                self._replica.backfill(packed, with_ids)
                reached, seen = offset, number
        if seen < last:
            raise TimeoutError("the log is not yet readable as far as the changelog")
        return reached

    async def _read(
        self, client: AIOKafkaConsumer, partition: TopicPartition, wanted: range
    ) -> AsyncIterator[list[ConsumerRecord]]:
        async for records in read_range(client, partition, wanted):
            self.steps += 1
            yield records

    def _batches(self, joiner: Joiner, records: Iterable[ConsumerRecord]) -> Iterator[tuple[bytes, int]]:
        for record in records:
            if packed := joiner.add(record.value):
                yield packed, record.offset + 1

    def _other_log(self) -> StorageError:
        return StorageError(
            f"{self._node.settings.data_dir} was made from another log than the one in {self._topics.log}; "
            "check kafka.brokers and kafka.prefix, or move it away to start from what Kafka has"
        )

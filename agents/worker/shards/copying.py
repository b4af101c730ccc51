"""Bring shards' stores up to the ends of their state changelogs and delivery partitions."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from tailwatch.agents.host.vitals import shard_duty
from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.worker.topics import TOMBSTONE_LIFE, Topics
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.layout import read_last_move
from tailwatch.tables.shards.runs import decode_run
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.frames import Joiner

# The records applied in one step, while other duties wait. One record holds up to hundreds of deliveries.
_STATE_RECORDS, _DELIVERY_RECORDS = 2000, 50
log = logging.getLogger(__name__)


class ShardCopy:
    """A store that is being filled from Kafka. Nothing more is written once `is_held` is cleared."""

    def __init__(self, store: ShardStore, topics: Topics, number: int) -> None:
        self.store, self.name = store, shard_duty(number)
        self.state = TopicPartition(topics.state, number)
        self.deliveries = TopicPartition(topics.deliveries, number)
        self.is_held = True
        self.records_read = 0

    def places(self) -> dict[TopicPartition, int]:
        """The offset to read next in each partition."""
        mark = self.store.mark
        return {self.state: mark("state") or 0, self.deliveries: mark("deliveries") or 0}

    def start_over_if_need_be(self, state_start: int, is_ahead: bool) -> None:
        offset, current_at = self.store.mark("state"), self.store.mark("current_at")
        if offset is not None and current_at is not None:
            if abs(wall_clock() - current_at) > TOMBSTONE_LIFE // 2:
                cause = "is so old that compaction may have forgotten deletions"
            elif is_ahead:
                cause = "is ahead of its topics"
            elif offset < state_start:
                cause = f"ends before {self.state.topic} begins"
            else:
                return
            log.warning("the store of %s %s, and is filled again", self.name, cause)
        self.store.clear()
        self.store.write((), (), state=state_start, current_at=wall_clock())

    async def follow_move(self) -> None:
        """If the number of shards has changed, drop the runs that are now in some shard's state."""
        move = read_last_move(self.store.state_table)
        if move and move.version != self.store.mark("move"):
            await asyncio.to_thread(self.store.finish_move())
            if self.is_held:
                self.store.write((), (), move=move.version, deliveries=move.log_start)


class _StateReading:
    def __init__(self, copy: ShardCopy, unread: range) -> None:
        self.copy, self.unread = copy, unread
        self._changelog = Changelog(copy.state.topic, copy.store.state_table)

    def apply(self, records: Sequence[ConsumerRecord], reached: int) -> None:
        writes = self._changelog.decode((record.key, record.value) for record in records)
        self.copy.store.write(writes, (), **({"state": reached} if self._changelog.is_between_items else {}))


class _DeliveryReading:
    def __init__(self, copy: ShardCopy, unread: range) -> None:
        self.copy, self.unread = copy, unread
        self._joiner = Joiner(copy.deliveries.topic)

    def apply(self, records: Sequence[ConsumerRecord], reached: int) -> None:
        whole = [(each.offset, packed) for each in records if (packed := self._joiner.add(each.value))]
        if whole or reached == self.unread.stop:
            mark = reached if reached == self.unread.stop else whole[-1][0] + 1
            self.copy.store.write((), [(decode_run(packed), packed) for _, packed in whole], deliveries=mark)


class Copier:
    """Fills any number of stores through one consumer, so that only one fetch is in memory."""

    def __init__(self, kafka: Kafka, client: AIOKafkaConsumer, step: Callable[[], None]) -> None:
        self._kafka, self._client, self._step = kafka, client, step

    async def catch_up(self, copies: Sequence[ShardCopy]) -> None:
        """Read all that is committed now. That never ends inside a transaction, or a split value."""
        began = wall_clock()
        partitions = [partition for copy in copies for partition in (copy.state, copy.deliveries)]
        places = {partition: place for copy in copies for partition, place in copy.places().items()}
        starts = await self._client.beginning_offsets(partitions)
        ends = await self._client.end_offsets(partitions)
        ahead = await self._beyond_the_end({each: at for each, at in places.items() if at > ends[each]})

        def unread(copy: ShardCopy, partition: TopicPartition) -> range:
            return range(max(copy.places()[partition], starts[partition]), ends[partition])

        state: dict[TopicPartition, _StateReading | _DeliveryReading] = {}
        deliveries = state.copy()
        for copy in (copy for copy in copies if copy.is_held):
            copy.start_over_if_need_be(starts[copy.state], copy.state in ahead or copy.deliveries in ahead)
            if wanted := unread(copy, copy.state):
                state[copy.state] = _StateReading(copy, wanted)
        await self._read(state, _STATE_RECORDS)
        for copy in copies:
            if copy.is_held:
                await copy.follow_move()
            if copy.is_held and (wanted := unread(copy, copy.deliveries)):
                deliveries[copy.deliveries] = _DeliveryReading(copy, wanted)
        await self._read(deliveries, _DELIVERY_RECORDS)
        for copy in copies:
            if copy.is_held and began - (copy.store.mark("current_at") or 0) > HOUR:
                copy.store.write((), (), current_at=began)
            if copy.is_held and (purge := copy.store.take_purge()):
                await asyncio.to_thread(purge)

    async def _beyond_the_end(self, places: Mapping[TopicPartition, int]) -> set[TopicPartition]:
        """The partitions whose offsets are past even the uncommitted end, as a commit's marker may lag."""
        if not places:
            return set()
        async with consumer(self._kafka, committed=False) as probe:
            ends = await probe.end_offsets(list(places))
        return {partition for partition, place in places.items() if place > ends[partition]}

    async def _read(
        self, readings: dict[TopicPartition, _StateReading | _DeliveryReading], most: int
    ) -> None:
        client = self._client
        for partition, reading in readings.items():
            client.seek(partition, reading.unread.start)
            client.resume(partition)
        while readings:
            fetched = await client.getmany(*readings, timeout_ms=20, max_records=most)
            for partition, reading in list(readings.items()):
                stop = reading.unread.stop
                reached = min(await client.position(partition), stop)
                records = [record for record in fetched.get(partition, ()) if record.offset < stop]
                if reading.copy.is_held and (records or reached == stop):
                    reading.apply(records, reached)
                    reading.copy.records_read += len(records)
                    self._step()
                if reached == stop or not reading.copy.is_held:
                    client.pause(partition)
                    del readings[partition]
            await asyncio.sleep(0)


@asynccontextmanager
async def copier(
    kafka: Kafka, topics: Topics, shards: Sequence[int], step: Callable[[], None] = lambda: None
) -> AsyncIterator[Copier]:
    """Yield a copier for these shards. It fetches nothing between two calls of `catch_up`."""
    partitions = [
        TopicPartition(name, number) for name in (topics.state, topics.deliveries) for number in shards
    ]
    async with consumer(kafka, *partitions) as client:
        client.pause(*partitions)
        yield Copier(kafka, client, step)

"""A shard's duty: from the replica to its partition of the delivery log."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from agents.clock import wall_clock
from agents.config.kafka import Kafka
from agents.host.node import Node
from agents.host.shard_runner import ShardRunner
from agents.kafka.clients import consumer, offsets, read_range
from agents.monitoring.vitals import shard_duty, vitals_of
from agents.worker.duty import Duty, Stream
from agents.worker.topics import TOMBSTONE_LIFE, Topics
from agents.worker.transactions import Transactions, fence
from tables.changelog import Changelog
from tables.frames import Joiner, frames
from tables.shard_store import Checkpoint, ShardStore, decode_run

log = logging.getLogger(__name__)


class ShardDuty(Duty):
    def __init__(self, node: Node, kafka: Kafka, topics: Topics, number: int) -> None:
        super().__init__(shard_duty(number))
        self._node, self._kafka, self._topics, self._number = node, kafka, topics, number

    @property
    def is_working(self) -> bool:
        return self._number in self._node.shards

    @property
    def has_work(self) -> bool:
        runner = self._node.shards.get(self._number)
        return self.is_ours() and (runner is None or runner.shard.has_work)

    async def serve(self, stream: Stream) -> None:
        topics = self._topics
        async with fence(self._kafka, self.name, (topics.state, topics.deliveries)) as transactions:
            with closing(self._node.open_shard_store(self._number)) as store:
                state, deliveries = (
                    TopicPartition(name, self._number) for name in (topics.state, topics.deliveries)
                )
                async with consumer(self._kafka, state) as client:
                    changelog = await _restore_state(client, state, store, self._step)
                async with consumer(self._kafka, deliveries) as client:
                    await _restore_deliveries(client, deliveries, store, self._step)
                store.reload()
                while self.is_ours() and not self._node.replica.head.key:  # its secrets may need that key
                    self._step()
                    await self._node.log_grew.wait(1)
                runner = ShardRunner(
                    self._node, self._number, store, lambda made: self._journal(transactions, changelog, made)
                )
                log.info("running %s, with %d subscriptions", self.name, len(runner.shard.members))
                await self._run(runner, stream)

    async def _run(self, runner: ShardRunner, stream: Stream) -> None:
        self.obstacle = None
        try:
            async with runner.running():
                async for _ in stream(runner.turns(self.is_ours)):
                    await runner.take_turn()
                    self._step()
        finally:
            vitals_of(self._node).past_deliveries.update(runner.delivery_counts)

    def _step(self) -> None:
        self.steps += 1

    async def _journal(
        self, transactions: Transactions, changelog: Changelog, checkpoint: Checkpoint
    ) -> tuple[Checkpoint, Mapping[str, int]]:
        topics = self._topics
        changes, notes = changelog.encode(checkpoint.state)
        runs = [(None, frame, ()) for run in checkpoint.runs for frame in frames(msgspec.json.encode(run))]
        ends = await transactions.commit(
            {
                (topics.state, self._number): [(key, value, ()) for key, value in changes],
                (topics.deliveries, self._number): runs,
            }
        )
        marks = {"state": ends[topics.state], "current_at": wall_clock()}
        if runs:
            marks["deliveries"] = ends[topics.deliveries]
        return checkpoint._replace(state=[*checkpoint.state, *notes]), marks


async def _restore_state(
    client: AIOKafkaConsumer, partition: TopicPartition, store: ShardStore, step: Callable[[], None]
) -> Changelog:
    available, offset = await offsets(client, partition), store.mark("state")
    # Compaction forgets deletions after a while, so a store that is that old cannot be topped up.
    stale = wall_clock() - (store.mark("current_at") or 0) > TOMBSTONE_LIFE // 2
    if offset is None or stale or not available.start <= offset <= available.stop:
        store.clear()
        store.write((), (), current_at=wall_clock())
        offset = available.start
    changelog = Changelog(partition.topic, store.state_table)
    async for records in read_range(client, partition, range(offset, available.stop)):
        step()
        writes = changelog.decode((record.key, record.value) for record in records)
        store.write(writes, (), **({"state": records[-1].offset + 1} if changelog.is_between_items else {}))
    return changelog


async def _restore_deliveries(
    client: AIOKafkaConsumer, partition: TopicPartition, store: ShardStore, step: Callable[[], None]
) -> None:
    available, joiner = await offsets(client, partition), Joiner(partition.topic)
    offset = max(store.mark("deliveries") or 0, available.start)
    async for records in read_range(client, partition, range(offset, available.stop)):
        step()
        runs = [(record.offset, joiner.add(record.value)) for record in records]
        if whole := [(offset, packed) for offset, packed in runs if packed]:
            store.write((), [decode_run(packed) for _, packed in whole], deliveries=whole[-1][0] + 1)

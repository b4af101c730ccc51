"""The workers' store in Kafka, reached without a worker.

A temporary replica gets the head of the log and the subscriptions from the resources' changelog. To write,
this fences the sequencer as any new owner would, so it is safe while workers run or keep restarting.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from aiokafka import TopicPartition

from tailwatch.agents.audit.topic import TopicAudit
from tailwatch.agents.host.node import Node
from tailwatch.agents.host.offline import OfflineStore, without_access
from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.agents.host.vitals import SEQUENCER
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer, offsets, read_range
from tailwatch.agents.kafka.sender import Sender
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.agents.worker.shards.resharding.layouts import find_layout
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.log.event_ids import BLOCKS
from tailwatch.tables.log.inventory import RESOURCES
from tailwatch.tables.shards.layout import LAYOUT_KEY, Layout
from tailwatch.tables.storage.changelog import Changelog


class StoreInKafka(OfflineStore):
    """The workers' topics, opened for an operator's command."""

    def __init__(self, settings: Settings, kafka: Kafka, sender: Sender) -> None:
        self.node = Node(without_access(settings), {}, "scratch")
        self._kafka, self._topics = kafka, Topics(settings)
        self.audit = TopicAudit(sender, self._topics.audit)
        self._changelog = Changelog(self._topics.resources, self.node.replica.state_table)
        self._read_to = 0

    async def find_shards(self) -> None:
        """Take the number of shards from the data, since the setting may not have taken effect."""
        topics, settings = self._topics, self.node.settings
        async with Admin(self._kafka) as admin:
            if topics.state not in await admin.partition_counts():
                message = f"there is no topic {topics.state}, or it is not permitted; check kafka.prefix"
                raise TailwatchError("invalid_parameter", message)
            layout = await find_layout(self._kafka, topics, admin, settings.shards)
        # Kafka expires the workers' note of the layout, and the guess counts former shards too.
        if not layout.version and (stored := (await self.read_shard(0, {LAYOUT_KEY})).get(LAYOUT_KEY)):
            layout = msgspec.json.decode(stored, type=Layout)
        self.node.settings = settings.model_copy(update={"shards": layout.shards})

    async def catch_up(self) -> None:
        replica, partition = self.node.replica, TopicPartition(self._topics.resources, 0)
        async with consumer(self._kafka, partition) as client:
            available = await offsets(client, partition)
            unread = range(max(available.start, self._read_to), available.stop)
            async for records in read_range(client, partition, unread):
                writes = self._changelog.decode((record.key, record.value) for record in records)
                replica.restore([each for each in writes if not each[0].startswith((RESOURCES, BLOCKS))])
        self._read_to = available.stop
        replica.settle()

    async def read_shard(self, number: int, keys: set[bytes]) -> Mapping[bytes, bytes | None]:
        partition, found = TopicPartition(self._topics.state, number), dict[bytes, bytes | None]()
        changelog = Changelog(partition.topic, self.node.replica.state_table)
        async with consumer(self._kafka, partition) as client:
            async for records in read_range(client, partition, await offsets(client, partition)):
                writes = changelog.decode((record.key, record.value) for record in records)
                found.update(each for each in writes if each[0] in keys)
        return found

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[LogWriter]:
        async with fence(self._kafka, SEQUENCER, {}) as transactions:
            await self.catch_up()
            yield KafkaLogWriter(self.node, self._topics, transactions)


@asynccontextmanager
async def store_in_kafka(settings: Settings, kafka: Kafka) -> AsyncIterator[OfflineStore]:
    with TemporaryDirectory(prefix="tailwatch-") as folder:
        sender = Sender(kafka)
        store = StoreInKafka(settings.model_copy(update={"data_dir": Path(folder)}), kafka, sender)
        try:
            await store.find_shards()
            await store.catch_up()
            yield store
        except TRANSIENT_ERRORS as error:
            message = f"Kafka at {', '.join(kafka.brokers)} failed with {error!r}; run the command again"
            raise TailwatchError("unavailable", message) from None
        finally:
            await sender.close()
            await store.node.close()

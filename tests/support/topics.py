"""Blocking access to a broker's topics."""

import asyncio
import threading

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

_LARGE = 48 * 1024 * 1024


class Topics:
    def __init__(self, address):
        self.address = address
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._admin, self._producer = self.run(self._connect())
        self._readers = {}

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def close(self):
        for reader, _ in self._readers.values():
            self.run(reader.stop())
        self.run(self._producer.stop())
        self.run(self._admin.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def names(self):
        return set(self.run(self._admin.list_topics()))

    def create(self, name, partitions=1, **settings):
        settings = {"max.message.bytes": str(_LARGE)} | {k.replace("_", "."): v for k, v in settings.items()}
        response = self.run(
            self._admin.create_topics([NewTopic(name, partitions, 1, topic_configs=settings)])
        )
        assert response.topic_errors[0][1] == 0, response

    def recreate(self, name, partitions=1):
        self.run(self._admin.delete_topics([name]))
        self.create(name, partitions)
        # The old producer would go on with its sequence numbers, and the old reader with its offsets.
        clients = self._admin, self._producer
        self._admin, self._producer = self.run(self._connect())
        self.run(clients[0].close())
        self.run(clients[1].stop())
        if name in self._readers:
            self.run(self._readers.pop(name)[0].stop())

    def configure(self, name, settings):
        """Replace all of a topic's own settings."""
        self.run(self._admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, settings)]))

    def add_partitions(self, name, total):
        self.run(self._admin.create_partitions({name: NewPartitions(total)}))
        self.run(self._refresh_metadata())

    def delete_records(self, name, before, partition=0):
        self.run(self._admin.delete_records({TopicPartition(name, partition): RecordsToDelete(before)}))

    def group_offsets(self, group):
        offsets = self.run(self._admin.list_consumer_group_offsets(group))
        return {
            each.partition: at.offset for each, at in offsets.items() if not each.topic.endswith(".owners")
        }

    def send(self, name, records):
        self.run(self._send(name, records))

    def read(self, name):
        """All the committed records that the topic has had so far."""
        return self.run(self._read(name)) if name in self._readers or name in self.names() else []

    async def _connect(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
        producer = AIOKafkaProducer(
            bootstrap_servers=self.address,
            enable_idempotence=True,
            max_request_size=_LARGE,
            max_batch_size=2**19,
        )
        await admin.start()
        await producer.start()
        return admin, producer

    async def _refresh_metadata(self):
        await asyncio.sleep(0.5)
        await self._producer.client.force_metadata_update()

    async def _send(self, name, records):
        sent = [
            await self._producer.send(
                name, each.value, each.key, each.partition or 0, each.timestamp, list(each.headers)
            )
            for each in records
        ]
        await asyncio.gather(*sent)

    async def _read(self, name):
        if name not in self._readers:
            (topic,) = await self._admin.describe_topics([name])
            reader = AIOKafkaConsumer(
                bootstrap_servers=self.address,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                fetch_max_wait_ms=50,
            )
            await reader.start()
            reader.assign([TopicPartition(name, each["partition"]) for each in topic["partitions"]])
            self._readers[name] = reader, []
        reader, records = self._readers[name]
        for partition, end in (await reader.end_offsets(list(reader.assignment()))).items():
            while await reader.position(partition) < end:
                records += (await reader.getmany(partition, timeout_ms=50)).get(partition, [])
        return list(records)

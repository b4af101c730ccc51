"""The harness's own use of Kafka. It keeps all that it has read, so a fault may then remove it there."""

import asyncio
import threading
import time
from collections import defaultdict

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.errors import KafkaError

from tests.support.processes import PATIENCE_SECONDS

_ATTEMPT_SECONDS = 20


class Recorder:
    """Each call connects afresh and tries again, since brokers come and go."""

    def __init__(self, addresses):
        self._addresses = addresses
        self._records, self._next = defaultdict(list), defaultdict(int)
        self._reading = threading.Lock()

    def read(self, topic, partitions=1):
        """All the committed records that the topic has ever had, in order within each partition."""
        wanted = [TopicPartition(topic, number) for number in range(partitions)]
        with self._reading:
            _patiently(lambda: self._read(wanted))
            return [record for partition in wanted for record in self._records[partition]]

    def create(self, topic, partitions):
        self._administer(
            lambda admin: admin.create_topics([NewTopic(topic, partitions, len(self._addresses))])
        )

    def add_partitions(self, topic, total):
        async def add(admin):
            if len((await admin.describe_topics([topic]))[0]["partitions"]) < total:
                await admin.create_partitions({topic: NewPartitions(total)})

        self._administer(add)

    def remove(self, topic, partition, before):
        """As retention does."""
        self._administer(
            lambda admin: admin.delete_records({TopicPartition(topic, partition): RecordsToDelete(before)})
        )

    def is_in_sync(self):
        topics = self._administer(lambda admin: admin.describe_topics())
        return all(
            len(each["isr"]) == len(each["replicas"]) for topic in topics for each in topic["partitions"]
        )

    def _administer(self, action):
        async def attempt():
            admin = AIOKafkaAdminClient(bootstrap_servers=self._addresses)
            try:
                await admin.start()
                return await action(admin)
            finally:
                await admin.close()

        return _patiently(attempt)

    async def _read(self, partitions):
        client = AIOKafkaConsumer(
            bootstrap_servers=self._addresses,
            isolation_level="read_committed",
            auto_offset_reset="none",
            fetch_max_wait_ms=20,
        )
        try:
            await client.start()
            client.assign(partitions)
            for partition in partitions:
                client.seek(partition, self._next[partition])
            for partition, end in (await client.end_offsets(partitions)).items():
                while self._next[partition] < end:
                    for record in (await client.getmany(partition, timeout_ms=50)).get(partition, ()):
                        self._records[partition].append(record)
                        self._next[partition] = record.offset + 1
                    self._next[partition] = await client.position(partition)
        finally:
            await client.stop()


def _patiently(attempt):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return asyncio.run(asyncio.wait_for(attempt(), _ATTEMPT_SECONDS))
        except (KafkaError, OSError, asyncio.CancelledError):  # aiokafka lets the last escape as it stops
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)

"""The benchmark's topics, which it deletes when it ends."""

import asyncio
from itertools import count, islice
from uuid import uuid4

from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.processes import eventually
from tests.support.topics import Topics

_RECORDS_AT_ONCE = 5000


class Cluster(Topics):
    def __init__(self, address, keeps_input=False):
        super().__init__(address)
        self.keeps_input = keeps_input
        self._prefix = f"benchmark-{uuid4().hex[:12]}"
        self._numbers = count(1)

    def unique_name(self, purpose):
        """Every topic whose name contains it is deleted on closing."""
        return f"{self._prefix}-{next(self._numbers)}-{purpose}"

    def create(self, name, partitions=1, **settings):
        super().create(name, partitions, **settings)
        eventually(lambda: name in self.names())

    def load(self, topic, records):
        """Write many records, each given with its partition. The next are made while the last are sent."""
        records, sending = iter(records), None
        while True:
            some = list(islice(records, _RECORDS_AT_ONCE))
            if sending:
                sending.result()
            if not some:
                return
            sending = self.begin(self.write(topic, some))

    async def write(self, topic, records, timestamp=None):
        """In whole batches, which takes a fraction of the CPU time of sending each record by itself."""
        producer, batches = self._producer, {}

        async def send(partition):
            for batch in batches[partition]:
                await (await producer.send_batch(batch, topic, partition=partition))

        for partition, each in records:
            queue = batches.get(partition) or batches.setdefault(partition, [producer.create_batch()])
            time, headers = timestamp or each.timestamp, list(each.headers)
            while queue[-1].append(timestamp=time, key=each.key, value=each.value, headers=headers) is None:
                queue.append(producer.create_batch())
        await asyncio.gather(*map(send, batches))

    def follow(self, topic):
        """A started consumer of a one-partition topic, for the caller to stop."""
        return self.run(self._follow(topic))

    def begin(self, coroutine):
        """Like `run`, but gives a future at once."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def size(self, topic):
        """How many records it holds."""
        return self.run(self._size(topic)) if topic in self.names() else 0

    def delete(self, *topics):
        if existing := self.names() & set(topics):
            self.run(self._admin.delete_topics(list(existing)))
            eventually(lambda: not existing & self.names())

    def delete_under(self, prefix):
        self.delete(*(name for name in self.names() if prefix in name))

    def close(self):
        self.delete_under(self._prefix)
        super().close()

    async def _size(self, topic):
        (described,) = await self._admin.describe_topics([topic])
        partitions = [TopicPartition(topic, each["partition"]) for each in described["partitions"]]
        async with AIOKafkaConsumer(bootstrap_servers=self.address) as consumer:
            consumer.assign(partitions)
            firsts, ends = (
                await consumer.beginning_offsets(partitions),
                await consumer.end_offsets(partitions),
            )
        return sum(ends.values()) - sum(firsts.values())

    async def _follow(self, topic):
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self.address, auto_offset_reset="earliest", isolation_level="read_committed"
        )
        await consumer.start()
        consumer.assign([TopicPartition(topic, 0)])
        return consumer

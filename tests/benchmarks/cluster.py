"""The benchmark's topics, which it deletes when it ends."""

from itertools import count
from uuid import uuid4

from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.processes import eventually
from tests.support.topics import Topics


class Cluster(Topics):
    def __init__(self, address):
        super().__init__(address)
        self._prefix = f"benchmark-{uuid4().hex[:12]}"
        self._numbers = count(1)

    def unique_name(self, purpose):
        """Every topic whose name begins with it is deleted on closing."""
        return f"{self._prefix}-{next(self._numbers)}-{purpose}"

    def create(self, name, partitions=1, **settings):
        super().create(name, partitions, **settings)
        eventually(lambda: name in self.names())

    def follow(self, topic):
        """A started consumer of a one-partition topic, for the caller to stop."""
        return self.run(self._follow(topic))

    def close(self):
        if ours := [name for name in self.names() if name.startswith(self._prefix)]:
            self.run(self._admin.delete_topics(ours))
        super().close()

    async def _follow(self, topic):
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self.address, auto_offset_reset="earliest", isolation_level="read_committed"
        )
        await consumer.start()
        consumer.assign([TopicPartition(topic, 0)])
        return consumer

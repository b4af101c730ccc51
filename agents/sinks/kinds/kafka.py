"""Send deliveries to an alert topic, as CloudEvents."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from aiokafka.partitioner import DefaultPartitioner

from tailwatch.agents.kafka.admin import Admin, TopicSpec
from tailwatch.agents.kafka.clients import Message
from tailwatch.agents.kafka.sender import Sender
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.text.cloudevent import CONTENT_TYPE, cloudevent, without_rows
from tailwatch.config.kafka import Kafka
from tailwatch.config.sinks import KafkaSinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing

MAX_ALERT_BYTES = 40 * 1024 * 1024
"""Room for an event's two states at the largest legal size, twice over."""
_RECORD_OVERHEAD = 1024
_HEADERS = [("content-type", CONTENT_TYPE.encode())]
log = logging.getLogger(__name__)


def alert_topic(settings: KafkaSinkSettings) -> TopicSpec:
    return TopicSpec(settings.topic, settings.partitions, {"max.message.bytes": str(MAX_ALERT_BYTES)})


@lru_cache(20_000)
def _partition(subscription: str, count: int) -> int:
    """The partition that Java's producer would choose. It is cached, as aiokafka hashes in Python."""
    every = list(range(count))
    return int(DefaultPartitioner()(subscription.encode(), every, every))


class KafkaSink(Sink):
    """Produces records keyed by subscription, to keep their order, and uncompressed, for any client."""

    takes_partial_rows = True

    def __init__(self, kafka: Kafka, settings: KafkaSinkSettings, source: str) -> None:
        super().__init__(settings)
        self._kafka, self._topic = kafka, alert_topic(settings)
        self._source = source
        self._sender = Sender(kafka)
        self._partitions = 0
        self._max_bytes = 0

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        partitions = self._partitions or await self._look_at_topic()
        messages: dict[tuple[str, int], list[Message]] = {}
        for each in outgoing:
            message = (each.subscription.encode(), self._value(each), _HEADERS)
            target = self._topic.name, _partition(each.subscription, partitions)
            messages.setdefault(target, []).append(message)
        try:
            await self._sender.send(messages, self._max_bytes)
        except Exception:
            self._partitions = 0  # the topic may have been changed or removed
            raise

    async def close(self) -> None:
        await super().close()
        await self._sender.close()

    async def _look_at_topic(self) -> int:
        async with Admin(self._kafka) as admin:
            await admin.create_missing([self._topic])
            settings = await admin.settings(self._topic.name)
            count = (await admin.partition_counts()).get(self._topic.name, self._topic.partitions)
        self._max_bytes = int(settings.get("max.message.bytes", 1_000_000)) - _RECORD_OVERHEAD
        self._partitions = count
        return self._partitions

    def _value(self, outgoing: Outgoing) -> bytes:
        value = cloudevent(outgoing, self._source)
        if len(value) <= self._max_bytes:
            return value
        message = "a delivery of %r has %d bytes, more than %s takes; it is sent without its rows"
        log.error(message, outgoing.subscription, len(value), self._topic.name)
        return cloudevent(without_rows(outgoing), self._source)

"""Send deliveries to an alert topic, as CloudEvents."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import DefaultPartitioner

from agents.config.kafka import Kafka
from agents.config.sinks import KafkaSinkSettings
from agents.kafka.admin import Admin, TopicSpec
from agents.kafka.clients import REQUEST_SECONDS, Message, connection, send_all, stop_client
from agents.sinks.base import Outgoing
from agents.sinks.cloudevent import CONTENT_TYPE, cloudevent, without_rows

MAX_ALERT_BYTES = 40 * 1024 * 1024
"""Room for an event's two states at the largest legal size, twice over."""
_RECORD_OVERHEAD = 1024
_HEADERS = [("content-type", CONTENT_TYPE.encode())]
log = logging.getLogger(__name__)


def alert_topic(settings: KafkaSinkSettings) -> TopicSpec:
    return TopicSpec(settings.topic, settings.partitions, {"max.message.bytes": str(MAX_ALERT_BYTES)})


class KafkaSink:
    """Keyed by subscription, which keeps its order. Uncompressed, so that any client can read it."""

    def __init__(self, kafka: Kafka, settings: KafkaSinkSettings) -> None:
        self.wants_late = settings.late
        self._kafka, self._topic = kafka, alert_topic(settings)
        self._source = f"/tailwatch/{kafka.prefix}"
        self._producer: AIOKafkaProducer | None = None
        self._max_bytes = 0
        self._one_at_a_time = asyncio.Lock()

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        async with self._one_at_a_time:
            try:
                async with asyncio.timeout(2 * REQUEST_SECONDS):
                    await self._send(self._producer or await self._connect(), outgoing)
            except Exception:
                await self.close()  # an idempotent producer cannot go on after a failed batch
                raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop_client(producer)

    async def _connect(self) -> AIOKafkaProducer:
        async with Admin(self._kafka) as admin:
            await admin.create_missing([self._topic])
            settings = await admin.settings(self._topic.name)
        self._max_bytes = int(settings.get("max.message.bytes", 1_000_000)) - _RECORD_OVERHEAD
        self._producer = AIOKafkaProducer(**connection(self._kafka), enable_idempotence=True)
        await self._producer.start()
        return self._producer

    async def _send(self, producer: AIOKafkaProducer, outgoing: Sequence[Outgoing]) -> None:
        partitions = sorted(await producer.partitions_for(self._topic.name))
        chosen = {
            name: DefaultPartitioner()(name.encode(), partitions, partitions)
            for name in {each.subscription for each in outgoing}
        }
        messages: dict[tuple[str, int], list[Message]] = {}
        for each in outgoing:
            message = (each.subscription.encode(), self._value(each), _HEADERS)
            messages.setdefault((self._topic.name, chosen[each.subscription]), []).append(message)
        await send_all(producer, messages, batch_bytes=self._max_bytes)

    def _value(self, outgoing: Outgoing) -> bytes:
        value = cloudevent(outgoing, self._source)
        if len(value) <= self._max_bytes:
            return value
        message = "a delivery of %r has %d bytes, more than %s takes; it is sent without its rows"
        log.error(message, outgoing.subscription, len(value), self._topic.name)
        return cloudevent(without_rows(outgoing), self._source)

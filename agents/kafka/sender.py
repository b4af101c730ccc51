"""Send records outside any transaction."""

import asyncio

from aiokafka import AIOKafkaProducer

from tailwatch.agents.kafka.clients import (
    BATCH_BYTES,
    REQUEST_SECONDS,
    Messages,
    connection,
    send_all,
    stop_client,
)
from tailwatch.config.kafka import Kafka


class Sender:
    """A producer that connects when it is first needed, and starts afresh after a failure."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._producer: AIOKafkaProducer | None = None
        self._one_at_a_time = asyncio.Lock()

    async def send(self, messages: Messages, batch_bytes: int = BATCH_BYTES) -> None:
        async with self._one_at_a_time:
            try:
                async with asyncio.timeout(2 * REQUEST_SECONDS):
                    if self._producer is None:
                        self._producer = AIOKafkaProducer(**connection(self._kafka), enable_idempotence=True)
                        await self._producer.start()
                    await send_all(self._producer, messages, batch_bytes=batch_bytes)
            except BaseException:
                await self.close()  # an idempotent producer cannot go on after a batch that failed
                raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await stop_client(producer)

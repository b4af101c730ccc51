"""One owner's transactions. Each holds a batch's output, its changed keys and its position."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.producer import sender

from tailwatch.agents.kafka.clients import REQUEST_SECONDS, Messages, connection, send_all, stop_client
from tailwatch.config.kafka import Kafka

# Kafka refuses a transaction until it has finished marking the last one. aiokafka has no setting for how long
# it then waits, and its 20 ms are more than all else that a transaction takes.
sender.BACKOFF_OVERRIDE = 0.003


class Transactions:
    """The transactional producer of a duty's present owner."""

    def __init__(self, producer: AIOKafkaProducer, codecs: Mapping[str, int]) -> None:
        self._producer = producer
        self._codecs = codecs

    async def commit(self, messages: Messages) -> dict[str, int]:
        """Commit the messages in one transaction, and return the offset after the last in each topic.

        After an exception it is unknown whether they were committed. Only fencing again and reading can tell.
        """
        async with asyncio.timeout(2 * REQUEST_SECONDS):
            await self._producer.begin_transaction()
            ends = await send_all(self._producer, messages, transactional=True, codecs=self._codecs)
            await self._producer.commit_transaction()
        return ends


@asynccontextmanager
async def fence(kafka: Kafka, role: str, codecs: Mapping[str, int]) -> AsyncIterator[Transactions]:
    """Become the only writer for a role. Kafka ends the last writer's transaction, and refuses its next."""
    producer = AIOKafkaProducer(
        **connection(kafka), transactional_id=f"{kafka.prefix}.{role}", retry_backoff_ms=20
    )
    try:
        await asyncio.wait_for(producer.start(), REQUEST_SECONDS)
        yield Transactions(producer, codecs)
    finally:
        await stop_client(producer)

"""Check the wall clock against the broker's, which stamps each record of the commands topic."""

import asyncio
import logging
from contextlib import suppress

from aiokafka import AIOKafkaProducer

from tailwatch.agents.kafka.clients import REQUEST_SECONDS, TRANSIENT_ERRORS, connection, stop_client
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.clock import CLOCK, TOLERANCE
from tailwatch.tables.storage.frames import EMPTY_FRAME

_LOG_APPEND_TIME = 1
_POLL_SECONDS = 10
log = logging.getLogger(__name__)


class BrokerClock:
    """Learns the broker's time by producing an empty record, and reports it to the process's clock."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._kafka, self._topic = kafka, topic
        self._stamps = True

    async def consult(self) -> None:
        producer = AIOKafkaProducer(**connection(self._kafka))
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                await producer.start()
                await producer.partitions_for(self._topic)
                asked_at = CLOCK.elapsed()
                # Send a time of 0, since a broker that does not stamp refuses a time far ahead of its own.
                written = await producer.send_and_wait(self._topic, EMPTY_FRAME, b"clock", 0, timestamp_ms=0)
        finally:
            await stop_client(producer)
        self._stamps = written.timestamp_type == _LOG_APPEND_TIME
        if not self._stamps:
            message = "the clock cannot be checked; set message.timestamp.type of %s to LogAppendTime"
            log.warning(message, self._topic)
        elif not CLOCK.witness(written.timestamp, asked_at) and CLOCK.elapsed() - asked_at > TOLERANCE:
            raise TimeoutError("it took too long to tell the time")

    async def run(self) -> None:
        """Keep asking while the machine's clock is ignored, since it may have been set right."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._stamps and CLOCK.skew():
                with suppress(*TRANSIENT_ERRORS):  # the follower and the duties log the cause
                    await self.consult()

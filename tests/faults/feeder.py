"""Write the traffic to the source topic, at least once and in order, as Debezium does."""

import asyncio
import threading
from collections import deque
from contextlib import suppress

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from tests.support.processes import eventually

_PAUSE_SECONDS = 0.4
_AT_ONCE = 4


class Feeder:
    def __init__(self, addresses, topic, traffic):
        self.is_flowing = True
        self._addresses, self._topic, self._traffic = addresses, topic, traffic
        self._unsent, self._lock = deque(), threading.Lock()
        self._queued = self._sent = 0
        self._is_closed = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    def send(self, make):
        """Returns the records that `make` gives, once Kafka has them."""
        records, through = self._queue(make)
        eventually(lambda: self._sent >= through)
        return records

    def close(self):
        self._is_closed = True
        self._thread.join(5)

    def _queue(self, make):
        with self._lock:
            records = make()
            self._unsent += records
            self._queued += len(records)
            return records, self._queued

    async def _run(self):
        while not self._is_closed:
            producer = AIOKafkaProducer(
                bootstrap_servers=self._addresses, enable_idempotence=True, request_timeout_ms=5000
            )
            # A partition that is newer than the producer fails an assertion of aiokafka's.
            with suppress(KafkaError, OSError, AssertionError):
                await producer.start()
                while not self._is_closed:
                    await asyncio.wait_for(self._send_some(producer), 20)
                    await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(KafkaError, OSError, asyncio.CancelledError):
                await asyncio.wait_for(producer.stop(), 2)
            await asyncio.sleep(0.1)

    async def _send_some(self, producer):
        self._queue(lambda: [self._traffic.next() for _ in range(_AT_ONCE * self.is_flowing)])
        with self._lock:
            records = list(self._unsent)
        sending = [
            await producer.send(
                self._topic, each.value, each.key, each.partition, each.timestamp, each.headers
            )
            for each in records
        ]
        await asyncio.gather(*sending)
        for _ in records:
            self._unsent.popleft()
        self._sent += len(records)

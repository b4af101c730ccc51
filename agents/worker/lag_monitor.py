"""Keep asking Kafka where the log ends, to know whether it answers and how far the replica is behind."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from aiokafka import TopicPartition

from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer
from tailwatch.config.kafka import Kafka

_POLL_SECONDS = 1


class LagMonitor:
    """Polls the log topic's end offset once a second."""

    def __init__(self, kafka: Kafka, log_topic: str, read_to: Callable[[], int]) -> None:
        self._kafka, self._partition, self._read_to = kafka, TopicPartition(log_topic, 0), read_to
        self._heard_at = time.monotonic()
        self._ends: deque[tuple[float, int]] = deque()
        """Each end that the replica has yet to reach, and when it was first seen."""

    @property
    def silence(self) -> float:
        return time.monotonic() - self._heard_at

    def lag(self) -> tuple[int, float]:
        """How far the replica is behind, in offsets and in seconds."""
        ends, read_to = self._ends, self._read_to()
        while ends and ends[0][1] <= read_to:
            ends.popleft()
        return (ends[-1][1] - read_to, time.monotonic() - ends[0][0]) if ends else (0, 0)

    async def run(self) -> None:
        """The topic must exist already, since asking for one by name makes some brokers create it."""
        while True:
            with suppress(*TRANSIENT_ERRORS):  # the follower and the duties log the cause
                async with consumer(self._kafka) as client:
                    while True:
                        self._note((await client.end_offsets([self._partition]))[self._partition])
                        await asyncio.sleep(_POLL_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    def _note(self, end: int) -> None:
        self._heard_at = time.monotonic()
        if end > self.lag()[0] + self._read_to():
            self._ends.append((self._heard_at, end))

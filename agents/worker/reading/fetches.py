"""What a reader and the sequencer's feed share: taking fetches from Kafka, and limiting how far ahead."""

from collections import deque
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from tailwatch.tables.storage.memory import budget

_LEAST_BYTES = 4096


class Fetch(NamedTuple):
    """The next records of one partition. There may be none."""

    records: Sequence[Any]
    position: int
    """The offset after them, and after any markers and aborted records that follow."""
    end: int
    """The partition's end, as last heard."""


async def take_fetches(
    client: AIOKafkaConsumer, partitions: Collection[TopicPartition], wait_ms: int = 0
) -> dict[TopicPartition, Fetch]:
    """Take what the consumer has fetched. If that is nothing, wait this long for something."""
    fetched = await client.getmany(*partitions, timeout_ms=wait_ms) if partitions else {}
    return {
        each: Fetch(fetched.get(each, ()), await client.position(each), client.last_stable_offset(each) or 0)
        for each in partitions
    }


def partition_bytes(partitions: int) -> int:
    """The size of one partition's fetch. The merge holds one of each, so more partitions get smaller ones."""
    return max(2 * budget().fetch // max(partitions, 8), _LEAST_BYTES)


class Allowance:
    """Counts the bytes of one partition that have been read ahead of the merge."""

    def __init__(self, limit: int) -> None:
        self._limit, self._used = limit, 0
        self._parts: deque[tuple[int, int]] = deque()

    @property
    def is_spent(self) -> bool:
        return self._used >= self._limit

    def spend(self, size: int, position: int) -> None:
        """Count the bytes of the records that end before this offset."""
        self._parts.append((position, size))
        self._used += size

    def release(self, taken_to: int) -> None:
        while self._parts and self._parts[0][0] <= taken_to:
            self._used -= self._parts.popleft()[1]

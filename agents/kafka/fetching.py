"""Take whole fetches from a consumer cheaply, by reaching into aiokafka's private parts.

aiokafka passes each record through a generator, and makes a dataclass of eleven fields for it. For the
consumers that `clients.py` makes, `getmany` instead unpacks a fetch in one pass, into small structs. With
`max_records` it keeps aiokafka's way, which decompresses no more than it returns.

A consumer has one request at a time on its way to each broker. While a fetch is still untaken, aiokafka waits
100 ms, and then asks for the other partitions. If those are quiet, the broker holds that request for as long
again, and the busy partitions cannot be fetched meanwhile. `_Fetcher` avoids both waits.

Checksums are verified by a library that uses the processor's own instruction, in a tenth of aiokafka's time.
"""

import asyncio
import inspect
import struct
import time
from collections.abc import Iterator
from typing import Any

import google_crc32c
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer import consumer, fetcher
from aiokafka.consumer.fetcher import READ_COMMITTED, Fetcher, FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException
from aiokafka.record.memory_records import MemoryRecords
from msgspec import Struct

from tailwatch.runtime.signals import Signal

_BATCH_HEAD = struct.Struct(">8xi4xbI")
"""A batch's length, its format's version, and the checksum of all that follows."""
_BEFORE_LENGTH_COUNTS = 12
_getall = FetchResult.getall
_LOOK_SECONDS, _AWAITED_LOOK_SECONDS = 0.1, 0.02
"""While a fetch is untaken: how often the quiet partitions are looked at, and how often if a caller waits."""


class KafkaRecord(Struct, gc=False):
    """A record as it was fetched. Its fields are those of aiokafka's `ConsumerRecord` that we use."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class _Fetcher(Fetcher):  # type: ignore[misc]
    """Never lets a broker hold a request that leaves out a partition whose fetch is untaken."""

    _asked_at = 0.0

    def _get_actions_per_node(self, assignment: Any) -> Any:
        if self._key_deserializer is not _mark or not self._records:
            return super()._get_actions_per_node(assignment)
        others = (assignment.state_value(each) for each in assignment.tps - self._records.keys())
        if any(
            each.has_valid_position and not each.paused and each.position < (each.lso or 0) for each in others
        ):
            pause = 0.0
        else:
            pause = _AWAITED_LOOK_SECONDS if self._fetch_waiters else _LOOK_SECONDS
        for untaken in self._records.values():
            untaken._created, untaken._backoff = max(untaken._created, self._asked_at), pause
        usual_wait, self._fetch_max_wait_ms = self._fetch_max_wait_ms, 0  # type: ignore[has-type]
        actions = super()._get_actions_per_node(assignment)
        self._fetch_max_wait_ms = usual_wait
        if actions[0]:
            self._asked_at = time.monotonic()
        return actions

    def _create_fetch_waiter(self) -> asyncio.Future[None]:
        if self._records:
            self._notify(self._wait_consume_future)  # so that it plans its requests again
        return super()._create_fetch_waiter()  # type: ignore[no-any-return]


class _Batches(MemoryRecords):  # type: ignore[misc]
    """The batches of one partition's fetch. aiokafka's own class does not show their bytes."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._data = data

    def are_intact(self) -> bool:
        """Whether all checksums are known to match. A fetch may end in the middle of a batch."""
        if google_crc32c.implementation != "c":
            return False
        data, start = memoryview(self._data), 0
        while start + _BATCH_HEAD.size <= len(data):
            length, version, checksum = _BATCH_HEAD.unpack_from(data, start)
            if (end := start + _BEFORE_LENGTH_COUNTS + length) > len(data):
                break
            body = start + _BATCH_HEAD.size
            if version != 2 or end < body or google_crc32c.value(data[body:end]) != checksum:
                return False
            start = end
        return True


def quick_consumer(**options: Any) -> AIOKafkaConsumer:
    """Make a consumer whose `getmany` returns `KafkaRecord`s."""
    FetchResult.getall, consumer.Fetcher, fetcher.MemoryRecords = _take_all, _Fetcher, _Batches
    return AIOKafkaConsumer(**options, key_deserializer=_mark)


async def wait_for_fetch(client: AIOKafkaConsumer, signal: Signal, seconds: float) -> None:
    """Wait until the consumer has fetched more, or the signal fires. Unlike `getmany`, this takes nothing."""
    fetched = client._fetcher._create_fetch_waiter()
    fetched.add_done_callback(lambda _: None if fetched.cancelled() else signal.fire())
    try:
        await signal.wait(seconds)
    finally:
        if not fetched.cancel():
            fetched.result()


def _mark(key: bytes | None) -> bytes | None:
    """Marks a consumer for `_take_all`, since a fetch knows of its consumer only the deserializers."""
    return key


def _take_all(result: FetchResult, max_records: int | None = None) -> Any:
    fetch = result._partition_records
    if (
        fetch is None
        or fetch._key_deserializer is not _mark
        or max_records is not None
        or inspect.getgeneratorstate(fetch._records_iterator) != inspect.GEN_CREATED
    ):
        return _getall(result, max_records)
    if not result.check_assignment(fetch._tp):
        return []
    (topic, partition), start = fetch._tp, fetch.next_fetch_offset
    # The iterator is part of a cycle, which would keep the fetched bytes until the next collection.
    result._partition_records = fetch._records_iterator = None
    records = [
        KafkaRecord(topic, partition, each.offset, each.timestamp, each.key, each.value, each.headers)
        for batch in _committed_batches(fetch)
        for each in batch
    ]
    result._assignment.state_value(fetch._tp).consumed_to(fetch.next_fetch_offset)
    if records and records[0].offset < start:  # Kafka sends the whole batch that holds the first offset
        return [each for each in records if each.offset >= start]
    return records


def _committed_batches(fetch: PartitionRecords) -> Iterator[Any]:
    """Yield the batches other than aborted ones and markers, and move `next_fetch_offset` past them all."""
    aborted, are_intact = fetch._aborted_producers, fetch._records.are_intact()
    has_aborts = fetch._isolation_level == READ_COMMITTED and bool(fetch._aborted_transactions)
    while (batch := fetch._records.next_batch()) is not None:
        if not (are_intact or batch.validate_crc()):
            raise CorruptRecordException(f"Invalid CRC - {fetch._tp}")
        fetch.next_fetch_offset = batch.next_offset
        if has_aborts and batch.producer_id is not None:
            fetch._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch and fetch._contains_abort_marker(batch):
                aborted.discard(batch.producer_id)
            if batch.is_transactional and batch.producer_id in aborted:
                continue
        if not batch.is_control_batch:
            yield batch

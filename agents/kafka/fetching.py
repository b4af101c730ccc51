"""Take whole fetches from a consumer cheaply, by reaching into aiokafka's private parts.

aiokafka passes each record through a generator, and makes a dataclass of eleven fields for it. For the
consumers that `clients.py` makes, `getmany` instead unpacks a fetch in one pass, into small structs. With
`max_records` it keeps aiokafka's way, which decompresses no more than it returns.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException
from msgspec import Struct

from tailwatch.runtime.signals import Signal

_getall = FetchResult.getall


class KafkaRecord(Struct, gc=False):
    """A record as it was fetched. Its fields are those of aiokafka's `ConsumerRecord` that we use."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def quick_consumer(**options: Any) -> AIOKafkaConsumer:
    """Make a consumer whose `getmany` returns `KafkaRecord`s."""
    FetchResult.getall = _take_all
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
    aborted = fetch._aborted_producers
    has_aborts = fetch._isolation_level == READ_COMMITTED and bool(fetch._aborted_transactions)
    while (batch := fetch._records.next_batch()) is not None:
        if not batch.validate_crc():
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

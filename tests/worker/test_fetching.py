"""Our way of unpacking a fetch gives what aiokafka's own gives."""

import asyncio
from contextlib import closing
from uuid import uuid4

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.kafka.fetching import KafkaRecord, _Batches, wait_for_fetch
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.signals import Signal
from tests.support.topics import Topics

pytestmark = pytest.mark.kafka
END = 24


@pytest.fixture(scope="module")
def written(broker):
    """Six transactions of three records and a marker. The second, third and sixth are aborted."""

    async def write():
        async with AIOKafkaProducer(
            bootstrap_servers=broker.address, transactional_id=name, compression_type="zstd"
        ) as producer:
            for number in range(6):
                await producer.begin_transaction()
                batch = producer.create_batch()
                for key, value in ((b"k", b"%d" % number), (None, b""), (b"", None)):
                    batch.append(key=key, value=value, timestamp=None, headers=[("a", b"b"), ("c", None)])
                await (await producer.send_batch(batch, name, partition=0))
                await (producer.abort_transaction if number in (1, 2, 5) else producer.commit_transaction)()

    name = f"t{uuid4().hex[:12]}"
    with closing(Topics(broker.address)) as topics:
        topics.create(name)
        topics.run(write())
        yield topics, Kafka(brokers=[broker.address]), TopicPartition(name, 0)


async def read(client, partition, start, first=None):
    client.seek(partition, start)
    records = []
    while await client.position(partition) < END:
        records += (await client.getmany(timeout_ms=20, max_records=first)).get(partition, [])
        first = None if records else first
    return records


def fields(records):
    return [
        (each.topic, each.partition, each.offset, each.timestamp, each.key, each.value, list(each.headers))
        for each in records
    ]


@pytest.mark.parametrize(("committed", "count"), [(True, 9), (False, 18)])
def test_it_gives_the_same_records_from_any_offset(written, committed, count):
    topics, kafka, partition = written

    async def compare():
        level = "read_committed" if committed else "read_uncommitted"
        async with (
            consumer(kafka, partition, committed=committed) as ours,
            AIOKafkaConsumer(
                bootstrap_servers=topics.address, isolation_level=level, fetch_max_wait_ms=10
            ) as theirs,
        ):
            theirs.assign([partition])
            expected = await read(theirs, partition, 0)
            assert len(expected) == count and type(expected[0]) is not KafkaRecord
            for start in (0, 1, 5, 14):
                records = await read(ours, partition, start)
                assert {type(each) for each in records} == {KafkaRecord}
                assert fields(records) == fields(each for each in expected if each.offset >= start)
            assert fields(await read(ours, partition, 0, first=2)) == fields(expected)

    topics.run(compare())


def test_waiting_ends_with_a_fetch_and_leaves_its_records(written):
    topics, kafka, partition = written

    async def wait():
        async with consumer(kafka, partition) as client:
            client.seek(partition, 0)
            await asyncio.wait_for(wait_for_fetch(client, Signal(), 600), 60)
            assert (await client.getmany())[partition][0].offset == 0

    topics.run(wait())


def test_counting_partitions_leaves_out_a_missing_topic_and_does_not_create_it(written):
    topics, kafka, (name, _) = written

    async def count():
        async with Admin(kafka) as admin:
            return await admin.partition_counts_of([name, f"{name}-missing"])

    assert topics.run(count()) == {name: 1} and f"{name}-missing" not in topics.names()


def test_an_untaken_fetch_never_leaves_a_request_waiting_at_the_broker(written):
    topics, kafka, busy = written
    quiet = TopicPartition(f"{busy.topic}-quiet", 0)
    topics.create(quiet.topic)

    async def waits_of_requests_without_the_busy_partition():
        async with consumer(kafka, busy, quiet) as client:
            waits, fetcher = [], client._fetcher
            send = fetcher._proc_fetch_request

            def noted(assignment, node, request):
                waits.extend([request._max_wait_ms] * (busy in fetcher._records))
                return send(assignment, node, request)

            fetcher._proc_fetch_request = noted
            client.seek(busy, 0)
            client.seek(quiet, 0)
            while len(waits) < 3:
                await client.getmany(quiet, timeout_ms=50)
            return set(waits), len((await client.getmany(busy))[busy])

    assert topics.run(waits_of_requests_without_the_busy_partition()) == ({0}, 9)


def test_a_changed_byte_in_any_whole_batch_is_noticed():
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1000)
    builder.append(0, 0, b"key", b"value", [])
    batch = bytes(builder.build())
    damaged = batch.replace(b"value", b"valuE")
    assert _Batches(batch * 2).are_intact() and _Batches(batch + damaged[:-1]).are_intact()
    assert not _Batches(batch + damaged).are_intact() and not _Batches(damaged + batch).are_intact()

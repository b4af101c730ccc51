"""Connect, read committed records from given offsets, and send in whole batches."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from tailwatch.agents.kafka.fetching import quick_consumer
from tailwatch.agents.kafka.patches import patch_aiokafka
from tailwatch.agents.kafka.tokens import token_provider
from tailwatch.config.kafka import Kafka
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.storage.memory import budget

REQUEST_SECONDS = 30
TRANSIENT_ERRORS = (KafkaError, ConnectionError, TimeoutError)
"""The errors that are worth a retry."""

Message = tuple[bytes | None, bytes | None, Sequence[tuple[str, bytes | None]]]
"""Key, value and headers."""
Messages = Mapping[tuple[str, int], Sequence[Message]]
"""Messages by topic and partition."""

# aiokafka runs LZ4 at level 9, which is slower than either.
SMALLEST, QUICKEST = DefaultRecordBatch.CODEC_ZSTD, DefaultRecordBatch.CODEC_SNAPPY

BATCH_BYTES = 900_000
_STOP_SECONDS = 0.2
_stopping: set[asyncio.Task[None]] = set()

patch_aiokafka()


def connection(kafka: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": list(kafka.brokers),
        "client_id": kafka.prefix,
        "request_timeout_ms": REQUEST_SECONDS * 1000,
    }
    if kafka.tls:
        options |= {"security_protocol": "SSL", "ssl_context": kafka.tls.context()}
    if sasl := kafka.sasl:
        options |= {
            "security_protocol": "SASL_SSL" if kafka.tls else "SASL_PLAINTEXT",
            "sasl_mechanism": sasl.mechanism,
        }
        if sasl.password is None:
            options["sasl_oauth_token_provider"] = token_provider(sasl)
        else:
            options["sasl_plain_username"] = sasl.username
            options["sasl_plain_password"] = sasl.password.get_secret_value()
    return options


@asynccontextmanager
async def consumer(
    kafka: Kafka,
    *partitions: TopicPartition,
    group: str | None = None,
    committed: bool = True,
    partition_bytes: int | None = None,
) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a consumer that by default reads only committed records. Seek before reading from it.

    Do not assign it again. While its broker is away, that can silently end aiokafka's fetcher.
    """
    client = quick_consumer(
        **connection(kafka),
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed" if committed else "read_uncommitted",
        fetch_max_wait_ms=100,
        max_partition_fetch_bytes=partition_bytes or budget().fetch // 4,
        fetch_max_bytes=budget().fetch,
    )
    try:
        await client.start()
        if partitions:
            client.assign(partitions)
        yield client
    finally:
        await stop_client(client)


async def offsets(client: AIOKafkaConsumer, partition: TopicPartition) -> range:
    """The offsets that can be read now. Its end is never inside a transaction."""
    beginning = await client.beginning_offsets([partition])
    return range(beginning[partition], (await client.end_offsets([partition]))[partition])


async def read_range(
    client: AIOKafkaConsumer, partition: TopicPartition, wanted: range
) -> AsyncIterator[list[ConsumerRecord]]:
    client.seek(partition, wanted.start)
    while await client.position(partition) < wanted.stop:
        fetched = await client.getmany(timeout_ms=20)
        if records := [record for record in fetched.get(partition, ()) if record.offset < wanted.stop]:
            yield records


async def send_all(
    producer: AIOKafkaProducer,
    messages: Messages,
    *,
    transactional: bool = False,
    codecs: Mapping[str, int] | None = None,
    batch_bytes: int = BATCH_BYTES,
) -> dict[str, int]:
    """Returns, once all are acknowledged, the offset after the last message sent to each topic."""

    async def send(topic: str, partition: int, queue: Sequence[Message]) -> int:
        codec = (codecs or {}).get(topic, DefaultRecordBatch.CODEC_NONE)
        new_batch = partial(
            BatchBuilder, min(batch_bytes, BATCH_BYTES), codec, is_transactional=transactional
        )
        batches = list(_in_batches(queue, new_batch))
        for batch in batches:  # one at a time, so that none is written after one that failed
            sent = await (await producer.send_batch(batch, topic, partition=partition))
        return int(sent.offset + batches[-1].record_count())

    targets = [target for target, queue in messages.items() if queue]
    ends = await asyncio.gather(
        *(send(*target, messages[target]) for target in targets), return_exceptions=True
    )
    result = {}
    for (topic, _), end in zip(targets, ends, strict=True):
        if isinstance(end, BaseException):
            raise end
        result[topic] = end
    return result


def _in_batches(messages: Sequence[Message], new_batch: Callable[[], BatchBuilder]) -> Iterator[BatchBuilder]:
    """Fill batches through aiokafka's compiled builder, which saves two Python calls for each message."""
    now, done = wall_clock(), 0  # Kafka's retention goes by a record's time
    while done < len(messages):
        batch = new_batch()
        append, count = batch._builder.append, 0
        for key, value, headers in islice(messages, done, None):
            if append(count, now, key, value, [*headers]) is None:  # the first always fits
                break
            count += 1
        batch._relative_offset, done = count, done + count
        batch.close()
        yield batch


async def stop_client(client: AIOKafkaConsumer | AIOKafkaProducer | AIOKafkaAdminClient) -> None:
    """Stop a client, in the background if that takes long.

    Over TLS, or without its broker, a client can be slow to stop, and can raise a stray CancelledError.
    """
    if isinstance(client, AIOKafkaProducer) and (sending := client._sender.sender_task):
        sending.cancel()  # there is no public way to drop what a failure has left unsent
    stopping = asyncio.create_task(_stop(client))
    _stopping.add(stopping)
    stopping.add_done_callback(_stopping.discard)
    await asyncio.wait([stopping], timeout=_STOP_SECONDS)


async def _stop(client: AIOKafkaConsumer | AIOKafkaProducer | AIOKafkaAdminClient) -> None:
    try:
        async with asyncio.timeout(REQUEST_SECONDS):
            await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())
    except (Exception, asyncio.CancelledError):
        connections = client.client if isinstance(client, AIOKafkaProducer) else client._client
        with suppress(Exception, asyncio.CancelledError):
            await asyncio.wait_for(connections.close(), _STOP_SECONDS)

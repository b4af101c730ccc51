"""A rejected record as a dead letter: its own bytes, with its cause and place in headers."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, Message, consumer, offsets, read_range
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import Reject
from tailwatch.tables.log.dead_letters import Letter

MAX_VALUE_BYTES = 768 * 1024
_MAX_FIELD_BYTES = 2048
_MAX_HEADERS = 32


def dead_letter(reject: Reject) -> Message:
    record, cause = reject
    size = len(record.value or b"")
    key = record.key and record.key[:_MAX_FIELD_BYTES]
    headers = [
        (name[:256], value and value[:_MAX_FIELD_BYTES]) for name, value in record.headers[:_MAX_HEADERS]
    ]
    is_cut = size > MAX_VALUE_BYTES or key != record.key or headers != list(record.headers)
    facts = {
        "cause": cause,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
        "size": size,
        "truncated": "true" if is_cut else "false",
    }
    headers += [(f"tailwatch.{name}", str(fact).encode()) for name, fact in facts.items() if fact is not None]
    return key, record.value and record.value[:MAX_VALUE_BYTES], headers


class TopicLetters:
    """The workers' dead letters, which are in a topic. A letter's id is its offset."""

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self._kafka, self._partition = kafka, TopicPartition(topic, 0)

    async def starting_at(self, first: int) -> AsyncGenerator[Letter, None]:
        async with self._reading(self._partition) as (client, kept):
            wanted = range(min(max(first, kept.start), kept.stop), kept.stop)
            async for messages in read_range(client, self._partition, wanted):
                for letter in filter(None, map(_read_letter, messages)):
                    yield letter

    async def original(self, letter: Letter) -> PlainRecord | None:
        cut = letter.record
        if cut.topic not in self._kafka.sources or cut.offset is None:
            return None
        partition = TopicPartition(cut.topic, cut.partition)
        async with self._reading(partition) as (client, kept):
            if cut.offset not in kept:
                return None
            wanted = range(cut.offset, cut.offset + 1)
            found = [each async for some in read_range(client, partition, wanted) for each in some]
        for each in found:
            # A topic that was made again has another record at that offset.
            value = each.value or b""
            if (len(value), each.timestamp) == (letter.size, cut.timestamp) and value.startswith(
                cut.value or b""
            ):
                return PlainRecord(
                    value, each.key, each.headers, each.timestamp, cut.topic, cut.partition, each.offset
                )
        return None

    @asynccontextmanager
    async def _reading(self, partition: TopicPartition) -> AsyncIterator[tuple[AIOKafkaConsumer, range]]:
        try:
            async with consumer(self._kafka, partition) as client:
                yield client, await offsets(client, partition)
        except TRANSIENT_ERRORS as error:
            message = f"cannot read {partition.topic}: {type(error).__name__}"
            raise TailwatchError("unavailable", message) from None


def _read_letter(message: ConsumerRecord) -> Letter | None:
    """Parse a dead letter, or return None if it is not ours. Our headers follow the record's own."""
    headers = list(message.headers)
    try:
        ours = max(at for at, (name, _) in enumerate(headers) if name == "tailwatch.cause")
        facts = {name.removeprefix("tailwatch."): (fact or b"").decode() for name, fact in headers[ours:]}
        time, partition, offset = (
            int(facts[name]) if name in facts else None for name in ("timestamp", "partition", "offset")
        )
        size, is_cut = int(facts["size"]), facts["truncated"] == "true"
    except (KeyError, ValueError):
        return None
    record = PlainRecord(
        message.value, message.key, headers[:ours], time, facts.get("topic"), partition, offset
    )
    return Letter(message.offset, message.timestamp, facts["cause"], record, size, is_cut)

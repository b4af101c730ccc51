"""The reader: the Faust agent that fetches and decodes source partitions for a sequencer on another worker.

It serves one connection at a time, and a newer one replaces the last. Each connection gets a new consumer, so
all that it sends was fetched after the sequencer had checked that the topics were not replaced.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from aiohttp import web
from aiokafka import AIOKafkaConsumer, TopicPartition

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS, consumer
from tailwatch.agents.kafka.fetching import wait_for_fetch
from tailwatch.agents.worker.duty import Stream
from tailwatch.agents.worker.reading.fetches import Allowance, Fetch, take_fetches
from tailwatch.agents.worker.reading.link import (
    OPENING_SECONDS,
    Failure,
    Link,
    Piece,
    Progress,
    Ready,
    Records,
    Request,
    accept,
    answer,
    decoding_of,
)
from tailwatch.agents.worker.reading.plan import by_topic
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.sequencing.preparing import encode_records, prepare
from tailwatch.runtime.signals import Signal

_STEP_RECORDS = 400
"""So many records take a few milliseconds to decode. Then they are sent, and other work gets its turn."""
_LINGER_SECONDS = 0.004
"""The pause after a fetch that reached the end, so that records gather, unless the sequencer waits for them.
"""
_IDLE_SECONDS = 1
log = logging.getLogger(__name__)


class _Order:
    """What a sequencer has asked for over one connection, and how far that has got."""

    def __init__(self, link: Link, request: Request, transport: asyncio.Transport | None) -> None:
        self.link, self.request, self._transport = link, request, transport
        self.partitions = [TopicPartition(*each) for each in request.partitions]
        self.allowances = {each: Allowance(request.ahead_bytes) for each in self.partitions}
        self.sent_to: dict[TopicPartition, int] = {}
        """It is empty until the sequencer says where to start."""
        self._ends: dict[TopicPartition, int] = {}
        self.is_open = True
        self.changed = Signal()

    @property
    def is_awaited(self) -> bool:
        return any(self.sent_to[each] < end for each, end in self._ends.items())

    def note(self, progress: Progress) -> None:
        taken_to = dict(zip(self.partitions, progress.taken_to, strict=True))
        self.sent_to = self.sent_to or taken_to
        self._ends = dict(zip(self.partitions, progress.ends, strict=True))
        for partition, offset in taken_to.items():
            self.allowances[partition].release(offset)
        self.changed.fire()

    def close(self) -> None:
        """Drop the connection. That also ends a send to a sequencer that has frozen."""
        self.is_open = False
        self.changed.fire()
        if self._transport:
            self._transport.abort()


class Reader:
    """This worker's reader. `answer` takes the sequencer's connection, and `run` does the work."""

    def __init__(self, node: Node, kafka: Kafka) -> None:
        self._node, self._kafka, self._decoding = node, kafka, decoding_of(node.settings)
        self.partitions: list[TopicPartition] = []
        """The partitions that it is reading now."""
        self._order: _Order | None = None
        self._ordered = Signal()
        self._is_retired = False

    async def answer(self, request: web.Request) -> web.StreamResponse:
        key = self._node.replica.head.key
        socket = await accept(request)
        with suppress(ConnectionError, TimeoutError):
            link = await answer(socket, key)
            order = _Order(
                link, await asyncio.wait_for(link.receive(Request), OPENING_SECONDS), request.transport
            )
            if self._is_retired:
                await link.send(Failure("is stopping"))
            elif order.request.decoding != self._decoding:
                await link.send(Failure("has another version of Tailwatch, or other sources"))
            else:
                await self._attend(order)
        return socket

    async def run(self, stream: Stream) -> None:
        while True:
            order = self._order
            if order is None:
                await self._ordered.wait()
                continue
            try:
                await self._serve(order, stream)
            except TRANSIENT_ERRORS as error:
                with suppress(ConnectionError):
                    await order.link.send(Failure(f"cannot read from Kafka ({type(error).__name__})"))
            finally:
                self.partitions = []
            while order.is_open:  # the sequencer closes it, once it has read why
                await order.changed.wait()

    def retire(self) -> None:
        """Send the sequencer away, because the worker is stopping."""
        self._is_retired = True
        self._replace(None)

    async def _attend(self, order: _Order) -> None:
        self._replace(order)
        try:
            while True:
                order.note(await order.link.receive(Progress))
        finally:
            if self._order is order:
                self._replace(None)

    def _replace(self, order: _Order | None) -> None:
        if self._order:
            self._order.close()
        self._order = order
        self._ordered.fire()

    async def _serve(self, order: _Order, stream: Stream) -> None:
        async with consumer(
            self._kafka, *order.partitions, partition_bytes=order.request.fetch_bytes
        ) as client:
            await order.link.send(Ready())
            while order.is_open and not order.sent_to:
                await order.changed.wait()
            if not order.is_open:
                return
            for partition, offset in order.sent_to.items():
                client.seek(partition, offset)
            self.partitions = order.partitions
            for topic, numbers in by_topic(order.partitions).items():
                log.info("reading %s partitions %s", topic, ", ".join(map(str, numbers)))
            async for fetches in stream(_fetches(order, client)):
                await self._send(order, fetches)

    async def _send(self, order: _Order, fetches: Mapping[TopicPartition, Fetch]) -> None:
        node, pieces, count = self._node, list[Piece](), 0
        for index, partition in enumerate(order.partitions):
            if (fetch := fetches.get(partition)) is None:
                continue
            if node.registries.serves(partition.topic):
                # A record whose schema is still missing goes as it came, and waits at the sequencer.
                await node.registries.ready(fetch.records, is_awaited=False)
            node.vitals.records_read += len(fetch.records)
            for start in range(0, len(fetch.records) or 1, _STEP_RECORDS):
                end = start + _STEP_RECORDS
                position = fetch.records[end].offset if end < len(fetch.records) else fetch.position
                records = prepare(fetch.records[start:end], node.sequencing)
                pieces.append(Piece(index, order.sent_to[partition], position, encode_records(records)))
                order.allowances[partition].spend(len(pieces[-1].records), position)
                order.sent_to[partition] = position
                if (count := count + len(records)) >= _STEP_RECORDS:
                    await order.link.send(Records(pieces))
                    await asyncio.sleep(0)
                    pieces, count = [], 0
        if pieces:
            await order.link.send(Records(pieces))


async def _fetches(order: _Order, client: AIOKafkaConsumer) -> AsyncIterator[dict[TopicPartition, Fetch]]:
    """Yield each fetch of the partitions in which the reader is not too far ahead."""
    while order.is_open:
        allowed = [each for each in order.partitions if not order.allowances[each].is_spent]
        fetches = await take_fetches(client, allowed)
        if moved := {each: fetch for each, fetch in fetches.items() if fetch.position > order.sent_to[each]}:
            yield moved
            if all(fetch.position >= fetch.end for fetch in moved.values()) and not order.is_awaited:
                await order.changed.wait(_LINGER_SECONDS)
        else:
            await wait_for_fetch(client, order.changed, _IDLE_SECONDS)

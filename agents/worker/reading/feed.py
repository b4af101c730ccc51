"""Where the sequencer gets each partition's next records: from its reader, or else from its own consumer.

While readers are in use, each partition has an inbox, which fills while the sequencer commits. Readers are
never equally quick, and a quick one's records must not overtake a slow one's in the merge. So `take` does
this:

1. It waits until some inbox has records.
2. It asks Kafka where all partitions end now.
3. It hands over what has come, with those ends, but nothing that lies beyond them.

So the merge knows of every record that may be earlier than those in hand. It goes only as far as the reader
that is furthest behind, and waits for one that has sent nothing yet. After a second of that the sequencer
gives the reader up, and reads its partitions itself until the reader can be reached again.
"""

import asyncio
import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.fetching import wait_for_fetch
from tailwatch.agents.worker.reading.fetches import Allowance, Fetch, partition_bytes, take_fetches
from tailwatch.agents.worker.reading.line import Line, Session
from tailwatch.agents.worker.reading.link import LinkError, Piece, Progress, Request, decoding_of
from tailwatch.agents.worker.reading.plan import ReadingPlan
from tailwatch.pipeline.sequencing.preparing import decode_records
from tailwatch.runtime.signals import Signal
from tailwatch.tables.storage.memory import budget

_PATIENCE_SECONDS = 1
"""How long a reader may owe records and send none."""
_FEW_RECORDS, _TOP_UP_SECONDS = 4, 0.02
log = logging.getLogger(__name__)


class Feed:
    """Hands over what one consumer fetches."""

    def __init__(self, client: AIOKafkaConsumer) -> None:
        self._client = client

    @property
    def is_spread(self) -> bool:
        """Whether there are readers, whose records keep coming in while the sequencer commits."""
        return False

    async def open(self, offsets: Mapping[TopicPartition, int]) -> None:
        for partition, offset in offsets.items():
            self._client.seek(partition, offset)

    async def ends(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        ends: dict[TopicPartition, int] = await self._client.end_offsets(partitions)
        return ends

    async def take(self, partitions: Sequence[TopicPartition], wait_ms: int) -> dict[TopicPartition, Fetch]:
        """Take the next records of these partitions. If there are none, wait this long for some."""
        return await take_fetches(self._client, partitions, wait_ms)


class _Inbox:
    """The records of one partition that have been read ahead of the merge."""

    def __init__(self, offset: int, ahead_bytes: int) -> None:
        self.records: list[Any] = []
        self.taken_to = self.fetched_to = self.end = offset
        self.allowance = Allowance(ahead_bytes)
        self.session: Session | None = None
        """The connection that fills it. Without one, the sequencer's own consumer does."""
        self.owed_since: float | None = None

    @property
    def has_news(self) -> bool:
        return self.fetched_to > self.taken_to

    @property
    def is_owed(self) -> bool:
        """Whether Kafka has more records, and it has room for them."""
        return self.fetched_to < self.end and not self.allowance.is_spent

    def add(self, records: Sequence[Any], position: int, size: int) -> None:
        self.records += records
        self.allowance.spend(size, position)
        self.fetched_to, self.owed_since = position, None

    def take(self) -> Fetch:
        self.taken_to = min(self.fetched_to, self.end)
        count = bisect_left(self.records, self.taken_to, key=attrgetter("offset"))
        records, self.records = self.records[:count], self.records[count:]
        self.allowance.release(self.taken_to)
        return Fetch(records, self.taken_to, self.end)


class SpreadFeed(Feed):
    """Hands over records, most of them prepared, from the readers of the plan as far as they work."""

    def __init__(
        self, node: Node, plan: ReadingPlan, client: AIOKafkaConsumer, asker: AIOKafkaConsumer
    ) -> None:
        """`asker` only asks for ends. On the client's connection that would queue behind a waiting fetch."""
        super().__init__(client)
        self._node, self._plan, self._asker = node, plan, asker
        self._inboxes: dict[TopicPartition, _Inbox] = {}
        self._lines: dict[str, Line] = {}
        self._sessions: list[Session] = []
        """The connections that are in use."""
        self._changed = Signal()
        self._is_open = asyncio.Event()
        self._ahead_bytes = 0

    @property
    def is_spread(self) -> bool:
        return bool(self._lines or self._sessions) or any(inbox.has_news for inbox in self._inboxes.values())

    @property
    def own_partitions(self) -> list[TopicPartition]:
        return [partition for partition, inbox in self._inboxes.items() if inbox.session is None]

    def faults(self) -> list[str]:
        return [fault for line in self._lines.values() if (fault := line.fault)]

    async def open(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Give the readers a moment to connect, so that a backlog is spread from its start."""
        self._ahead_bytes = budget().fetch // 2 // len(offsets)
        self._inboxes = {each: _Inbox(offset, self._ahead_bytes) for each, offset in offsets.items()}
        self._is_open.set()
        deadline = time.monotonic() + _PATIENCE_SECONDS / 2
        while time.monotonic() < deadline and not all(
            (line := self._lines.get(url)) and (line.session or line.fault) for url in self._wanted_lines()
        ):
            await self._changed.wait(deadline - time.monotonic())
        await super().open(offsets)
        self._route()

    async def keep_connected(self) -> None:
        """Keep a line to each reader of the plan, until cancelled."""
        await self._is_open.wait()
        node, decoding, tasks = self._node, decoding_of(self._node.settings), dict[str, asyncio.Task[None]]()
        async with asyncio.TaskGroup() as group:
            while True:
                wanted = self._wanted_lines()
                for url in [url for url, line in self._lines.items() if line.partitions != wanted.get(url)]:
                    del self._lines[url]
                    tasks.pop(url).cancel()
                for url in wanted.keys() - self._lines.keys():
                    request = Request(
                        decoding, wanted[url], partition_bytes(len(self._inboxes)), self._ahead_bytes
                    )
                    self._lines[url] = Line(node, url, request, self._receive, self._changed)
                    tasks[url] = group.create_task(self._lines[url].run())
                await self._plan.changed.wait()

    async def ends(self, partitions: Sequence[TopicPartition]) -> dict[TopicPartition, int]:
        ends: dict[TopicPartition, int] = await self._asker.end_offsets(partitions)
        for partition in ends.keys() & self._inboxes.keys():
            self._inboxes[partition].end = max(self._inboxes[partition].end, ends[partition])
        return ends

    async def take(self, partitions: Sequence[TopicPartition], wait_ms: int) -> dict[TopicPartition, Fetch]:
        self._route()
        if not self.is_spread:
            return await self._take_directly(partitions, wait_ms)
        wanted = [self._inboxes[each] for each in partitions]
        if await self._gather(lambda: any(inbox.has_news for inbox in wanted), wait_ms / 1000):
            await self.ends(list(self._inboxes))
            await self._top_up(wanted)
        fetches = {each: Fetch((), inbox.taken_to, inbox.end) for each, inbox in self._inboxes.items()}
        moved = {self._inboxes[each].session for each in partitions if self._inboxes[each].has_news}
        fetches |= {each: self._inboxes[each].take() for each in partitions}
        for session in filter(None, moved):
            self._report(session)
        return fetches

    async def _top_up(self, inboxes: Sequence[_Inbox]) -> None:
        """Wait a moment for more of the partitions whose last record may be old, and would cut the merge
        short.

        Those are the ones with few records, and our own, which were fetched as the last commit began.
        """
        stale = {
            inbox: inbox.fetched_to
            for inbox in inboxes
            if inbox.is_owed and (inbox.session is None or len(inbox.records) < _FEW_RECORDS)
        }
        for session in filter(None, {inbox.session for inbox in stale}):
            self._report(session)
        if stale:
            await self._gather(
                lambda: all(each.fetched_to > old for each, old in stale.items()), _TOP_UP_SECONDS
            )

    async def _take_directly(
        self, partitions: Sequence[TopicPartition], wait_ms: int
    ) -> dict[TopicPartition, Fetch]:
        fetches = await super().take(partitions, wait_ms)
        for partition, fetch in fetches.items():
            inbox = self._inboxes[partition]
            inbox.taken_to = inbox.fetched_to = fetch.position
            inbox.end = max(inbox.end, fetch.position, fetch.end)
            fetches[partition] = fetch._replace(records=self._prepared(partition, fetch.records))
        return fetches

    async def _gather(self, is_enough: Callable[[], bool], seconds: float) -> bool:
        """Let the inboxes fill until they have enough, or for so long. Returns whether they have."""
        deadline = time.monotonic() + seconds
        while True:
            own = [each for each in self.own_partitions if not self._inboxes[each].allowance.is_spent]
            for partition, (records, position, _) in (await take_fetches(self._client, own)).items():
                if position > self._inboxes[partition].fetched_to:
                    size = sum(len(each.value or b"") + len(each.key or b"") for each in records)
                    self._inboxes[partition].add(self._prepared(partition, records), position, size)
            if (has_enough := is_enough()) or (left := deadline - time.monotonic()) <= 0:
                return has_enough
            await wait_for_fetch(self._client, self._changed, left)
            self._route()

    def _prepared(self, partition: TopicPartition, records: Sequence[Any]) -> Sequence[Any]:
        """Prepare only Kessel's usual records, which that makes smaller.

        Decoding all of any other fetch would take seconds, and many times its size. A draft decodes only what
        it has room for.
        """
        if not records or partition.topic not in self._node.sequencing.sources:  # heartbeats are no events
            return records
        self._node.vitals.records_read += len(records)
        return self._node.sequencing.with_usual_prepared(records)

    def _receive(self, session: Session, piece: Piece) -> None:
        inbox = self._inboxes[session.partitions[piece.index]]
        if inbox.session is session:
            if piece.start != inbox.fetched_to:
                raise LinkError(f"sent offset {piece.start} where {inbox.fetched_to} was due")
            inbox.add(decode_records(piece.records), piece.position, len(piece.records))

    def _route(self) -> None:
        """Take partitions back from the readers that have failed, and give them to those that are ready."""
        for session in self._overdue():
            session.close("has sent nothing for too long")
        for session in [each for each in self._sessions if not each.is_open]:
            self._sessions.remove(session)
            for partition in session.partitions:
                self._inboxes[partition].session = None
                self._client.seek(partition, self._inboxes[partition].fetched_to)
            self._client.resume(*session.partitions)
        for line in self._lines.values():
            if line.session and not any(self._inboxes[each].session for each in line.partitions):
                self._start(line.session)

    def _start(self, session: Session) -> None:
        self._sessions.append(session)
        self._client.pause(*session.partitions)
        for partition in session.partitions:
            inbox = self._inboxes[partition]
            inbox.session, inbox.owed_since = session, None
            self._client.seek(partition, inbox.fetched_to)  # this drops what the consumer has fetched ahead
        session.start([self._inboxes[each].fetched_to for each in session.partitions])

    def _overdue(self) -> Iterator[Session]:
        now = time.monotonic()
        for inbox in self._inboxes.values():
            if inbox.session and inbox.is_owed:
                inbox.owed_since = inbox.owed_since or now
                if now - inbox.owed_since > _PATIENCE_SECONDS:
                    yield inbox.session

    def _report(self, session: Session) -> None:
        inboxes = [self._inboxes[each] for each in session.partitions]
        session.report(Progress([each.taken_to for each in inboxes], [each.end for each in inboxes]))

    def _wanted_lines(self) -> dict[str, list[TopicPartition]]:
        """The plan may still name partitions that are gone."""
        known = self._inboxes
        lines = {url: [each for each in dealt if each in known] for url, dealt in self._plan.readers.items()}
        return {url: partitions for url, partitions in lines.items() if partitions}

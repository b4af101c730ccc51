"""Read every partition of the source topics from stored offsets, merged by time."""

import asyncio
import time
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, islice
from math import inf

from aiokafka import ConsumerRecord, TopicPartition

from tailwatch.agents.host.registries import Registries
from tailwatch.agents.worker.reading.feed import Feed
from tailwatch.pipeline.basics.times import believable
from tailwatch.pipeline.sequencing.sequencer import Draft
from tailwatch.pipeline.sequencing.stamping import stated_time
from tailwatch.runtime.clock import wall_clock

_TICK_SECONDS = 1
_WAIT_MS = 200
_MERGED_AT_ONCE, _LEAST_FROM_A_QUEUE = 1024, 128
_TOP_UP_MS, _LONGEST_TOP_UP_MS = 5, 25


class Queue:
    """The records of one partition that have been fetched, but are not in the log yet."""

    def __init__(self, offset: int, end: int) -> None:
        self.records: deque[ConsumerRecord] = deque()
        self.unread: list[ConsumerRecord] = []
        """The records after those, which wait for their schemas. Until then the partition counts as silent.
        """
        self.fetched_to = offset
        self.end = end
        """The partition's end, as last heard."""
        self.refill_at = 0
        self.was_cut_short = False
        """Whether the last fetch left records behind, as it does in a backlog."""
        self._stated: tuple[int, int | None] = -1, None

    def take(self, most: int) -> list[ConsumerRecord]:
        take_first = self.records.popleft
        return [take_first() for _ in range(min(most, len(self.records)))]

    def stated_time(self, draft: Draft) -> int | None:
        """The event time inside the first record. It is cached, since finding it takes a decode."""
        record = self.records[0]
        if self._stated[0] != record.offset:
            self._stated = record.offset, stated_time(draft, record)
        return self._stated[1]

    @property
    def next_offset(self) -> int:
        waiting = self.records or self.unread
        return int(waiting[0].offset) if waiting else self.fetched_to

    def is_read_to(self, end: int) -> bool:
        """Whether it has handed out all that it can before this offset."""
        return self.next_offset >= end or bool(self.unread and not self.records)

    @property
    def has_more(self) -> bool:
        """Whether the partition has records that could be fetched and read now."""
        return self.fetched_to < self.end and not self.unread

    @property
    def is_awaited(self) -> bool:
        """Whether the merge must wait for its next record, which is unfetched and may be the earliest."""
        return not self.records and self.has_more


class SourceReader(ABC):
    """Takes records from the feed into a queue for each partition. A subclass decides when they go on."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.registries: Registries | None = None
        self.last_read: dict[TopicPartition, tuple[int, int]] = {}
        """The offset and the timestamp of the last record that was fetched from each partition."""
        self._queues: dict[TopicPartition, Queue] = {}
        self._probed_at = float("-inf")
        self._probe: tuple[int, Mapping[TopicPartition, int]] | None = None

    async def open(
        self, partitions: Sequence[TopicPartition], offsets: Mapping[str, Mapping[int, int]]
    ) -> None:
        """Seek to the offsets that `resuming.py` has worked out. A partition without one starts at 0."""
        starts = {each: offsets.get(each.topic, {}).get(each.partition, 0) for each in partitions}
        await self._feed.open(starts)
        ends = await self._feed.ends(partitions)
        self._queues = {each: Queue(offset, ends[each]) for each, offset in starts.items()}

    @property
    def offsets(self) -> dict[TopicPartition, int]:
        """For each partition, the first offset that has not been handed out."""
        return {partition: queue.next_offset for partition, queue in self._queues.items()}

    def lag(self) -> dict[str, int]:
        """By topic, the offsets that have yet to be handed out, as far as their end has been heard of."""
        lag: Counter[str] = Counter()
        for partition, queue in self._queues.items():
            lag[partition.topic] += max(queue.end - queue.next_offset, 0)
        return dict(lag)

    @abstractmethod
    async def read(self) -> bool:
        """Returns whether there is something to `fill` a draft with."""

    @abstractmethod
    def fill(self, draft: Draft) -> None:
        """Adds the records that may go next, as far as it has room, and perhaps a tick."""

    def _of(self, topics: Collection[str]) -> list[Queue]:
        return [queue for partition, queue in self._queues.items() if partition.topic in topics]

    async def _fetch(self, wait: bool) -> bool:
        """Returns whether any partition got further."""
        queues, moved = self._queues, False
        if self._probe is None and time.monotonic() - self._probed_at >= _TICK_SECONDS:
            # A tick needs the broker to confirm that there are no more records. Silence could be an outage.
            self._probed_at, wall = time.monotonic(), wall_clock()
            self._probe = wall, await self._feed.ends(list(queues))
            for partition, end in self._probe[1].items():
                queues[partition].end = max(queues[partition].end, end)
            wait = False
        for queue in queues.values():
            moved |= await self._admit(queue)
        wanted = [
            each
            for each, queue in queues.items()
            if len(queue.records) <= queue.refill_at and not queue.unread
        ]
        wait = wait and not moved
        if wanted:
            moved |= await self._take(wanted, 0)
            if not moved:
                moved = wait and await self._take(wanted, self._wait_ms())
            elif not (self._feed.is_spread or any(queue.was_cut_short for queue in queues.values())):
                # These were prefetched as the last commit began. Fetch newer ones too, to save them a commit.
                await self._take(wanted, self._top_up_ms())
        elif wait:
            await asyncio.sleep(self._wait_ms() / 1000)
        return moved

    async def _take(self, partitions: Sequence[TopicPartition], wait_ms: int) -> bool:
        moved = False
        for partition, (records, position, end) in (await self._feed.take(partitions, wait_ms)).items():
            queue = self._queues[partition]
            if records:
                if self.registries and self.registries.serves(partition.topic):
                    queue.unread += records
                    await self._admit(queue)
                else:
                    queue.records.extend(records)
                # A partition that is ahead of a slower reader's keeps much of what it got, and still needs
                # more.
                queue.refill_at = len(records) // (1 if self._feed.is_spread else 2)
                self.last_read[partition] = records[-1].offset, records[-1].timestamp
            moved |= position != queue.fetched_to
            queue.was_cut_short = position < end
            queue.fetched_to, queue.end = position, max(queue.end, end)
        return moved

    async def _admit(self, queue: Queue) -> bool:
        """Queue the records whose schemas are known, and return whether there were any."""
        if not (self.registries and queue.unread):
            return False
        count = await self.registries.ready(queue.unread, is_awaited=False)
        queue.records.extend(queue.unread[:count])
        del queue.unread[:count]
        return count > 0

    def _has_tick(self) -> bool:
        if self._probe is None:
            return False
        return all(self._queues[partition].is_read_to(end) for partition, end in self._probe[1].items())

    def _wait_ms(self) -> int:
        until_probe = (self._probed_at + _TICK_SECONDS - time.monotonic()) * 1000
        return _WAIT_MS if self._probe else max(1, min(_WAIT_MS, int(until_probe) + 1))

    def _top_up_ms(self) -> int:
        """How long to wait for newer records. It is longer under load, when the broker is slower."""
        in_hand = sum(len(queue.records) for queue in self._queues.values())
        return min(_TOP_UP_MS + in_hand // 4, _LONGEST_TOP_UP_MS)

    def _can_merge(self) -> bool:
        queues = self._queues.values()
        return any(queue.records for queue in queues) and not any(queue.is_awaited for queue in queues)

    def _merge(self) -> list[ConsumerRecord]:
        """Take some of the earliest records. One whose timestamp is not believable goes at once.

        The queues may hold many batches' worth, and whatever the draft has no room for is merged again.
        """
        ready = [queue for queue in self._queues.values() if queue.records]
        most = max(_MERGED_AT_ONCE // len(ready), _LEAST_FROM_A_QUEUE)
        if len(ready) == 1:
            return ready[0].take(most)
        # A merge equals a stable sort by each queue's running maximum, up to where a queue runs empty.
        wall, merged, times = wall_clock(), list[ConsumerRecord](), list[int]()
        reached = [_latest_so_far(islice(queue.records, most), wall) for queue in ready]
        dry = [
            (reached[number][-1], number)
            for number, queue in enumerate(ready)
            if queue.has_more or len(queue.records) > most
        ]
        last, last_queue = min(dry, default=(inf, 0))
        for number, (queue, latest) in enumerate(zip(ready, reached, strict=True)):
            count = (bisect_right if number <= last_queue else bisect_left)(latest, last)
            merged += queue.take(count)
            times += latest[:count]
        return [merged[at] for at in sorted(range(len(merged)), key=times.__getitem__)]

    def _put_back(self, records: Sequence[ConsumerRecord]) -> None:
        """Return the end of a merge to the queues."""
        queues: Mapping[tuple[str, int], Queue] = self._queues  # a plain tuple is quicker to make
        for record in reversed(records):
            queues[record.topic, record.partition].records.appendleft(record)


def _latest_so_far(records: Iterable[ConsumerRecord], wall: int) -> list[int]:
    times = [record.timestamp for record in records]
    if max(times) > wall:
        times = [time if believable(time, wall) else -1 for time in times]
    return times if times == sorted(times) else list(accumulate(times, max))

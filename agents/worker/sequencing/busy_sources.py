"""Read the sources when there is no heartbeat topic.

If a topic that was busy falls silent, its connector has probably stalled, so the clock waits for it.
`pipeline/sequencing/stamping.py` has the rules.
"""

from typing import NamedTuple

from tailwatch.agents.worker.reading.feed import Feed
from tailwatch.agents.worker.sequencing.sources import Queue, SourceReader
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.basics.times import believable
from tailwatch.pipeline.clock.activity import LONGEST_GAP
from tailwatch.pipeline.sequencing import stamping
from tailwatch.pipeline.sequencing.sequencer import Draft


class _Next(NamedTuple):
    """The first record of a queue."""

    time: int
    """The record's time on the log's clock."""
    sent: int
    is_backlog: bool
    queue: Queue


class BusyReader(SourceReader):
    """Reads without heartbeats. While the clock waits for one topic, the others' records stay queued."""

    def __init__(self, feed: Feed, kafka: Kafka, clock: int) -> None:
        super().__init__(feed)
        # Agent sessions come and go, and the end of one must not hold up Kessel's events.
        self._floors = dict.fromkeys(
            [*kafka.source_topics, *kafka.declared_topics] or kafka.session_topics, clock
        )
        """For each source, when it was last known to have no more records."""
        self._heard_at = 0
        """When the broker was last asked for the partitions' ends."""
        self._is_held = False

    async def read(self) -> bool:
        """This returns True at least once a second, so that a stalled source does not look like a hang."""
        if self._is_held:
            return await self._fetch(wait=True) or self._probe is not None
        await self._fetch(wait=not (self._can_merge() or self._has_tick()))
        return self._can_merge() or self._has_tick()

    def fill(self, draft: Draft) -> None:
        """Add the records that the draft has room for, and a tick if those were the last."""
        draft.activity = {topic: pulse for topic, pulse in draft.activity.items() if topic in self._floors}
        self._is_held = False
        while self._can_merge() and not (draft.is_full or self._is_held):
            if any(pulse.is_waiting for pulse in draft.activity.values()):
                self._is_held = not self._add_next(draft)
            else:
                records = self._merge()
                self._put_back(records[stamping.add_usual(draft, records, self._floors) :])
        if self._probe and (self._is_held or self._has_tick()):
            (self._heard_at, ends), self._probe = self._probe, None
            unread = {each.topic for each, end in ends.items() if not self._queues[each].is_read_to(end)}
            silent = self._floors.keys() - unread
            self._floors |= dict.fromkeys(silent, self._heard_at)
            if unread:
                stamping.note_silence(draft, silent, self._heard_at)
            else:
                stamping.tick(draft, self._heard_at)

    def _add_next(self, draft: Draft) -> bool:
        """Adds the earliest record by its own time, unless an earlier one may still be on its way."""
        heads = [self._next_of(queue, draft) for queue in self._queues.values() if queue.records]
        now = min(head.sent for head in heads)
        draft.activity = {topic: stamping.activity_at(draft, topic, now) for topic in draft.activity}
        head = min(heads, key=lambda head: (head.time, head.sent))
        record = head.queue.records[0]
        if self._may_be_overtaking(head, draft):
            return False
        if head.is_backlog:
            stamping.add_backlog(draft, record.topic, record, head.sent, head.queue.stated_time(draft))
        else:
            stamping.add_prompt(draft, [record], [head.sent], self._floors)
        head.queue.records.popleft()
        return True

    def _next_of(self, queue: Queue, draft: Draft) -> _Next:
        record, wall = queue.records[0], draft.wall
        timestamp = min(record.timestamp, wall) if believable(record.timestamp, wall) else draft.clock
        sent = max(timestamp, self._floors.get(record.topic, 0))
        pulse = stamping.activity_at(draft, record.topic, sent)
        if not pulse.is_waiting:
            return _Next(timestamp, sent, False, queue)
        time = stamping.backlog_time(pulse, record, sent, queue.stated_time(draft))
        return _Next(pulse.clock_limit if time is None else time, sent, True, queue)

    def _may_be_overtaking(self, head: _Next, draft: Draft) -> bool:
        own_topic = head.queue.records[0].topic
        for topic, pulse in draft.activity.items():
            if not pulse.is_waiting or head.time <= pulse.clock_limit:
                continue
            has_records = [bool(queue.records) for queue in self._of([topic])]
            if topic != own_topic:
                is_missing = not any(has_records)
            else:
                # A partition that looks empty may have its share of the backlog still on the way.
                is_recent = self._heard_at - head.sent < LONGEST_GAP
                is_missing = is_recent and not all(has_records) and not pulse.is_fresh(head.sent, head.time)
            if is_missing:
                return True
        return False

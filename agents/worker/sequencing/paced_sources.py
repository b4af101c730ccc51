"""Read the sources with the connector's heartbeats as a watermark, so that its delays make no event late."""

import logging

import msgspec
from aiokafka import ConsumerRecord

from tailwatch.agents.host.vitals import ConnectorState
from tailwatch.agents.worker.reading.feed import Feed
from tailwatch.agents.worker.sequencing.sources import Queue, SourceReader
from tailwatch.config.kafka import Kafka
from tailwatch.pipeline.basics.times import believable, format_time
from tailwatch.pipeline.clock.activity import DEFAULT_WAIT
from tailwatch.pipeline.clock.heartbeats import ConnectorProgress
from tailwatch.pipeline.decoding.records import UnreadableError
from tailwatch.pipeline.decoding.wrapping import unwrap_value
from tailwatch.pipeline.sequencing.sequencer import Draft

log = logging.getLogger(__name__)


class _Heartbeat(msgspec.Struct):
    ts_ms: int


class PacedReader(SourceReader):
    """Reads with heartbeats. Records of the other topics wait for them too, since there is one clock."""

    def __init__(self, feed: Feed, kafka: Kafka, clock: int) -> None:
        assert kafka.heartbeat_topic is not None
        super().__init__(feed)
        self._kafka, self._topic = kafka, kafka.heartbeat_topic
        self._pace = ConnectorProgress(kafka.heartbeat_timeout, clock)
        self._heard_at = 0
        """When the broker was last asked for the partitions' ends."""
        self._now = self._began = clock
        """The times up to which, and from which, the connector's topics have been read.

        Its silence is measured by these, so that our own lag does not count against it.
        """
        self._has_more = False
        self._is_stalled = False

    def connector(self) -> ConnectorState:
        silence = max(self._now - max(self._pace.beat, self._began), 0)
        delay = max(silence, self._now - (self._pace.clock_limit or self._began))
        is_silent = silence > self._pace.timeout
        has_beaten = any(queue.end for queue in self._of([self._topic]))
        of_kessel = self._of(self._kafka.source_topics)
        lacks_events = has_beaten and bool(of_kessel) and not any(queue.end for queue in of_kessel)
        return ConnectorState(self._topic, delay / 1000, silence / 1000, is_silent, lacks_events)

    async def read(self) -> bool:
        """This returns True at least once a second, so that a stalled source does not look like a hang."""
        arrived = await self._fetch(wait=not self._has_more)
        if self._probe:
            (self._heard_at, _), self._probe = self._probe, None
            return True
        return arrived or self._has_more

    def fill(self, draft: Draft) -> None:
        self._has_more, draft.activity = False, {}
        sources = self._connectors_own()
        others = [queue for queue in self._of(self._kafka.sources) if queue not in sources]
        connector = sources + self._of([self._topic])
        if any(queue.is_awaited for queue in self._queues.values()):
            return
        if any(queue.unread for queue in sources):
            return  # a heartbeat must not take the clock past the records that wait for their schemas
        while queue := _earliest(connector, draft.wall):
            record = queue.records[0]
            sent = min(record.timestamp, draft.wall)
            if not believable(record.timestamp, draft.wall):
                pace, sent = self._pace, self._now
            elif record.topic == self._topic:
                pace = self._pace.after_heartbeat(sent, _heartbeat_time(record, sent))
            elif self._pace.is_prompt(sent):
                pace = self._pace.after_record(sent, sent)
            else:
                queue = self._first_of_backlog(queue, sources, draft)
                record = queue.records[0]
                sent = min(record.timestamp, draft.wall)
                pace = self._pace.after_record(sent, queue.stated_time(draft))
                if pace.behind and self._may_be_overtaking(sent, sources):
                    break
            if others and not self._release(draft, others, pace.clock_limit):
                return
            if record.topic != self._topic:
                if sent > pace.clock_limit == self._pace.clock_limit > draft.clock:
                    draft.tick(pace.clock_limit)  # the record will not bring the clock here itself
                if not _add(draft, record, pace.clock_limit):
                    self._has_more = True
                    return
            queue.records.popleft()
            self._pace = pace
            self._reach(sent)
            if queue.is_awaited:
                return
        else:
            self._reach(self._heard_at)
        horizon = self._pace.clock_limit
        if self._release(draft, others, horizon) and (tick := min(horizon, self._heard_at)) > draft.clock:
            draft.tick(tick)
        self._log_change()
        if not self._is_stalled:
            draft.waits_until = 0
        elif self._now >= self._heard_at and draft.waits_until - draft.wall < DEFAULT_WAIT // 2:
            draft.waits_until = draft.wall + DEFAULT_WAIT  # renewed for as long as the stall lasts

    def _connectors_own(self) -> list[Queue]:
        """The heartbeats are those of Kessel's connector or, without one, of the Debezium sources'."""
        tables = [topic for topic, format in self._kafka.declared_topics.items() if format == "debezium"]
        return self._of(self._kafka.source_topics) or self._of(tables)

    def _reach(self, time: int) -> None:
        self._now, self._began = max(self._now, time), self._began or max(time, 0)

    def _first_of_backlog(self, earliest: Queue, sources: list[Queue], draft: Draft) -> Queue:
        """Minutes of backlog can share a millisecond of Kafka's time, so partitions merge by event time."""
        ready = [queue for queue in sources if queue.records]
        if len(ready) == 1 or earliest.stated_time(draft) is None:
            return earliest
        dated = {queue: time for queue in ready if (time := queue.stated_time(draft)) is not None}
        first = min(dated, key=dated.__getitem__)
        # A delete states no time, and the records behind it may be earlier still.
        limit = first.records[0].timestamp
        return next((q for q in ready if q not in dated and q.records[0].timestamp <= limit), first)

    def _may_be_overtaking(self, sent: int, sources: list[Queue]) -> bool:
        """Whether a partition that looks empty may have its share of the backlog still on the way."""
        return self._heard_at - sent < self._pace.timeout and not all(queue.records for queue in sources)

    def _release(self, draft: Draft, others: list[Queue], until: int) -> bool:
        """Add the other topics' records up to the time `until`, and return whether all of them were added."""
        while queue := _earliest(others, draft.wall):
            record = queue.records[0]
            if record.timestamp > until and believable(record.timestamp, draft.wall):
                break
            if not _add(draft, record, until):
                self._has_more = True
                return False
            queue.records.popleft()
            if queue.is_awaited:
                return False
        return True

    def _log_change(self) -> None:
        state, pace = self.connector(), self._pace
        if not self._is_stalled and state.is_silent:
            self._is_stalled = True
            log.warning(
                "no heartbeats on %s; the clock waits at %s", self._topic, format_time(pace.clock_limit)
            )
        elif self._is_stalled and not (state.is_silent or pace.behind):
            self._is_stalled = False
            log.info("the connector has caught up")


def _add(draft: Draft, record: ConsumerRecord, horizon: int) -> bool:
    return bool(draft.add([record], None if 0 <= record.timestamp <= horizon else horizon))


def _earliest(queues: list[Queue], wall: int) -> Queue | None:
    """The queue with the earliest record. One without a believable time goes first, so it blocks nothing."""
    earliest, least = None, 0
    for queue in queues:
        if queue.records:
            timestamp = queue.records[0].timestamp
            if timestamp > wall and not believable(timestamp, wall):
                return queue
            if earliest is None or timestamp < least:
                earliest, least = queue, timestamp
    return earliest


def _heartbeat_time(record: ConsumerRecord, sent: int) -> int:
    """When the heartbeat was made, which may be before it was sent. If it is unreadable, `sent`."""
    try:
        json, _ = unwrap_value(record.value or b"null")
        return min(msgspec.json.decode(json or b"", type=_Heartbeat).ts_ms, sent)
    except (UnreadableError, msgspec.DecodeError, UnicodeError):
        return sent

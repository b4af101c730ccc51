"""Where the clock stands for each event of a stall that lies in the past, read from real topics."""

from contextlib import closing
from uuid import uuid4

import pytest
from aiokafka import TopicPartition
from pydantic import ValidationError

from tailwatch.agents.kafka.clients import consumer
from tailwatch.agents.kafka.epochs import epochs
from tailwatch.agents.worker.reading.feed import Feed
from tailwatch.agents.worker.sequencing.paced_sources import PacedReader
from tailwatch.agents.worker.sequencing.resuming import Resumption
from tailwatch.config.kafka import Kafka
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.times import HOUR, SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.scratch import Scratch
from tests.support.records import change, delete, padded, wrap
from tests.support.topics import Topics
from tests.upstream.records import heartbeats, sent, session_event

pytestmark = pytest.mark.kafka


class Timeline:
    """Times are in seconds from `zero`. Each `read` is by a new sequencer, which has only the log."""

    def __init__(self, topics, tables, partitions=1, ago=HOUR):
        self.topics, self.tables, self.zero = topics, tables, wall_clock() - ago
        self.source, self.beats, self.sessions = (f"t{uuid4().hex[:12]}" for _ in range(3))
        self.kafka = Kafka(
            brokers=[topics.address],
            source_topics=[self.source],
            session_topics=[self.sessions],
            heartbeat_topic=self.beats,
        )
        counts = {self.source: partitions, self.beats: 1, self.sessions: 1}
        for topic, count in counts.items():
            topics.create(topic, count)
        self.partitions = [TopicPartition(topic, n) for topic, count in counts.items() for n in range(count)]
        self.stamps = {}

    def at(self, seconds):
        return self.zero + round(seconds * SECOND)

    def beat(self, start, end):
        self.topics.send(self.beats, heartbeats(self.at(start), self.at(end)))

    def send(self, name, happened, sent_at, partition=0):
        record = (delete if name.startswith("delete") else change)(name, id=name, time=self.at(happened))
        self.topics.send(self.source, [sent(record, self.at(sent_at), partition)])

    def send_sessions(self, *times):
        self.topics.send(self.sessions, [session_event(f"session-{time}", self.at(time)) for time in times])

    def read(self):
        """Returns the clock."""
        self.topics.run(self._read())
        return (self.tables.head.clock - self.zero) / SECOND

    def reader(self, client):
        return PacedReader(Feed(client), self.kafka, self.tables.head.clock)

    async def _read(self):
        tables = self.tables
        async with consumer(self.kafka, *self.partitions) as client:
            reader = self.reader(client)
            resumption = Resumption(client, tables.head, lambda: Draft(tables, SequencerSettings(), 0))
            await resumption.work_out(await epochs(client, self.partitions), expendable=[self.beats])
            assert resumption.gaps == []
            await reader.open(self.partitions, resumption.offsets)
            while True:
                await reader.read()
                draft = Draft(tables, SequencerSettings(), wall_clock())
                draft.topics |= resumption.marks
                reader.fill(draft)
                for partition, offset in reader.offsets.items():
                    draft.read_up_to(*partition, offset)
                batch = draft.batch()
                idle = draft.is_empty or wall_clock() - batch.head.clock < 2 * SECOND
                tables.append(batch, draft.accepted)
                events = (each for each in batch.entries if type(each) is Event)
                self.stamps |= {each.id: (each.stamp - self.zero) / SECOND for each in events}
                if idle and not any(queue.is_awaited for queue in reader._queues.values()):
                    self.connector = reader.connector() if self.kafka.heartbeat_topic else None
                    return


@pytest.fixture(scope="module")
def topics(broker):
    with closing(Topics(broker.address)) as topics:
        yield topics


@pytest.fixture
def make(topics):
    with closing(Scratch()) as tables:
        yield lambda **options: Timeline(topics, tables, **options)


@pytest.mark.parametrize("worker_is_down", [False, True])
def test_five_minutes_of_backlog_keep_their_times(make, worker_is_down):
    line = make()

    def clock_is(seconds):
        assert worker_is_down or line.read() == seconds

    line.beat(-30, 0)
    line.send("before", -5.2, -5)
    line.send_sessions(-3, 10, 100, 299, 330)
    clock_is(0)
    line.beat(300, 305)  # before any of the backlog
    clock_is(0)
    line.send("before", -5.2, 305.1)
    line.send("delete-first", 15, 305.2)
    line.send("early", 20, 305.3)
    line.beat(306, 312)
    clock_is(20)
    line.send("delete-among", 90, 312.5)
    line.beat(313, 319)
    line.send("late", 200, 319.5)
    clock_is(200)
    line.beat(320, 329)  # not yet ten seconds without a record
    clock_is(200)
    line.beat(330, 345)
    line.send("delete-after", 345.5, 345.5)
    assert line.read() == 345.5
    assert line.stamps == {
        "before": -5,
        "session--3": -3,
        "delete-first": 0,
        "session-10": 10,
        "early": 20,
        "delete-among": 20,
        "session-100": 100,
        "late": 200,
        "session-299": 299,
        "session-330": 330,
        "delete-after": 345.5,
    }


def test_a_fresh_event_ends_the_backlog_at_once(make):
    line = make()
    line.beat(-30, 0)
    line.send("old", 100, 300)
    line.send("fresh", 300.5, 301)
    line.beat(302, 303)
    assert line.read() == 303


def test_a_second_stall_is_not_taken_for_the_end_of_the_backlog(make):
    line = make()
    line.beat(-30, 0)
    line.send("first", 100, 300)
    line.beat(301, 302)
    line.beat(400, 403)
    line.send("second", 110, 404)
    assert line.read() == 110


def test_redelivered_records_show_that_the_backlog_is_still_to_come(make):
    line = make()
    line.beat(-30, 0)
    line.send("again", -9, -9)
    for second in (306, 312, 318):
        line.send("again", -9, second)
    line.beat(300, 322)
    assert line.read() == 0


def test_partitions_of_a_backlog_merge_by_event_time(make):
    line = make(partitions=3)
    line.beat(-30, 0)
    for name, happened, partition in [("c", 200, 0), ("a", 10, 1), ("delete", 11, 1), ("b", 20, 1)]:
        line.send(name, happened, 300, partition)
    line.read()
    assert line.stamps == {"a": 10, "delete": 10, "b": 20, "c": 200}


def test_a_backlog_waits_for_the_partition_that_comes_last(make):
    line = make(partitions=2, ago=300 * SECOND)
    line.beat(-30, 0)
    line.send("later", 200, 350)  # ahead of the wall clock, so it stays just sent on a slow machine
    assert line.read() == 0


def test_a_backlog_larger_than_a_batch_is_read_whole(make):
    line = make()
    line.beat(-30, 0)
    line.topics.send(line.source, [sent(padded(f"r{n}", 900_000), line.at(300)) for n in range(7)])
    line.read()
    assert len(line.stamps) == 7


def test_without_heartbeats_events_pass_and_nothing_else_moves_the_clock(make):
    line = make()
    line.send("only", 5, 6)
    line.send_sessions(50)
    assert line.read() == 5
    assert line.stamps == {"only": 5}
    assert line.connector.is_silent and line.connector.delay_seconds > 3000
    assert line.tables.head.waits_until > wall_clock()  # so a rule that is added now starts at the clock


def test_times_far_ahead_neither_move_the_clock_nor_block_a_topic(make):
    line, far = make(), wall_clock() + HOUR // 2
    line.topics.send(line.beats, heartbeats(far, far))
    line.topics.send(line.source, [change("far", id="far", time=far)])
    line.topics.send(line.sessions, [session_event("far-session", far)])
    line.send_sessions(-1)
    line.beat(-30, 0)
    assert line.read() == 0
    assert line.stamps.keys() == {"far", "far-session", "session--1"}


def test_any_record_is_a_heartbeat_and_expired_ones_are_no_gap(make):
    line = make()
    line.beat(-30, 0)
    line.read()
    line.beat(1, 1)
    line.topics.delete_records(line.beats, 32)
    values = [None, b"\x00\x00\x00\x00\x07\xff", b"Struct{ts_ms=1}", b"[]", wrap({"ts_ms": "x"})]
    beats = [PlainRecord(value, b"key", timestamp=line.at(n)) for n, value in enumerate(values, 2)]
    line.topics.send(line.beats, beats)
    assert line.read() == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"heartbeat_topic": "outbox.event.kessel.resources"}, "may not be a source too"),
        ({"heartbeat_topic": "h", "source_topics": [], "session_topics": ["s"]}, "which is empty"),
        ({"heartbeat_topic": "h", "heartbeat_timeout": "1s"}, "at least 2s"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Settings(kafka={"brokers": ["127.0.0.1:9092"], **settings})

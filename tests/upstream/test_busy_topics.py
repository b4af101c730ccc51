"""Where the clock stands for each event when one of several real topics or partitions stalls."""

from contextlib import closing

import pytest

from tailwatch.agents.worker.reading.feed import Feed
from tailwatch.agents.worker.sequencing.busy_sources import BusyReader
from tailwatch.pipeline.basics.times import SECOND
from tailwatch.tables.state.scratch import Scratch
from tests.support.records import change
from tests.support.topics import Topics
from tests.upstream.test_paced_sources import Timeline

pytestmark = pytest.mark.kafka


class BusyTimeline(Timeline):
    """The source was busy until `zero`. The topic for heartbeats serves as a second source."""

    def __init__(self, topics, tables, **options):
        super().__init__(topics, tables, **options)
        self.other = self.beats
        both = {"source_topics": [self.source, self.other], "heartbeat_topic": None}
        self.kafka = self.kafka.model_copy(update=both)
        topics.send(self.source, [change("busy", time=self.at(second)) for second in range(-60, 1, 4)])

    def reader(self, client):
        return BusyReader(Feed(client), self.kafka, self.tables.head.clock)

    def send_other(self, *times):
        self.topics.send(self.other, [change("other", id=f"other-{t}", time=self.at(t)) for t in times])

    def stamps_after_zero(self):
        return {name: stamp for name, stamp in self.stamps.items() if stamp > 0}


@pytest.fixture
def make(broker):
    with closing(Topics(broker.address)) as topics, closing(Scratch()) as tables:
        yield lambda **options: BusyTimeline(topics, tables, **options)


@pytest.mark.parametrize("worker_is_down", [False, True])
def test_other_topics_wait_for_the_one_that_stalls(make, worker_is_down):
    line = make(ago=400 * SECOND)
    line.send_other(20, 150)
    line.send_sessions(50, 250)
    assert worker_is_down or line.read() == 0
    line.send("early", 10, 300)
    line.send("delete", 11, 300)
    line.send("middle", 100, 300)
    assert worker_is_down or line.read() == 100
    line.send("late", 200, 320)
    line.send("fresh", 321, 321)
    assert line.read() >= 400
    assert line.stamps_after_zero() == {
        "early": 10,
        "delete": 10,
        "other-20": 20,
        "session-50": 50,
        "middle": 100,
        "other-150": 150,
        "late": 200,
        "session-250": 250,
        "fresh": 321,
    }


def test_what_was_held_keeps_its_times_when_the_wait_is_over(make):
    line = make(ago=1000 * SECOND)
    line.send_other(20, 150)
    line.read()  # it stops when it is idle, which may be before the next tick
    assert line.read() >= 1000
    assert line.stamps_after_zero() == {"other-20": 20, "other-150": 150}


def test_partitions_of_a_backlog_merge_by_event_time(make):
    line = make(partitions=3, ago=400 * SECOND)
    for name, happened, partition in [("c", 200, 0), ("a", 10, 1), ("delete", 11, 1), ("b", 20, 1)]:
        line.send(name, happened, 300, partition)
    assert line.read() == 200
    assert line.stamps_after_zero() == {"a": 10, "delete": 10, "b": 20, "c": 200}


def test_a_backlog_waits_for_the_partition_that_comes_last(make):
    line = make(partitions=2, ago=300 * SECOND)
    line.send("later", 200, 350)  # ahead of the wall clock, so it stays just sent on a slow machine
    assert line.read() == 0

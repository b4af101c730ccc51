"""Where the clock stands as a source is quiet, busy, stalled and catching up. Times are in seconds."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.times import SECOND, parse_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing import stamping
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.tables.state.scratch import Scratch
from tests.support.records import change, delete

ZERO = parse_time("2026-05-14T12:00:00Z")


def at(seconds):
    return ZERO + round(seconds * SECOND)


def event(seconds, **options):
    return change("host", time=at(seconds), **options)


class Log:
    """Each step is a new draft, so nothing is remembered but what the log stores."""

    def __init__(self, tables):
        self.tables = tables

    def draft(self, now):
        return Draft(self.tables, SequencerSettings(), at(now))

    def store(self, draft):
        self.tables.append(draft.batch(), draft.accepted)
        return [(each.event.stamp - ZERO) / SECOND for each in draft.accepted]

    def post(self, now, *records, live=True):
        """Returns the stamps."""
        draft = self.draft(now)
        assert stamping.add_posted(draft, records, live) == len(records)
        return self.store(draft)

    def tick(self, now):
        """Returns the clock."""
        draft = self.draft(now)
        stamping.tick(draft, draft.wall)
        self.store(draft)
        return (draft.clock - ZERO) / SECOND

    def run(self, times, make=event, **options):
        for now in times:
            self.post(now, make(now), **options)
            self.tick(now)


@pytest.fixture
def log():
    with closing(Scratch()) as tables:
        yield Log(tables)


@pytest.fixture
def busy(log):
    log.run(range(-60, 1, 2))
    return log


@pytest.mark.parametrize(
    ("times", "clock"),
    [
        (range(-60, 1), 0),
        (range(-55, 1, 5), 0),
        (range(-50, 1), 30),
        (range(-120, 1, 6), 30),
        ([*range(-120, -30), *range(-20, 1)], 30),
    ],
)
def test_only_a_minute_without_a_gap_makes_the_clock_wait(log, times, clock):
    log.run(times)
    assert log.tick(30) == clock


def test_no_tick_passes_the_last_record_even_before_the_stop_is_noticed(busy):
    assert [busy.tick(now) for now in (1, 4, 6, 600)] == [0, 0, 0, 0]


def test_a_burst_is_not_busy(log):
    log.post(0, *map(event, range(-120, 1)))
    assert log.tick(30) == 30


@pytest.mark.parametrize("options", [{"live": False}, {"make": lambda now: event(now - 3600)}])
def test_a_file_or_a_slow_replay_is_not_busy(log, options):
    log.run(range(-90, 1), **options)
    assert log.tick(30) == 30


@pytest.mark.parametrize("record", [event(-60), PlainRecord(b"not JSON")])
def test_duplicates_and_dead_letters_show_that_the_source_lives(log, record):
    log.run(range(-60, 1), lambda _: record)
    assert log.tick(30) == 0


def test_a_backlog_in_pieces_keeps_its_times_and_the_source_stays_busy(busy):
    assert busy.post(30, *map(event, range(2, 12, 2))) == [2, 4, 6, 8, 10]
    assert busy.tick(45) == 10
    undated = [delete("gone", time=at(50)), PlainRecord(b"not JSON"), event(7200)]
    assert busy.post(50, *undated) == [10, 10]
    assert busy.post(50, *map(event, range(12, 51))) == list(range(12, 51))
    busy.run(range(51, 55))
    assert busy.tables.head.waits_until == 0
    assert busy.tick(90) == 54


def test_a_fresh_event_after_a_true_silence_makes_the_source_quiet(busy):
    assert busy.tick(30) == 0
    assert busy.post(40, event(40)) == [40]
    assert busy.tick(43) == 43


def test_a_source_that_always_lags_catches_up_at_its_usual_lag(log):
    log.run(range(-60, 1), lambda now: event(now - 8))
    assert log.tick(30) == 0
    log.post(40, event(32))
    assert log.tick(43) == 43


def test_the_wait_ends_after_fifteen_minutes(busy):
    assert [busy.tick(now) for now in (6, 899, 901, 902)] == [0, 0, 901, 902]


def test_the_wait_begins_when_the_silence_can_be_heard(busy):
    """As after a restore from a backup that is an hour old."""
    assert [busy.tick(now) for now in (3600, 4490, 4500)] == [0, 0, 4500]


def test_a_busy_backlog_is_not_cut_off_but_a_trickle_is(busy):
    busy.tick(6)
    busy.post(890, *map(event, range(2, 101, 2)))
    assert busy.tick(950) == 100
    busy.post(960, event(500))
    assert [busy.tick(now) for now in (990, 1010)] == [500, 1010]


def test_a_rule_that_is_added_in_the_wait_starts_where_the_clock_stands(busy):
    def start(now):
        rule = Definition("rule", None, "from resources", {}, "now", (), EVERYTHING)
        return busy.draft(now).subscribe(rule, None, b"nonce").created_at

    busy.tick(30)
    assert start(31) == at(0)
    assert start(86_400) == at(86_400)  # Tailwatch was down, and has a backlog of its own to read


@pytest.mark.parametrize(("arrived_after", "now", "clock"), [(-100, 30, 0), (-100, 901, 901), (0, 30, 30)])
def test_kafka_timestamps_count_only_for_what_came_while_nobody_looked(log, arrived_after, now, clock):
    draft, records = log.draft(now), [replace(event(time), topic="a") for time in range(-60, 1)]
    assert stamping.add_usual(draft, records, {"a": at(arrived_after)}) == len(records)
    log.store(draft)
    assert log.tick(now) == clock


def test_reading_stops_at_the_gap_of_one_busy_topic_among_others(log):
    times = [(time, topic) for time in range(-60, 30) for topic in "ab" if topic == "b" or time <= 0]
    records = [replace(event(time), topic=topic) for time, topic in times]
    taken = stamping.add_usual(log.draft(30), records, {"a": 0, "b": 0})
    assert times[taken] == (6, "b")

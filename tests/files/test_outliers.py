"""A time more than an hour ahead of the ten records that follow it is not believed."""

import io
import json
import os
import threading

import pytest

from tailwatch.files.merge import read_files
from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_time
from tailwatch.tools.rule_tests.run import run_file
from tests.language.running import backtest

START = parse_time("2026-05-14T09:00:00Z")
WALL = START + 30 * DAY
COUNT = "from events | window 5m grace 0s | summarize count() as n | project n"


def bare(name, after):
    return {
        "id": name,
        "type": "redhat.inventory.resources.host.updated",
        "time": format_time(START + after),
        "data": {"metadata": {"id": name, "workspace_id": "prod"}},
    }


def wrapped(name, after):
    return {"schema": {"type": "string"}, "payload": json.dumps(bare(name, after))}


def dumped(name, after, partition=0):
    """Only Kafka's timestamp says `after`."""
    value = json.dumps(bare(name, after % DAY))
    return {"topic": "t", "partition": partition, "offset": 0, "ts": START + after, "payload": value}


def session(name, after):
    time = format_time(START + after)
    return {"schemaVersion": "1.0", "eventId": name, "type": "t", "sessionId": "s", "timestamp": time}


def text(times, form=bare):
    return "".join(json.dumps(form(f"e{number}", time)) + "\n" for number, time in enumerate(times))


def with_one_bad(place, count=25):
    return [DAY if number == place else number * SECOND for number in range(count)]


def outliers(*paths):
    found = []
    list(read_files(list(map(str, paths)), WALL, on_outlier=lambda _, time: found.append(time - START)))
    return found


def outcome(path):
    return [
        each["row"] if each["kind"] == "row" else each["kind"] for each in backtest(COUNT, path).deliveries
    ]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.mark.parametrize("form", [bare, wrapped, dumped, session])
@pytest.mark.parametrize("place", [0, 1, 14, 15, 22])
def test_one_bad_time_makes_no_record_late(file, form, place):
    file.write_text(text(with_one_bad(place), form))
    assert outcome(file) == [{"n": 25}]


def test_the_event_keeps_its_own_time(file):
    file.write_text(text(with_one_bad(3)))
    (found,) = backtest('from events | where eventId = "e3" | project event.time as t', file).deliveries
    assert found["row"] == {"t": format_time(START + DAY)}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, HOUR, *[0] * 10], []),
        ([0, HOUR + 1, *[0] * 10], [HOUR + 1]),
        ([0, DAY, *[0] * 9, DAY, DAY], []),
        ([0, DAY, *[0] * 10, DAY, DAY], [DAY]),
        ([0, 2 * DAY, DAY, *[0] * 10], [2 * DAY, DAY]),
        ([number * DAY for number in range(15)], []),
        ([0, 0, DAY], []),
        ([0, DAY, 0], []),
        ([DAY, DAY, DAY, 0, 0], []),
    ],
)
def test_where_the_line_is_drawn(file, times, expected):
    file.write_text(text(times))
    assert outliers(file) == expected


def test_a_real_gap_is_believed_and_a_straggler_after_it_is_late(file):
    file.write_text(text([0, SECOND, DAY, 2 * SECOND, *[DAY + SECOND] * 11]))
    assert outcome(file) == [{"n": 2}, "late", {"n": 12}]


def test_records_without_a_time_are_no_witnesses(file):
    lines = text(with_one_bad(3)).splitlines(keepends=True)
    file.write_text("".join([*lines[:4], "oops\n" * 12, *lines[4:]]))
    assert outcome(file) == [{"n": 25}]


def test_a_bad_time_does_not_hold_back_its_partition(file):
    times = [DAY if number == 2 else number * 30 * SECOND for number in range(30)]
    records = [dumped(f"e{number}", times[number], number % 2) for number in range(30)]
    records.sort(key=lambda record: record["partition"])
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert outcome(file) == [{"n": 10}] * 3


def test_stdin_is_judged_too(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text(with_one_bad(5)).encode())))
    assert outcome("-") == [{"n": 25}]


@pytest.mark.timeout(60)
def test_on_a_live_stream_only_a_jump_waits_for_what_follows(monkeypatch):
    monkeypatch.setattr("tailwatch.files.merge._PATIENCE_SECONDS", 600)
    lines = text([0, MINUTE, DAY, *[2 * MINUTE] * 10]).encode().splitlines(keepends=True)
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr("sys.stdin", stdin)
        records = read_files(["-"], WALL)
        writer.write(b"".join(lines[:2]))
        assert [next(records).timestamp for _ in range(2)] == [None, None]
        writer.write(lines[2])
        threading.Timer(0.1, writer.write, [b"".join(lines[3:])]).start()
        assert [next(records).timestamp for _ in range(11)] == [START + MINUTE, *[None] * 10]


def test_a_rule_test_does_not_believe_it_either(file, tmp_path):
    file.write_text(text(with_one_bad(0)))
    (tmp_path / "t.toml").write_text(
        f'query = "{COUNT}"\n[[test]]\nname = "t"\nevents_file = "events.jsonl"\n'
        'expect = [{ kind = "row", row = { n = 25 } }]\n'
    )
    (result,) = run_file(tmp_path / "t.toml")
    assert result.passed, result

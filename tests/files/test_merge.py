import bz2
import io
import os
import random
import tempfile
import threading
import tracemalloc

import pytest

from tailwatch.files.merge import read_files
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import MINUTE, parse_time
from tests.files.samples import dumped, event, lines, names, read

START = parse_time("2026-05-14T15:00:00Z")
WALL = START + 60 * MINUTE


@pytest.fixture
def save(tmp_path):
    def save(*contents):
        paths = [tmp_path / f"{index}.jsonl" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return [str(path) for path in paths]

    return save


def order(paths):
    return "".join(names(read_files(paths, WALL)))


def test_the_earliest_head_goes_next_and_a_queue_keeps_its_order(save):
    assert order(save(lines(event("a", 1), event("c", 5), event("d", 0)), lines(event("b", 2)))) == "abcd"


def test_a_tie_goes_to_the_earlier_file_then_the_earlier_record(save):
    first = lines(dumped("a", 1, 1), dumped("b", 1, 0), dumped("c", 1, 1))
    assert order(save(first, lines(dumped("d", 1)))) == "abcd"


def test_a_record_with_no_believable_time_goes_at_once(save):
    second = lines(dumped("a", WALL + MINUTE + 1)) + b"oops\n" + lines(dumped("c", WALL + MINUTE))
    assert order(save(lines(dumped("b", 1)), second)) == "a!bc"


def test_topics_partitions_and_bare_values_are_queues(save):
    values = [
        dumped("d", START + 3000),
        event("c", 2),
        dumped("b", START + 1000, 1),
        dumped("a", 0, topic="x"),
    ]
    assert order(save(lines(*values))) == "abcd"


@pytest.mark.parametrize(
    "other", [event("a", 1), dumped("a", 1, "1"), dumped("a", 1, topic="x"), {"topic": "x", "ts": 1}]
)
def test_the_look_ahead_sees_every_kind_of_second_queue(save, other):
    [path] = save(lines(dumped("b", WALL), other))
    assert [record.place for record in read_files([path], WALL)] == [f"{path}:2", f"{path}:1"]


def test_broken_text_is_reported_where_it_stands(save):
    assert order(save(lines(dumped("b", 2)) + b"oops\n" + lines(dumped("c", 3), dumped("a", 1, 1)))) == "ab!c"


def test_one_queue_needs_no_times_and_no_temporary_file(save, monkeypatch):
    monkeypatch.setattr("tailwatch.files.merge.record_time", None)
    monkeypatch.setattr("tailwatch.files.merge.Spill.append", None)
    assert order(save(lines(dumped("a", 2)) + b"oops\n" + lines(dumped("b", 1)))) == "a!b"


def test_a_partition_at_the_very_end_is_found_in_bounded_memory(save):
    late = {**dumped("b", 2), "key": "k" * 10_000}
    paths = save(lines(late) * 3000 + lines(dumped("a", 1, 1)))
    tracemalloc.start()
    try:
        assert order(paths) == "a" + "b" * 3000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("files", "partitions", "size"), [(3, 4, 500), (50, 1, 20), (1, 60, 400)])
def test_the_merge_agrees_with_the_rule_and_keeps_every_field(save, monkeypatch, files, partitions, size):
    monkeypatch.setattr("tailwatch.files.spill._UNWRITTEN_BYTES", 50_000)
    pick = random.Random(7).randrange
    extra = {"headers": ["id", "7", "txid", None], "key": "k"}
    contents = [
        lines(*({**dumped("x", pick(30), pick(partitions)), **extra} for _ in range(size)))
        for _ in range(files)
    ]
    paths = save(*contents)
    queues = {}
    for file, content in enumerate(contents):
        for number, record in enumerate(read(content), 1):
            record.place = f"{paths[file]}:{number}"
            queues.setdefault((file, record.partition), []).append((record.timestamp, file, number, record))
    expected = []
    while any(queues.values()):
        expected.append(min(filter(None, queues.values())).pop(0)[-1])
    assert list(read_files(paths, WALL)) == expected


def test_a_named_pipe_is_merged_like_a_file(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(
        target=pipe.write_bytes, args=[lines(dumped("b", 2), dumped("a", 1, 1))], daemon=True
    )
    writer.start()
    assert order([str(pipe)]) == "ab"
    writer.join()


def test_stdin_is_one_queue(save, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines(dumped("b", 3), dumped("c", 1, 1)))))
    assert order(["-", *save(lines(dumped("a", 2), dumped("d", 4)))]) == "abcd"


@pytest.mark.timeout(10)
def test_stdin_is_taken_as_it_comes(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr("sys.stdin", stdin)
        records = read_files(["-"], WALL)
        for line in (1, 2):
            writer.write(lines(event("a")))
            assert next(records).place == f"stdin:{line}"


def test_progress_rises_to_the_total(save):
    contents = [lines(event("a")) * 5000, lines(dumped("b", 1), dumped("c", 1, 1)) * 2000, b"\n"]
    reports = []
    assert len(list(read_files(save(*contents), WALL, lambda *report: reports.append(report)))) == 9000
    total = sum(map(len, contents))
    assert 10 < len(reports) < 100
    assert reports == sorted(reports)
    assert reports[-1] == (total, total)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["0.jsonl", "gone"], "cannot read gone: No such file or directory"),
        (["."], "it is a directory"),
        (["-", "-"], "only once"),
        (["0.jsonl", "1.jsonl"], "1.jsonl is packed with bzip2"),
    ],
)
def test_the_call_itself_refuses(save, tmp_path, monkeypatch, paths, message):
    save(lines(event("a")), bz2.compress(b"{}"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TailwatchError, match=message) as refusal:
        read_files(paths, WALL)
    assert refusal.value.code == "invalid_parameter"


def test_no_room_to_spill_says_what_to_do(save, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(TailwatchError, match="set TMPDIR") as refusal:
        order(save(lines(dumped("a", 1), dumped("b", 1, 1)) * 500))
    assert refusal.value.code == "resource_limit"

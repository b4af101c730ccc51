"""Kinds of fault that users of other streaming and alerting systems have reported.

Three need Kafka, and are tested in tests/worker/:

- faust-streaming/faust 250, windows stay open while the topic is idle:
  test_alerts.py::test_a_window_closes_while_the_topic_is_silent
- librdkafka 521, an expired offset skips data silently:
  test_bad_records.py::test_records_lost_to_retention_are_a_loud_gap
- arroyo 1103, one bad record stops the pipeline:
  test_bad_records.py::test_a_broken_record_is_a_dead_letter_and_the_next_is_processed

Those about retries, muting and paging for history are in tests/sinks/.
"""

import re
from contextlib import closing
from pathlib import Path

import pytest

from tailwatch.files.dump import dump_line
from tailwatch.pipeline.basics.times import DAY, MINUTE, SECOND, parse_time
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change, delete, padded
from tests.support.site import Site

NOON = parse_time("2025-03-01T12:00:00Z")
COUNT = "from events | window 1m grace 1s | summarize count() as n | project n"
IDS = "from events | project resource.id as id"


def backtest(query, *records, **variables):
    done = tailwatch("query", "-", "--query", query, stdin=b"".join(map(dump_line, records)), **variables)
    assert done.returncode == 0, done.stderr
    return json_lines(done.stdout)


def gist(deliveries):
    return [(each["kind"], each["row"]) for each in deliveries]


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as site:
        yield site.start()


def test_a_far_future_timestamp_affects_its_own_row_alone():
    """turbolytics/sql-flow 358: one such row made all later rows late. Here it counts when it arrives."""
    times = [NOON, NOON + 100 * 365 * DAY, NOON + SECOND, NOON + 2 * MINUTE]
    deliveries = backtest(COUNT, *(change("a", time=time) for time in times))
    assert gist(deliveries) == [("row", {"n": 3}), ("row", {"n": 1})]


def test_a_late_row_is_delivered_as_late():
    """risingwave 23270: late rows vanished."""
    on_time = [change("a", time=NOON), change("b", time=NOON + 2 * MINUTE)]
    closed, late, _ = backtest(COUNT, *on_time, change("c", time=NOON + SECOND, id="tardy"))
    assert closed["row"] == {"n": 1}
    assert (late["kind"], late["row"]["eventId"]) == ("late", "tardy")


def test_ties_in_a_top_n_have_one_order():
    """risingwave 13461: a top-N differed between runs."""
    top = "from resources | sort by resource.data.n desc | limit 3 | project resource.id as id"
    for seed, arrivals in enumerate(["abcdef", "fedcba", "dbfaec"]):
        records = (change(name, {"n": 1}, time=NOON) for name in arrivals)
        last = backtest(top, *records, PYTHONHASHSEED=str(seed))[-1]
        assert [row["id"] for row in last["rows"]] == ["a", "b", "c"]


def test_duplicates_that_are_not_adjacent_count_once():
    """bucketeer 2738: A, B, A counted three."""
    a, b = change("a", time=NOON), change("b", time=NOON)
    assert gist(backtest(COUNT, a, b, a)) == [("row", {"n": 2})]


def test_one_change_is_one_delivery():
    """ksql 6616: readers saw a total with the old value retracted and the new one not yet added."""
    total = "from resources | group by resource.type | summarize sum(resource.data.n) as n | project n"
    records = [change(name, {"n": n}, time=NOON) for name, n in [("a", 10), ("b", 5), ("a", 11)]]
    expected = [("enter", {"n": 10}), ("update", {"n": 15}), ("update", {"n": 16})]
    assert gist(backtest(total, *records)) == expected


def test_a_delete_is_judged_by_the_stored_state(site):
    """supabase 4905: deletes bypassed row-level security. Kessel's deletes name no workspace."""
    site.send(change("hidden", workspace="staging"), change("seen"))
    site.send(delete("hidden"), delete("unknown"), delete("seen"))
    deletes = 'from events | where event.operation = "deleted" | project resource.id as id'
    for principal, ids in {"alice": ["seen"], "ops": ["hidden", "unknown", "seen"]}.items():
        with site.api(principal).subscribe(deletes) as stream:
            assert [each["row"]["id"] for each in stream.replay()] == ids


def test_an_open_subscription_ends_with_a_revocation(site):
    """harper 1414: it went on delivering."""
    site.send(change("before"))
    with site.api("alice").subscribe(IDS) as stream:
        assert gist(stream.replay()) == [("row", {"id": "before"})]
        site.set_grants(alice=None)
        site.until_logged("reloaded the policy")
        site.send(change("after"))
        deliveries, ending = stream.until("error")
        assert (deliveries, ending.data["error"]["code"], list(stream)) == ([], "permission_denied", [])


def test_a_row_that_moves_out_of_sight_leaves(site):
    """twenty 23858: the reader was not told, and kept showing it."""
    site.send(change("a", {"note": "old"}))
    with site.api("alice").subscribe("from resources | project resource.data.note as note") as stream:
        assert gist(stream.replay()) == [("enter", {"note": "old"})]
        site.send(change("a", {"note": "not for alice"}, workspace="staging"))
        assert gist(stream.take(1)) == [("leave", {"note": "old"})]


def test_a_slow_reader_is_served_from_disk_at_its_own_pace(site):
    """materialize 37905: what a reader had not taken piled up in the server's memory."""
    status = Path(f"/proc/{site.services[0].process.pid}/status")
    if not status.exists():
        pytest.skip("it reads a process's memory from /proc")

    def memory():
        return int(re.search(r"RssAnon:\s*(\d+)", status.read_text())[1]) * 1024

    # Each delivery holds its blob sixteen times, so the backlog is far larger than the log.
    wide = "from events | project resource.id as id, " + ", ".join(
        f"resource.data.blob as copy{n}" for n in range(16)
    )
    count, size = 400, 40_000
    with site.api("alice").subscribe(wide) as slow, site.api("alice").subscribe(IDS) as quick:
        assert slow.replay() == quick.replay() == []
        before = memory()
        for first in range(0, count, 10):
            site.send(*(padded(str(n), size) for n in range(first, first + 10)))
        assert len(quick.take(count)) == count
        assert memory() - before < count * size * 16 / 2
        assert [slow.take(1)[0]["row"]["id"] for _ in range(count)] == [str(n) for n in range(count)]

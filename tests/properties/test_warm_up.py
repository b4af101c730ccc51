"""Subscriptions that start where the log is too short, and rules about too few events over long silences."""

import pytest

from tailwatch.api.streams.timed_feed import TimedFeed
from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.basics.times import MINUTE, SECOND, format_time
from tailwatch.pipeline.language.programs.compiler import compile_query
from tests.properties.in_memory import MemoryState, define
from tests.properties.naive.log import Change
from tests.properties.on_disk import RESTARTING, STEADY
from tests.properties.queries import Query
from tests.properties.streams import START, product_grants

TOO_FEW = (
    "from events | window 1m grace 0s | summarize count() as n | where n < 9 | project window.start as at, n"
)
HELD = 'from resources | where resource.data.status = "FAILED" | for 10m | project resource.id as id'


def report(name, seconds, status="FAILED", workspace="prod"):
    time = START + seconds * SECOND
    reported = {"id": name, "type": "host", "workspace_id": workspace, "data": {"status": status}}
    return Change(f"{name}-{seconds}", "updated", time, time, reported)


def at(minutes):
    return format_time(START + minutes * MINUTE)


def drop_all_but(host, stream):
    floor = host.replica.head.global_seq
    host.append(stream)
    host.catch_up()
    assert host.replica.trim(floor)


def fed(feed):
    marked = []
    while feed.has_work:
        marked += (step := feed.step())
        assert len(step) <= 100, "a step is bounded, however long the silence"
    return marked


@pytest.mark.parametrize("pace", [STEADY, RESTARTING], ids=["steady", "restarting"])
def test_a_silence_gives_each_of_its_windows_from_where_the_log_begins(host, pace):
    host.begin(pace)
    host.configure([define(Query(TOO_FEW))])
    host.catch_up()
    host.append([START + 30 * SECOND, report("a", 70), START + 500 * MINUTE])
    host.catch_up()
    assert [each["row"] for each in host.deliveries["s"]] == [
        {"at": at(n), "n": int(n == 1)} for n in range(500)
    ]


@pytest.mark.parametrize("kind", [Feed, TimedFeed])
def test_a_feed_resumes_in_the_middle_of_a_silence_and_begins_with_hidden_events(host, kind, monkeypatch):
    monkeypatch.setattr("tailwatch.pipeline.subscriptions.subscription._ROOM", 20_000)
    host.begin()
    log, program, grants = host.replica, compile_query(TOO_FEW), product_grants({"prod": None})
    feed = kind(log, MemoryState(), b"f", program, grants, starting_at(log, program, 0, b""))
    assert fed(feed) == []
    host.append([report("hidden", 30, workspace="vault"), report("a", 70), START + 500 * MINUTE])

    whole = fed(feed)

    assert [each.row for each, _ in whole] == [{"at": at(n), "n": int(n == 1)} for n in range(500)]
    for cut in (0, 199, 200, 201, 450):
        rest = fed(kind(log, MemoryState(), b"f", program, grants, whole[cut][1]))
        assert [(each.seq, each.row) for each, _ in rest] == [
            (each.seq, each.row) for each, _ in whole[cut + 1 :]
        ]


def test_a_window_that_began_before_the_retained_log_is_partial_and_never_empty(host):
    host.begin()
    host.append([report("a", 5), report("b", 10)])
    drop_all_but(host, [report("c", 20)])
    queries = {"some": TOO_FEW, "none": TOO_FEW.replace("| window", "| where false | window")}
    host.configure([define(Query(text), name=name, start="now") for name, text in queries.items()])
    host.append([report("d", 30), report("e", 70), START + 2 * MINUTE])
    host.catch_up()

    told = {name: [(each["row"], each.get("partial")) for each in host.deliveries[name]] for name in queries}
    assert told["some"] == [({"at": at(0), "n": 2}, True), ({"at": at(1), "n": 1}, None)]
    assert told["none"] == [({"at": at(1), "n": 0}, None)]


def test_for_counts_from_where_the_log_begins_if_that_is_all_that_is_known(host):
    host.begin()
    host.append([report("old", 0)])
    drop_all_but(host, [START + 20 * MINUTE, report("new", 22 * 60), START + 25 * MINUTE])
    host.configure([define(Query(HELD), start="now")])
    log, program = host.replica, compile_query(HELD)
    feed = Feed(
        log,
        MemoryState(),
        b"f",
        program,
        product_grants(None),
        starting_at(log, program, log.head.global_seq, b""),
    )

    for minutes, entered in [(29, []), (30, ["old"]), (31, ["old"]), (32, ["old", "new"])]:
        host.append([START + minutes * MINUTE])
        host.catch_up()
        assert [each["key"] for each in host.deliveries["s"]] == entered
    assert [each.key for each, _ in fed(feed)] == ["old", "new"]


def test_wider_grants_lose_no_attempt_that_is_older_than_the_log(host):
    silence = Query(
        "from events | match a: true then not true within 10m grace 0s | project a.resource.id as id"
    )
    host.begin()
    host.configure([define(silence, {"prod": None})])
    host.append([report("a", 0)])
    host.catch_up()
    drop_all_but(host, [START + 5 * MINUTE])
    host.configure([define(silence, {"prod": None, "new": None})])
    host.append([START + 11 * MINUTE])
    host.catch_up()
    assert [each.get("row") for each in host.deliveries["s"]] == [None, {"id": "a"}]

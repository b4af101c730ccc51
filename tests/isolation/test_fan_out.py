"""A change that affects many rows is worked out in short steps, and costs only as much as those rows."""

from collections import Counter

import pytest

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.pipeline.operators.tracked_view import TrackedView
from tailwatch.pipeline.subscriptions.subscription import Subscription
from tests.properties.in_memory import MemoryHost, MemoryState, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.on_disk import DiskHost, Pace
from tests.properties.queries import Query
from tests.properties.streams import START

HOSTS = 600
LOOKUP = 'lookup c where c.type = "k8s_cluster" and c.id = resource.data.on'
JOINED = f'from resources | where resource.type = "host" | {LOOKUP}'
FAILED = f'{JOINED} | where c.data.status = "FAILED"'
STALE = 'from resources | where resource.type = "host" and age(resource) > 1h'
BY_HOST = "group by resource.id | summarize count() as n"
TICKING = Pace(readings=(0.0001,), restarts=True)
"""A step has time for 40 rows, and is followed by a restart."""


def report(name, kind, **data):
    reported = {"id": name, "type": kind, "workspace_id": "prod", "data": data}
    return Change(f"{name} {data}", "updated", START, START, reported)


def hosts(count, clusters=1):
    return [report(f"h{number:05}", "host", on=f"c{number % clusters}") for number in reversed(range(count))]


@pytest.fixture
def counts(monkeypatch):
    counts = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: counts.update([name]) or real(*arguments))

    count(TrackedView, "_refresh")
    count(MemoryState, "scan")
    count(Subscription, "on_change")
    count(Subscription, "on_event")
    return counts


@pytest.mark.parametrize(
    ("query", "deliveries"),
    [
        (f"{FAILED} | project resource.id", HOSTS),
        (f"{FAILED} | {BY_HOST}", HOSTS),
        (f"{FAILED} | {BY_HOST} | for 1m", HOSTS),
        (f"{FAILED} | summarize count() as n | where n > 0", 1),
        (f"{FAILED} | project resource.id | sort by resource.id desc | limit 5", 1),
        (f"{STALE} | project resource.id", HOSTS),
    ],
    ids=["rows", "groups", "groups that wait", "one group", "ranking", "ages"],
)
def test_one_change_takes_short_steps_with_a_restart_after_each(tmp_path, counts, query, deliveries):
    host = DiskHost(tmp_path)
    host.begin()
    host.append([report("c0", "k8s_cluster", status="READY"), *hosts(HOSTS)])
    host.configure([define(Query(query), start="now")])
    host.catch_up()
    host.resume({"s": []}, TICKING)
    host.append([report("c0", "k8s_cluster", status="FAILED"), START + 2 * HOUR])
    made, steps = host.deliveries["s"], []
    counts.clear()
    while host.shard.has_work:
        refreshed, delivered = counts["_refresh"], len(made)
        host.step()  # which is up to three steps: one of the front, and two of the backlog
        steps.append(max(counts["_refresh"] - refreshed, len(made) - delivered))
    host.close()
    assert max(steps) <= 3 * 45 and counts["_refresh"] == HOSTS
    keys = [str(each.get("key")) for each in made]
    assert keys == sorted(set(keys)) and len(keys) == deliveries


def work_of_last(counts, queries, stream):
    host = MemoryHost([define(Query(text), name=str(number)) for number, text in enumerate(queries)])
    *earlier, last = entries_of(stream)
    host.apply(earlier)
    counts.clear()
    host.apply([last])
    return dict(counts)


def test_a_partners_change_costs_as_much_as_the_rows_that_have_it(counts):
    failure = report("c1", "k8s_cluster", status="FAILED")
    few, many = (work_of_last(counts, [FAILED], [*hosts(10 * size, size), failure]) for size in (2, 200))
    assert few == many and few["_refresh"] == 10


def test_a_change_that_no_row_reads_refreshes_none(counts):
    stream = [report("c0", "k8s_cluster", nodes=1), *hosts(50), report("c0", "k8s_cluster", nodes=2)]
    assert work_of_last(counts, [f"{JOINED} | where c is null | project resource.id"], stream) == {
        "on_change": 1
    }


def test_a_tick_costs_nothing_while_no_age_is_due(counts):
    assert work_of_last(counts, [STALE], [*hosts(200), START + HOUR]) == {}


@pytest.mark.parametrize(
    ("last", "found"),
    [
        (report("c7", "k8s_cluster", region=7), 2),
        (report("h", "host", rack=7, on="c7"), 2),
        (report("c0", "k8s_cluster", region=0, unread=1), 0),
        (report("p", "k8s_policy", region=7, rack=7), 0),
    ],
    ids=["a partner", "a row", "a field that none reads", "another type"],
)
def test_the_index_finds_subscriptions_by_either_side(counts, last, found):
    queries = [
        f"from {source} | {LOOKUP} and c.data.region = {n}"
        f' | where resource.type = "host" and resource.data.rack = {n} | project c.id'
        for n in range(20)
        for source in ("events", "resources")
    ]
    work = work_of_last(counts, queries, [report("c0", "k8s_cluster", region=0), *hosts(40), last])
    assert work.get("on_change", 0) + work.get("on_event", 0) == found

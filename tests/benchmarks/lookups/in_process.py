"""The cost of one change of a partner, and of one tick.

These run on a backtest's sequencer, engine and RocksDB. A worker's fixed costs would hide the differences.
"""

import time
from contextlib import closing
from itertools import count, islice
from statistics import median

from msgspec.json import decode, encode

from tailwatch.agents.embedded.backtest import Backtest
from tailwatch.cli.commands.query import one_query
from tailwatch.pipeline.basics.times import DAY, SECOND, format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.sequencing.sequencer import SequencerSettings
from tests.benchmarks import report
from tests.benchmarks.checking import check_rows
from tests.benchmarks.lookups.placement import HOSTS_PER_CLUSTER, JOIN
from tests.benchmarks.targets import Target

_START = 20_000 * DAY
_LIMITS = Limits(state_entries=10_000_000)
_RECORDS_AT_ONCE = 1000
_FEWEST_CHANGES, _MOST_CHANGES = 4, 200
_TICK_ROUNDS, _TICKS, _DUE = 9, 1000, 100
_LEVEL = 1.3
"""A cost counts as level if it grows by no more than this, as in the other benchmarks."""
_STALE = 'from resources | where resource.type = "host" and age(resource) > 24h | project resource.id as id'
_NOT_BY_AGE = 'from resources | where resource.type = "k8s_cluster" | project resource.id as id'
_event_ids = count()


def changes(hosts):
    sizes = [max(1, hosts // 10_000), hosts // 100, hosts]
    few, many = sizes[1:]
    costs = {
        (affected, others): _change_seconds(affected, others) for affected in sizes for others in (few, many)
    }
    rows = [
        [f"{affected:,}", f"{others:,}", f"{seconds * 1e3:,.2f}", f"{seconds / affected * 1e6:,.1f}"]
        for (affected, others), seconds in costs.items()
    ]
    report.table(
        ["rows affected", "rows not affected", "CPU ms/change", "µs/affected row"], rows, text_columns=0
    )
    by_affected = max(costs[many, others] / many / (costs[few, others] / few) for others in (few, many))
    by_others = max(costs[affected, many] / costs[affected, few] for affected in sizes)
    return [
        Target(f"each affected row, of {many:,} against {few:,}", by_affected, "at most", _LEVEL),
        Target(f"a change, beside {many:,} other rows against {few:,}", by_others, "at most", _LEVEL),
    ]


def ticks(resources):
    report.progress(f"loading {resources:,} hosts, for a view with age and for one without")
    with closing(_backtest(_NOT_BY_AGE)) as plain, closing(_backtest(_STALE)) as stale:
        tests = {"no view with `age`": plain, "a view with `age`": stale}
        for test in tests.values():
            hosts = (_record("host", f"host-{n}", {}, _START + n) for n in range(resources))
            check_rows("loading the hosts", [], _rows(_feed(test, hosts)))
        # The two take turns, so that whatever else the machine does affects both.
        rounds = [[_tick_seconds(test) for test in tests.values()] for _ in range(_TICK_ROUNDS)]
        due = [["enter", {"id": f"host-{n}"}] for n in range(_DUE)]
        check_rows("the view with age", due, _rows(_deliveries(stale.tick(_START + DAY + _DUE))))
    costs = [median(each) for each in zip(*rounds, strict=True)]
    rows = [[name, f"{resources:,}", f"{cost * 1e6:,.1f}"] for name, cost in zip(tests, costs, strict=True)]
    report.table(["a tick with", "resources", "CPU µs/tick"], rows, text_columns=1)
    return [Target("a tick with an age view, against one without", costs[1] / costs[0], "at most", 2)]


def _change_seconds(affected, others):
    """Return the median CPU time in which the cluster of `affected` hosts fails or recovers."""
    report.progress(f"changing the cluster of {affected:,} hosts, beside {others:,} others")
    # The affected hosts are spread evenly among the others, in the log and in the order of their ids.
    places = {n * (affected + others) // affected for n in range(affected)}
    clusters = [
        "changing" if n in places else f"c-{n // HOSTS_PER_CLUSTER}" for n in range(affected + others)
    ]
    with closing(_backtest(JOIN.rule.query)) as test:
        _feed(test, (_cluster(name, "READY") for name in dict.fromkeys(clusters)))
        _feed(test, (_record("host", f"host-{n:07}", {"cluster": name}) for n, name in enumerate(clusters)))
        seconds = []
        for number in range(min(max(_FEWEST_CHANGES, 10_000 // affected), _MOST_CHANGES)):
            status, kind = ("READY", "leave") if number % 2 else ("FAILED", "enter")
            record, began = _cluster("changing", status), time.thread_time()
            deliveries = _deliveries(test.feed([record]))
            seconds.append(time.thread_time() - began)
            due = [[kind, {"id": f"host-{n:07}", "detail": "changing"}] for n in places]
            check_rows("a change of a cluster", due, _rows(deliveries))
    return median(seconds)


def _tick_seconds(test):
    began, deliveries = time.thread_time(), []
    for _ in range(_TICKS):
        deliveries += _deliveries(test.tick(test.clock + SECOND))
    seconds = time.thread_time() - began
    check_rows("ticks with nothing due", [], _rows(deliveries))
    return seconds / _TICKS


def _backtest(query):
    return Backtest(one_query(query, {}, None, None, _LIMITS), SequencerSettings())


def _feed(test, records):
    deliveries = []
    while batch := list(islice(records, _RECORDS_AT_ONCE)):
        deliveries += _deliveries(test.feed(batch))
    return deliveries


def _deliveries(steps):
    return [delivery for step in steps for delivery in step.deliveries]


def _rows(deliveries):
    return [[each["kind"], each.get("row")] for each in decode(encode(deliveries))]


def _cluster(name, status):
    return _record("k8s_cluster", name, {"name": name, "cluster_status": status})


def _record(type, id, data, when=_START):
    envelope = {
        "id": f"event-{next(_event_ids)}",
        "type": f"redhat.inventory.resources.{type}.updated",
        "time": format_time(when),
        "data": {"metadata": {"id": id, "workspace_id": "prod"}, "resource_data": data},
    }
    return PlainRecord(encode(envelope), timestamp=when)

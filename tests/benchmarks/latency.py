"""From when a record is due to consuming its alert, at half of each contender's own peak rate."""

import asyncio
import gc
import time
from contextlib import contextmanager
from itertools import islice
from statistics import quantiles

from tailwatch.runtime.clock import wall_clock
from tests.benchmarks import report, retention, work
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.facts import read_fact
from tests.benchmarks.history import History
from tests.benchmarks.measure import WARM_UP_SHARE, answer_to, await_alerts, check_alerts
from tests.benchmarks.records import PARTITIONS, sentinels

_LINGER_SECONDS = 0.005
"""The default of Kafka's own producer. It counts as part of the delay."""
_HEADINGS = ["contender", "load", "asked/s", "sent/s", "alerts timed", "p50 ms", "p99 ms", "most ms"]
_HEADINGS += ["range of p99", "entries and ids expired"]
TARGET_LOAD = 0.5


def run(bench, names, seconds, loads):
    """Tailwatch's row for the target is the median run by p99. The other rows are of one run."""
    rows = []
    for name in (name for name in names if CONTENDERS[name].share("filter")):
        for load in loads if name == "tailwatch" else (TARGET_LOAD,):
            with bench.surviving():
                rounds = bench.rounds if (name, load) == ("tailwatch", TARGET_LOAD) else [1]
                runs = sorted(
                    (_measure(bench, name, load, seconds) for _ in rounds), key=lambda r: r["p99_ms"]
                )
                rows.append(runs[len(runs) // 2] | {"p99s_ms": [each["p99_ms"] for each in runs]})
    report.table(_HEADINGS, list(map(_cells, rows)), text_columns=1)
    return rows


def _cells(row):
    figures = (
        f"{row[name]:,.0f}" for name in ("asked_rate", "rate", "alerts", "p50_ms", "p99_ms", "most_ms")
    )
    notes = report.range_of(row["p99s_ms"]), retention.describe(row["expired"])
    return [row["contender"], f"{row['load']:.0%}", *figures, *notes]


def _measure(bench, name, load, seconds):
    rate, subscriptions = bench.measured(name, "filter").rate * load, work.subscriptions("filter")
    report.progress(f"{name}: latency at {rate:,.0f} records a second")
    records = list(islice(bench.records, round(rate * seconds)))
    first, last = sentinels(wall_clock(), "first"), sentinels(wall_clock(), "last")
    facts = [*map(read_fact, first), *bench.records.facts(len(records)), *map(read_fact, last)]
    answer, source = answer_to(subscriptions, History(facts)), bench.cluster.unique_name("live")
    bench.cluster.create(source, PARTITIONS)
    with (
        bench.trial(subscriptions, source, live=True, expiring=len(records)) as (trial, alerts),
        CONTENDERS[name].start(trial) as running,
        _without_collections(),
    ):
        bench.cluster.send(source, first)
        for _ in await_alerts(running.process, alerts, PARTITIONS):
            pass
        began, at_half, what = time.monotonic(), None, f"{name}, live"
        warm_at = began + WARM_UP_SHARE * len(records) / rate
        feeding = bench.cluster.begin(_feed(bench.cluster, source, [*records, *last], began, rate))
        for now in await_alerts(running.process, alerts, len(answer.rows)):
            if running.progress and not at_half and now.wall >= warm_at:
                at_half = running.progress()
        ended = feeding.result()
        expired = retention.check_expiry(what, at_half, running.progress()) if at_half else ()
        check_alerts(what, alerts, answer)
    bench.cluster.delete(source)

    due_at = {}
    for number, fact in enumerate(facts[len(first) :]):
        due_at.setdefault(fact.event, began + number / rate)
    due = (due_at.get(each["row"]["event"], 0) for each in alerts.deliveries())
    delays = [1000 * (came - at) for at, came in zip(due, alerts.arrivals, strict=True) if at >= warm_at]
    cuts = quantiles(delays, n=100, method="inclusive")
    report.progress(f"  p50 {cuts[49]:,.0f} ms, p99 {cuts[98]:,.0f} ms")
    return {
        "contender": name,
        "load": load,
        "asked_rate": rate,
        "rate": (len(records) + len(last)) / (ended - began),
        "alerts": len(delays),
        "p50_ms": cuts[49],
        "p99_ms": cuts[98],
        "most_ms": max(delays),
        "expired": expired,
    }


@contextmanager
def _without_collections():
    """This process holds every record, and its own pauses would count as the contender's."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


async def _feed(cluster, topic, records, began, rate):
    """Send each record once it is due, and return when the last was written."""
    sent = 0
    while sent < len(records):
        now = time.monotonic()
        due = records[sent : int((now - began) * rate) + 1]
        await cluster.write(topic, [(each.partition, each) for each in due], wall_clock())
        sent += len(due)
        await asyncio.sleep(now + _LINGER_SECONDS - time.monotonic())
    return time.monotonic()

"""From producing a record to consuming its alert, at half of each contender's own peak rate."""

import asyncio
import gc
import time
from contextlib import contextmanager
from itertools import islice
from statistics import quantiles

from aiokafka import AIOKafkaProducer

from tailwatch.runtime.clock import wall_clock
from tests.benchmarks import report, work
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.facts import read_fact
from tests.benchmarks.history import History
from tests.benchmarks.measure import WARM_UP_SHARE, answer_to, await_alerts, check_alerts
from tests.benchmarks.records import PARTITIONS, sentinels

_PAUSE_SECONDS = 0.002
_HEADINGS = ["contender", "load", "asked/s", "sent/s", "alerts timed", "p50 ms", "p99 ms", "most ms"]
TARGET_LOAD, _LIGHTER_LOAD = 0.5, 0.25


def run(bench, names, seconds):
    rows = []
    for name in names:
        if CONTENDERS[name].share("filter"):
            for load in (TARGET_LOAD, _LIGHTER_LOAD) if name == "tailwatch" else (TARGET_LOAD,):
                with bench.surviving():
                    rows.append(_measure(bench, name, load, seconds))
    figures = ("asked_rate", "rate", "alerts", "p50_ms", "p99_ms", "most_ms")
    cells = [
        [row["contender"], f"{row['load']:.0%}", *(f"{row[name]:,.0f}" for name in figures)] for row in rows
    ]
    report.table(_HEADINGS, cells, text_columns=1)
    return rows


def _measure(bench, name, load, seconds):
    rate, subscriptions = bench.measured(name, "filter").rate * load, work.subscriptions("filter")
    report.progress(f"{name}: latency at {rate:,.0f} records a second")
    records = list(islice(bench.records, round(rate * seconds)))
    first, last = sentinels(wall_clock(), "first"), sentinels(wall_clock(), "last")
    facts = [*map(read_fact, first), *bench.records.facts(len(records)), *map(read_fact, last)]
    answer, source = answer_to(subscriptions, History(facts)), bench.cluster.unique_name("live")
    bench.cluster.create(source, PARTITIONS)
    with (
        bench.trial(subscriptions, source, live=True) as (trial, alerts),
        CONTENDERS[name].start(trial) as running,
        _without_collections(),
    ):
        bench.cluster.send(source, first)
        for _ in await_alerts(running.process, alerts, PARTITIONS):
            pass
        feeding = bench.cluster.begin(_feed(bench.cluster.address, source, [*records, *last], rate))
        for _ in await_alerts(running.process, alerts, len(answer.rows)):
            pass
        sent_at = feeding.result()
        check_alerts(f"{name}, live", alerts, answer)
    bench.cluster.delete(source)

    times = list(sent_at.values())
    warm_at = times[int(WARM_UP_SHARE * len(times))]
    sent = (sent_at.get(each["row"]["event"].encode(), 0) for each in alerts.deliveries())
    delays = [1000 * (came - at) for at, came in zip(sent, alerts.arrivals, strict=True) if at >= warm_at]
    cuts = quantiles(delays, n=100, method="inclusive")
    return {
        "contender": name,
        "load": load,
        "asked_rate": rate,
        "rate": (len(records) + len(last)) / (times[-1] - times[0]),
        "alerts": len(delays),
        "p50_ms": cuts[49],
        "p99_ms": cuts[98],
        "most_ms": max(delays),
    }


@contextmanager
def _without_collections():
    """This process holds every record, and its own pauses would count as the contender's."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


async def _feed(address, topic, records, rate):
    """Returns when each event was first handed to the producer."""
    sent_at = {}
    async with AIOKafkaProducer(bootstrap_servers=address, max_batch_size=2**19) as producer:
        await producer.partitions_for(topic)
        began = time.monotonic()
        for number, record in enumerate(records):
            if began + number / rate > time.monotonic():
                await asyncio.sleep(max(_PAUSE_SECONDS, began + number / rate - time.monotonic()))
            sent_at.setdefault(record.headers[0][1], time.monotonic())
            await producer.send(topic, record.value, record.key, record.partition, None, record.headers)
    return sent_at

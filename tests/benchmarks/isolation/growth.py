"""Whether work follows the job: the cost of each item at ten times the size."""

import time
from statistics import median

from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.isolation import bystander
from tests.benchmarks.isolation.offenders import PATTERN, RANKING, hosts, paired_events

TENANTS = [f"{job}-{size}" for job in ("snapshot", "pattern", "ranking") for size in ("small", "large")]
_QUERIES, _ROUNDS = 41, 3


def query_seconds(stage):
    """The median time of the other tenant's query on its own ten resources."""
    api, times = stage.api(bystander.NAME), []
    for _ in range(_QUERIES):
        began = time.perf_counter()
        rows = api.query(bystander.OWN_RESOURCES)["rows"]
        times.append(time.perf_counter() - began)
        if len(rows) != bystander.RESOURCES:
            raise BenchmarkError(f"the other tenant's query gave {len(rows)} rows")
        time.sleep(0.02)  # so that it is never queued for having used its share
    return median(times)


def measure(stage, scale):
    """For each job: its name, its two sizes, and the server's CPU seconds for an item at each."""
    for job, cost, size in (
        ("snapshot", _snapshot, 10_000),
        ("pattern", _pattern, 4000),
        ("ranking", _ranking, 100),
    ):
        size = 2 * max(1, round(size * scale / 2))
        small, large = cost(stage, f"{job}-small", size, scale), cost(stage, f"{job}-large", 10 * size, scale)
        yield job, size, 10 * size, small, large


def _median_of_rounds(stage, work):
    """The server's CPU seconds for the work. Each round waits for RocksDB to finish with what came before."""
    seconds = []
    for _ in range(_ROUNDS):
        stage.until(lambda: _is_idle(stage))
        seconds.append(work(stage.cpu_seconds()))
    return median(seconds)


def _is_idle(stage):
    began = stage.cpu_seconds()
    time.sleep(0.2)
    return stage.cpu_seconds() - began < 0.03


def _snapshot(stage, tenant, size, _):
    def read(began):
        with stage.api(tenant).subscribe("from resources | project resource.id", start="now") as stream:
            stage.send(list(hosts("elsewhere", 1)))  # from here on the snapshot is of an earlier position
            if (rows := len(stream.replay())) != size:
                raise BenchmarkError(f"a snapshot of {size:,} resources had {rows:,} rows")
        return stage.cpu_seconds() - began

    stage.load(hosts(tenant, size))
    return _median_of_rounds(stage, read) / size


def _pattern(stage, tenant, size, _):
    stage.load(paired_events(tenant, size))
    return _replay(stage, tenant, PATTERN, size // 2) / size


def _ranking(stage, tenant, size, scale):
    """Its size is its limit. Every event takes the first place."""
    events = max(size, round(5000 * scale))
    stage.load(hosts(tenant, events, 1000))
    return _replay(stage, tenant, RANKING.format(size), events) / events


def _replay(stage, tenant, query, deliveries):
    api = stage.api(tenant)

    def is_done():
        (progress,) = api.ok("GET", "/v1/progress")["subscriptions"]
        if progress["state"] == "stopped" or (progress["deliveries"] or 0) > deliveries:
            raise BenchmarkError(f"{tenant} should make {deliveries:,} deliveries, but is at {progress}")
        return progress["deliveries"] == deliveries

    def replay(began):
        assert api.put("measured", query, start="earliest").status == 201
        stage.until(is_done)
        seconds = stage.cpu_seconds() - began
        api.ok("DELETE", "/v1/subscriptions/measured")
        return seconds

    return _median_of_rounds(stage, replay)

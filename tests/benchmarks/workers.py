"""The CPU time for each event of one worker, and of each of four, on a source of eight partitions.

A small machine cannot run four workers at full speed, so the measure is CPU time: with a core each, the
busiest would set the pace. Each worker is timed from when its own replica has half of the events.
"""

import time
from typing import NamedTuple

from tests.benchmarks import capacity, report, retention
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.contenders import tailwatch
from tests.benchmarks.measure import (
    LATEST_START_SHARE,
    LOOK_SECONDS,
    WARM_UP_SHARE,
    await_alerts,
    check_alerts,
)
from tests.benchmarks.retention import Progress

WORKERS = 4
_HEADINGS = ["work", "workers", "duties", "CPU µs/event", "range", "peak MiB", "entries and ids expired"]


class Cost(NamedTuple):
    """What one worker did in one run."""

    duties: list[str]
    microseconds: float
    """Of CPU time, for each event of the whole installation."""
    peak_bytes: int
    expired: tuple[float, ...]


def run(bench, works):
    rows, cells, shared_runs, costs = [], [], {}, {}
    for name in works:
        with bench.surviving():
            dataset = bench.dataset(partitions=capacity.PARTITIONS)
            pairs = [[_costs(bench, name, dataset, count) for count in (1, WORKERS)] for _ in bench.rounds]
            alone, shared = (_median(cells, name, runs) for runs in zip(*pairs, strict=True))
            shared_runs[name], ratio = shared, _busiest(alone) / _busiest(shared)
            rows.append({"work": name, "ratio": ratio, "alone": _figures(alone), "shared": _figures(shared)})
    with bench.surviving():
        # With one partition and one shard, there are fewer duties than workers, so each shows its own cost.
        apart = _costs(bench, "filter", bench.dataset(0.5, partitions=1), WORKERS, top="shards = 1")
        _median(cells, "filter, on 1 partition and 1 shard", [apart])
        costs = {name: capacity.costs_of(apart, shared) for name, shared in shared_runs.items()}
    report.table(_HEADINGS, cells, text_columns=3)
    capacity.show(costs)
    return [row | {"costs": costs.get(row["work"])} for row in rows]


def _busiest(costs):
    return max(cost.microseconds for cost in costs)


def _figures(costs):
    return [cost._asdict() for cost in costs]


def _median(cells, name, runs):
    """Returns the median run, by its busiest worker, and adds a line for each of its workers to the table."""
    costs, spread = sorted(runs, key=_busiest)[len(runs) // 2], report.range_of(list(map(_busiest, runs)))
    for cost in sorted(costs, key=lambda cost: -cost.microseconds):
        figures = f"{cost.microseconds:.1f}", spread, report.mebibytes(cost.peak_bytes)
        duties = ", ".join(cost.duties) or "none"
        cells.append([name, str(len(costs)), duties, *figures, retention.describe(cost.expired)])
        spread = ""
    return costs


def _costs(bench, name, dataset, count, top=""):
    (subscriptions, answer), what = bench.task("tailwatch", name, dataset), f"{name} on {count} workers"
    with bench.trial(subscriptions, dataset.topic, expiring=dataset.count) as (trial, alerts):
        report.progress(f"{what}: {dataset.count:,} records, {len(answer.rows):,} alerts")
        with tailwatch.workers(trial, count, top=top) as workers:
            watch = _Watch(workers, len(subscriptions), len(dataset.history.changes), what)
            for _ in await_alerts(workers[0].process, alerts, len(answer.rows)):
                watch.note_halves()
            costs = workers[0].process.until(watch.costs)
            check_alerts(what, alerts, answer)
    report.progress(f"  {', '.join(f'{cost.microseconds:.1f}' for cost in costs)} µs of CPU an event")
    return costs


class _Watch:
    """Notes each worker's CPU time when it has half of the events, and when all workers have them all."""

    def __init__(self, workers, subscriptions, events, what):
        self._workers, self._what = workers, what
        self._first, self._events = subscriptions, events  # the log begins with an entry for each of those
        self._halves, self._looked_at = {}, time.monotonic()

    def note_halves(self):
        if len(self._halves) < len(self._workers) and time.monotonic() >= self._looked_at + LOOK_SECONDS:
            self._look()

    def costs(self):
        """None until every replica has every event."""
        now = self._look()
        if all(self._share(progress) >= 1 for progress, _, _ in now.values()):
            return [self._cost(worker, self._halves[worker], now[worker]) for worker in self._workers]
        return None

    def _look(self):
        if dead := next((each.process for each in self._workers if each.process.has_exited()), None):
            raise dead.failure("exited")
        clocks = [worker.process.sample() for worker in self._workers]
        reports, self._looked_at, now = self._workers[0].reports(), time.monotonic(), {}
        if len(reports) < len(self._workers):
            raise BenchmarkError(f"a worker left the group during {self._what}")
        for worker, clock in zip(self._workers, clocks, strict=True):
            progress = Progress.of(reports[worker.url])
            now[worker] = progress, worker.process.sample().cpu, _duties(reports[worker.url])
            # The clock is read before the start's report, and after the end's, so that no work is missed.
            if self._share(progress) >= WARM_UP_SHARE:
                self._halves.setdefault(worker, (progress, clock.cpu, now[worker][2]))
        return now

    def _share(self, progress):
        return (progress.appended - self._first) / self._events

    def _cost(self, worker, *ends):
        (start, end), (cpu_before, cpu), (duties_before, duties) = zip(*ends, strict=True)
        if duties != duties_before:
            raise BenchmarkError(f"duties moved during {self._what}: {duties_before} became {duties}")
        if self._share(start) > LATEST_START_SHARE:
            raise BenchmarkError(f"{self._what} ended too soon to be timed; give it more --events")
        microseconds = 1e6 * (cpu - cpu_before) / (end.appended - start.appended)
        return Cost(
            duties, microseconds, worker.process.peak_bytes, retention.check_expiry(self._what, start, end)
        )


def _duties(report):
    duties = [duty["name"] for duty in report["duties"] if duty["stage"] != "elsewhere"]
    partitions = sum(
        len(each) for topic, each in report["kafka"]["reading"].items() if tailwatch.GATE not in topic
    )
    return [*duties, f"reads {partitions}"] if partitions else duties

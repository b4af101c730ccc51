"""Run the chosen rows on the chosen hosts, and judge them against the targets."""

import math
import resource
import sys
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPException

from tests.benchmarks import report
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.cluster import Cluster
from tests.benchmarks.isolation import bystander, growth
from tests.benchmarks.isolation.bystander import Bystander
from tests.benchmarks.isolation.offenders import OFFENDERS, Million, hosts
from tests.benchmarks.isolation.stage import MEMORY, running_stage
from tests.support.broker import running_broker
from tests.support.kafka.local import AS_IN_PRODUCTION

HOSTS = ["serve", "worker"]
ROWS = [*OFFENDERS, "all", "growth"]
_TENANTS = [bystander.NAME, *OFFENDERS, *growth.TENANTS]
_PAGE_RATIO, _PAGE_SECONDS, _MEMORY_RATIO, _QUERY_RATIO, _ITEM_RATIO = 3, 0.25, 1.1, 2, 1.3
_WARM_UP_SECONDS = 45
_HEADINGS = ["host", "row", "the offender", "p50 ms", "p99 ms", "× idle", "/healthz ms", "query ms"]
_HEADINGS += ["peak MiB", "× memory", "disk MiB", "targets"]
_GROWTH_HEADINGS = ["host", "measure", "small", "large", "µs, small", "µs, large", "ratio", "target"]


def run(folder, chosen_hosts, rows, seconds, scale, rate):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The offenders are threads of this process. They must not hold up the threads that time the other tenant.
    sys.setswitchinterval(0.0002)
    trials = []
    for host in chosen_hosts:
        with ExitStack() as stack:
            cluster = None
            if host == "worker":
                broker = stack.enter_context(running_broker(AS_IN_PRODUCTION))
                cluster = stack.enter_context(closing(Cluster(broker.address)))
            trials.append(_Trial(folder, host, cluster, seconds, scale, rate))
            trials[-1].run(rows)
    if lines := [line for trial in trials for line in trial.lines]:
        report.table(_HEADINGS, lines, text_columns=3)
    if lines := [line for trial in trials for line in trial.growth_lines]:
        report.table(_GROWTH_HEADINGS, lines, text_columns=2)
    if failures := [failure for trial in trials for failure in trial.failures]:
        raise BenchmarkError("\n".join(failures))
    print("The other tenant got every page.")


class _Trial:
    """All the rows on one host. Each has a new server, but those with the million resources share one."""

    def __init__(self, folder, host, cluster, seconds, scale, rate):
        self._folder, self._host, self._cluster = folder, host, cluster
        self._seconds, self._scale, self._rate = seconds, scale, rate
        self.lines, self.growth_lines, self.failures = [], [], []
        self._idle = None

    def run(self, rows):
        if set(rows) - {"growth"}:
            with self._server("idle") as (stage, other):
                if self._cluster:  # a broker that has just started is slow until its JVM has compiled itself
                    other.watch(_WARM_UP_SECONDS * self._scale)
                self._watch("idle", stage, other, [])
        for name in (name for name in OFFENDERS if name in rows and name != Million.name):
            with self._server(name) as (stage, other):
                self._watch(name, stage, other, [OFFENDERS[name]])
        if "growth" in rows:
            with self._server("growth") as (stage, _):
                for job, *figures in growth.measure(stage, self._scale):
                    self._add_growth(f"CPU for each item of a {job}", *figures, _ITEM_RATIO)
        if {Million.name, "all", "growth"} & set(rows):
            with self._server("a million resources") as (stage, other):
                self._load_the_million(stage)
                for name, offenders in ((Million.name, [Million]), ("all", OFFENDERS.values())):
                    if name in rows:
                        self._watch(name, stage, other, offenders)

    @contextmanager
    def _server(self, what):
        """A failure is kept for the end, so that it does not cost the figures of the other rows."""
        report.progress(f"{self._host}: {what}")
        with running_stage(self._folder, self._cluster, _TENANTS) as stage:
            other = Bystander(stage, self._rate)
            try:
                yield stage, other
            except (BenchmarkError, OSError, HTTPException) as error:
                self._fail(what, f"the server {stage.death}" if stage.death else error)
            for traceback in stage.tracebacks[:1]:
                self._fail(what, traceback)

    def _load_the_million(self, stage):
        large = round(Million.size * self._scale)
        small = large // 100
        stage.load(hosts(Million.name, small))
        before = growth.query_seconds(stage)
        stage.load(hosts(Million.name, large - small, first=small))
        after = growth.query_seconds(stage)
        self._add_growth("time of a query on 10 visible resources", small, large, before, after, _QUERY_RATIO)

    def _watch(self, row, stage, other, kinds):
        with ExitStack() as stack:
            offenders = [stack.enter_context(closing(kind(stage, self._scale))) for kind in kinds]
            for offender in offenders:
                offender.prepare()
            disk = stage.disk_bytes()
            for offender in offenders:
                threading.Thread(target=self._offend, args=(offender,), daemon=True).start()
            delays = other.watch(self._seconds)
            disk = stage.disk_bytes() - disk
            outcome = f"the server {stage.death}" if stage.death else _outcome(offenders)
        self._idle = self._idle or delays.page_p99
        misses = {
            "delay": delays.page_p99 > max(_PAGE_RATIO * self._idle, _PAGE_SECONDS),
            "memory": stage.peak_bytes > _MEMORY_RATIO * MEMORY,
        }
        missed = " and ".join(name for name, is_missed in misses.items() if is_missed)
        line = [
            self._host,
            row,
            outcome,
            *map(_milliseconds, delays[:2]),
            f"{delays.page_p99 / self._idle:.1f}",
        ]
        line += [*map(_milliseconds, delays[2:4]), report.mebibytes(stage.peak_bytes)]
        line += [
            f"{stage.peak_bytes / MEMORY:.2f}",
            report.mebibytes(disk),
            f"MISSED {missed}" if missed else "met",
        ]
        self.lines.append(line)
        report.progress("  " + ", ".join(map(": ".join, zip(_HEADINGS[2:], line[2:], strict=True))))
        if delays.pages_missing:
            self._fail(row, f"{delays.pages_missing:,} of the other tenant's pages did not come")

    def _offend(self, offender):
        try:
            with suppress(OSError, HTTPException):  # the row may end before the offender has its answers
                offender.offend()
        except AssertionError as error:
            self._fail(offender.name, error)

    def _add_growth(self, measure, small, large, at_small, at_large, target):
        ratio = at_large / at_small
        figures = [f"{each:,.0f}" for each in (small, large, at_small * 1e6, at_large * 1e6)]
        verdict = f"{target}, {'met' if ratio <= target else 'MISSED'}"
        self.growth_lines.append([self._host, measure, *figures, f"{ratio:.2f}", verdict])
        report.progress("  " + ", ".join(self.growth_lines[-1][1:]))

    def _fail(self, what, cause):
        self.failures.append(f"{self._host}, {what}: {cause}")
        report.progress(f"FAILED: {self.failures[-1]}")


def _outcome(offenders):
    """Several outcomes would not fit in the table, so they go with the progress."""
    if len(offenders) == 1:
        return offenders[0].outcome()
    for offender in offenders:
        report.progress(f"  {offender.name}: {offender.outcome()}")
    return f"{len(offenders)} tenants at once" if offenders else "none"


def _milliseconds(seconds):
    return "never" if seconds == math.inf else f"{seconds * 1000:,.0f}"

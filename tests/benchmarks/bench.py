"""One run of the benchmark: its broker, its input, and what it has measured so far."""

import time
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import report, retention, work
from tests.benchmarks.alerts import Alerts
from tests.benchmarks.checking import BenchmarkError
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.contenders.base import Trial
from tests.benchmarks.dataset import Dataset
from tests.benchmarks.measure import answer_to, measure, median_of
from tests.benchmarks.records import PARTITIONS, Records

_FEWEST_RECORDS = 1000
_LONGEST_REPEATED_SECONDS = 180


class Bench:
    def __init__(self, cluster, folder, events, resources, rounds, planning_seconds, profiler=None):
        self.cluster, self.records = cluster, Records(events, resources)
        self.rounds = range(1, rounds + 1)
        self._folder, self._planning_seconds, self.profiler = folder, planning_seconds, profiler
        self._datasets, self._runs, self._too_long = {}, defaultdict(list), set()
        self._answers, self.failures = {}, []

    @contextmanager
    def surviving(self):
        """A failure is kept for the end, so that it does not cost the figures of the other cells."""
        try:
            yield
        except BenchmarkError as error:
            report.progress(f"FAILED: {error}")
            self.failures.append(str(error))

    def dataset(self, share=1, records=None, partitions=PARTITIONS):
        records = records or self.records
        key = records.resources, max(_FEWEST_RECORDS, round(share * records.count)), partitions
        if key not in self._datasets:
            self._datasets[key] = Dataset(self.cluster, records, *key[1:])
        return self._datasets[key]

    def measured(self, name, work_name, dataset=None, runs=1):
        """The median of at least so many runs, by CPU. The parts share those that they have in common."""
        contender = CONTENDERS[name]
        partitions = 1 if work_name in contender.on_one_partition else PARTITIONS
        dataset = dataset or self.dataset(contender.share(work_name), partitions=partitions)
        cell = name, work_name, dataset
        while len(self._runs[cell]) < runs and cell not in self._too_long:
            began = time.monotonic()
            self._runs[cell].append(self._run(*cell))
            if time.monotonic() - began > _LONGEST_REPEATED_SECONDS:
                self._too_long.add(cell)
        return median_of(self._runs[cell])

    def task(self, name, work_name, dataset):
        """The subscriptions that a contender runs, and their answer."""
        key = CONTENDERS[name].adapt, work_name, dataset.history
        if key not in self._answers:
            subscriptions = list(map(key[0], work.subscriptions(work_name)))
            self._answers[key] = subscriptions, answer_to(subscriptions, dataset.history)
        return self._answers[key]

    def _run(self, name, work_name, dataset):
        (subscriptions, answer), what = self.task(name, work_name, dataset), f"{name} on {work_name}"
        with self.trial(subscriptions, dataset.topic, expiring=dataset.count) as (trial, alerts):
            report.progress(f"{what}: {dataset.count:,} records, {len(answer.rows):,} alerts")
            with CONTENDERS[name].start(trial) as running:
                found = measure(what, running, alerts, answer, dataset.count, self.profiler)
        report.progress(f"  {1e6 / found.cpu_rate:,.1f} µs of CPU an event, {found.rate:,.0f} a second")
        return found

    @contextmanager
    def trial(self, subscriptions, source, live=False, expiring=None):
        """`expiring` is the number of records, if retention is to be at work in their second half."""
        name, limits = self.cluster.unique_name("trial"), retention.settings_for(expiring) if expiring else ""
        with TemporaryDirectory(dir=self._folder) as folder:
            trial = Trial(
                subscriptions, self.cluster, source, name, Path(folder), self._planning_seconds, live, limits
            )
            with closing(Alerts(self.cluster, trial.alerts)) as alerts:
                yield trial, alerts
        self.cluster.delete_under(name)

"""The join against Flink's, and many subscriptions with lookups against as many without."""

from functools import partial
from itertools import islice

from tests.benchmarks import report
from tests.benchmarks.contenders import flink, tailwatch
from tests.benchmarks.lookups.placement import JOIN, Placement, teams
from tests.benchmarks.measure import answer_to, measure
from tests.benchmarks.targets import Target

_RECORDS_AT_ONCE = 2000
_HEADINGS = ["work", "contender", "timed", "deliveries/event", "events/s", "CPU µs/event", "peak MiB"]
_STARTS = {"tailwatch": tailwatch.start, "flink": partial(flink.start, script=flink.join_script)}


class Runs:
    """The measurements on one topic of hosts and clusters."""

    def __init__(self, bench, hosts):
        self._bench, self._placement, self._rows = bench, Placement(hosts), []
        self._topic = bench.cluster.unique_name("input")
        bench.cluster.create(self._topic, retention_ms="-1")
        report.progress(f"writing about {self._placement.count:,} records of {hosts:,} hosts")
        records = self._placement.records()
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            bench.cluster.send(self._topic, batch)

    def join(self, contenders):
        work = f"{self._placement.hosts:,} hosts, joined"
        found = {name: self._measure(work, name, [JOIN]) for name in _STARTS if name in contenders}
        ratio = _ratio(found.get("tailwatch"), found.get("flink"), "cpu_rate")
        return [Target("hosts on a failed cluster, per CPU second, against flink", ratio, "at least", 1)]

    def subscriptions(self):
        plain, linked = teams(self._placement, False), teams(self._placement, True)
        work = f"{len(plain):,} subscriptions"
        without = self._measure(f"{work} without lookups", "tailwatch", plain)
        found = self._measure(f"{work} with lookups", "tailwatch", linked)
        return [
            Target(
                f"{work} with lookups, per {per}, against none", _ratio(found, without, rate), "at least", 0.5
            )
            for rate, per in (("rate", "second"), ("cpu_rate", "CPU second"))
        ]

    def show(self):
        report.table(_HEADINGS, self._rows, text_columns=2)
        if any("*" in row[2] for row in self._rows):
            print("* Timed with its warm-up, so it is in no ratio.")

    def _measure(self, work, name, subscriptions):
        """Return None if the run fails. The bench keeps the failure for the end."""
        answer, count = answer_to(subscriptions, self._placement), self._placement.count
        report.progress(f"{name} on {work}: {count:,} records, {len(answer.rows):,} alerts")
        with self._bench.surviving(), self._bench.trial(subscriptions, self._topic) as (trial, alerts):
            with _STARTS[name](trial) as running:
                found = measure(f"{name} on {work}", running, alerts, answer, count, self._bench.profiler)
            self._rows.append(
                [
                    work,
                    name,
                    f"{found.timed:,}" + "*" * (not found.warm),
                    f"{found.deliveries / count:.4f}",
                    f"{found.rate:,.0f}",
                    f"{1e6 / found.cpu_rate:,.1f}",
                    report.mebibytes(found.peak_bytes),
                ]
            )
            return found
        return None


def _ratio(ours, theirs, rate):
    if ours and theirs and ours.warm and theirs.warm:
        return getattr(ours, rate) / getattr(theirs, rate)
    return None

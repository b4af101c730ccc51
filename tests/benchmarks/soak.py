"""Two workers under steady traffic, with short retentions. It fails unless memory is flat and disk bounded.

Example: python -m tests.benchmarks.soak --minutes 30
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from tailwatch.agents.worker.topics import Topics as WorkerTopics
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.traffic.generator import Traffic
from tests.benchmarks.installation import AlertFile, Installation, disk_bytes
from tests.benchmarks.report import describe_machine, progress, table
from tests.support.kafka.local import LocalKafka
from tests.support.receivers import HttpReceiver
from tests.support.topics import Topics

MIB = 2**20
BUDGET = 256 * MIB
_SAMPLE_SECONDS = 5
_RESOURCES = 10_000
# RocksDB caps its write-ahead log, LOG and MANIFEST, but a quiet shard takes hours to reach those caps.
# Under this budget they come to 8 MiB, for the replica and for each of the four shards.
_SIDE_FILES = 5 * 8 * MIB

_ALL = ["file", "topic", "hook"]
SUBSCRIPTIONS = {
    "deletes": ("ops", 'from events | where event.operation = "deleted" | project eventId', ["file"]),
    "changes": ("alice", "from events | project eventId, resource.id, resource.type", ["file", "topic"]),
    "largest": ("alice", "from events | sort by length(resource.data.nodes) desc | limit 3", _ALL),
    "busy": (
        "ops",
        "from events | window 30s every 10s grace 2s | group by resource.id as id"
        " | summarize count() as n | sort by n desc | limit 10",
        ["file"],
    ),
    "distinct": (
        "bob",
        "from events | window 10s | group by resource.type as type"
        " | summarize count_distinct(resource.id) as ids",
        ["file", "topic"],
    ),
    "short-lived": (
        "ops",
        'from events | match a: event.operation = "created" then b: event.operation = "deleted" within 1m'
        " | project a.eventId, b.eventId",
        ["file"],
    ),
    "failed": (
        "alice",
        'from resources | where resource.data.cluster_status = "FAILED" | for 5s | project resource.id',
        _ALL,
    ),
    "census": ("bob", "from resources | group by resource.type | summarize count() as n", _ALL),
    "neediest": (
        "ops",
        "from resources | project resource.id | sort by resource.data.pending_updates desc | limit 10",
        ["file"],
    ),
}
_RETENTION = '[retention]\nlog = "2m"\ndeliveries = "2m"\naudit = "2m"\n'
# A broker's upkeep, and compaction, take hours and days. Here they must go round many times in half an hour.
_BROKER = {
    "log.retention.check.interval.ms": "5000",
    "log.initial.task.delay.ms": "5000",
    "log.segment.delete.delay.ms": "1000",
    "log.cleaner.backoff.ms": "5000",
}
_QUICK_COMPACTION = {
    "min.compaction.lag.ms": MINUTE,
    "delete.retention.ms": MINUTE,
    "segment.ms": 30 * SECOND,
}
_QUICK_DELETION = {"retention.ms": 2 * MINUTE, "segment.ms": 30 * SECOND}


class Answers:
    """No subscription skips a seq or gives a notice, and each delete is delivered, in order."""

    def __init__(self, installation):
        self.counts = Counter()
        self.faults = []
        self._file = AlertFile(installation)
        self._deleted, self._delivered = {}, []

    def expect(self, records):
        for headers in (dict(record.headers) for record in records):
            if headers["operation"] == b"deleted":
                self._deleted[headers["id"].decode()] = None

    def read_on(self):
        for delivery in self._file.read_on():
            name = delivery["subscription"]
            if delivery["kind"] == "notice" or delivery["seq"] > self.counts[name] + 1:
                self.faults.append(f"after seq {self.counts[name]}, {name} delivered {delivery}")
            if delivery["seq"] <= self.counts[name]:
                continue  # a duty has moved
            self.counts[name] = delivery["seq"]
            if name == "deletes":
                self._delivered.append(delivery["row"]["eventId"])

    def are_in(self):
        self.read_on()
        return len(self._delivered) >= len(self._deleted)

    def check(self):
        yield from self.faults[:5]
        if self._delivered != list(self._deleted):
            yield "the deletes that were delivered are not those that were sent"
        yield from (f"{name} delivered nothing" for name in SUBSCRIPTIONS if not self.counts[name])


def thirds(samples):
    """The middle one and the last. The first is left for caches and retentions to fill."""
    size = len(samples) // 3
    return samples[-2 * size : -size], samples[-size:]


def memory_is_flat(samples):
    middle, last = thirds(samples)
    return median(last) <= 1.03 * median(middle) and max(samples) <= BUDGET


def disk_is_bounded(samples):
    """Disk rises and falls with compactions, so peaks are compared. Steady growth would give 1.5 times."""
    middle, last = thirds(samples)
    return max(last) <= 1.15 * max(middle) + MIB


def create_topics(topics, installation):
    """As an operator would, from the worker's own list. The source's and the sink's are not its to trim."""
    wanted = WorkerTopics(Settings.read(installation.config))
    topics.create(installation.source, **_as_text(_QUICK_DELETION))
    for spec in wanted.specs:
        quicker = _QUICK_DELETION if spec in wanted.alerts else {}
        topics.create(spec.name, spec.partitions, **_as_text({**spec.settings, **quicker}))
    return [spec for spec in wanted.specs if spec not in wanted.alerts]


def compact_quickly(topics, specs):
    """Only once the workers run, since none would start on a topic that forgets deletions so soon."""
    for spec in specs:
        if spec.settings.get("cleanup.policy") == "compact":
            topics.configure(spec.name, _as_text({**spec.settings, **_QUICK_COMPACTION}))


def _as_text(settings):
    return {name: str(value) for name, value in settings.items()}


def visit(worker, number):
    """What callers leave behind must not pile up either."""
    api = worker.api("alice")
    with api.subscribe("from events | project eventId") as stream:
        stream.take(1)
    api.query(f'from resources | where resource.id = "none-{number}" | project resource.id')
    assert api.put(f"passing-{number}", "from events | window 5s | summarize count() as n").status < 300
    if number:
        api.ok("DELETE", f"/v1/subscriptions/passing-{number - 1}")


def soak(stack, minutes, rate):
    """Returns the samples of memory, disk and side files, each by where, and the faults in the answers."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailwatch-soak-")))
    kafka = stack.enter_context(LocalKafka(settings=_BROKER))
    kafka.start()
    topics = stack.enter_context(closing(Topics(kafka.address)))
    receiver = stack.enter_context(closing(HttpReceiver().start()))
    installation = stack.enter_context(closing(Installation(folder, kafka.address)))
    sinks = f'[sinks.topic]\ntype = "kafka"\ntopic = "alerts"\n{receiver.webhook("hook")}'
    installation.configure(SUBSCRIPTIONS, top=f"memory = {BUDGET}", more=_RETENTION + sinks)
    specs = create_topics(topics, installation)
    workers = [installation.start(name).until_ready() for name in ("worker-1", "worker-2")]
    workers[0].until(lambda: len(set(workers[0].status()["owners"].values()) - {None}) == 2)
    compact_quickly(topics, specs)
    time.sleep(_SAMPLE_SECONDS)

    memory, disk, side_files = (defaultdict(list) for _ in range(3))
    answers = Answers(installation)
    broker_data, loads, sent = kafka.log_file.parent / "data", [], 0
    began, cpu_before = time.monotonic(), [worker.cpu_seconds() for worker in workers]
    records = iter(Traffic(1, _RESOURCES, start=wall_clock(), rate=rate, linked=False))
    following = next(records)
    for number in range(int(minutes * 60 / _SAMPLE_SECONDS)):
        while time.monotonic() < began + (number + 1) * _SAMPLE_SECONDS:
            due, now = [], wall_clock()
            while following.timestamp <= now:
                due.append(following)
                following = next(records)
            topics.send(installation.source, due)
            answers.expect(due)
            sent += len(due)
            time.sleep(0.1)
        visit(workers[number % 2], number)
        answers.read_on()
        loads.append(os.getloadavg()[0])
        for worker in workers:
            memory[worker.name].append(worker.resident_bytes())
            tables = disk_bytes([worker.data_dir], ".sst")
            disk[f"{worker.name}, tables"].append(tables)
            side_files[worker.name].append(disk_bytes([worker.data_dir]) - tables)
        for name in (spec.name for spec in specs):
            disk[name.replace(installation.prefix, "topic PREFIX")].append(
                disk_bytes(broker_data.glob(f"{name}-[0-9]*"))
            )
        if (number + 1) * _SAMPLE_SECONDS % 60 == 0:
            latest = (" ".join(f"{each[-1] / MIB:.1f}" for each in kind.values()) for kind in (memory, disk))
            progress(
                "minute {}: MiB of memory {}, and of disk {}".format(
                    len(loads) * _SAMPLE_SECONDS // 60, *latest
                )
            )

    seconds = time.monotonic() - began
    used = (worker.cpu_seconds() - before for worker, before in zip(workers, cpu_before, strict=True))
    workers[0].until(answers.are_in)
    status = workers[0].status()
    print(
        f"{sent:,} records in {seconds / 60:.1f} minutes; {answers.counts.total():,} deliveries to the file, "
        f"and {len(receiver.requests):,} webhooks; median load average {median(loads):.1f}"
    )
    for worker, cpu in zip(workers, used, strict=True):
        duties = ", ".join(duty for duty, url in status["owners"].items() if url == worker.url)
        print(f"{worker.name} ran {duties}, on {cpu / seconds:.0%} of a core")
    return memory, disk, side_files, [*answers.check(), *status["problems"]]


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks.soak",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--minutes", type=float, default=30, help="under 20, the caches may still be filling")
    parser.add_argument("--rate", type=float, default=200, help="records a second")
    options = parser.parse_args()
    if options.minutes < 1 or options.rate < 10:
        parser.error("it needs at least a minute, and 10 records a second")
    print(describe_machine())
    with ExitStack() as stack:
        memory, disk, side_files, faults = soak(stack, options.minutes, options.rate)
    rows = []
    for what, series, summary, holds in (
        ("median memory", memory, median, memory_is_flat),
        ("peak disk", disk, max, disk_is_bounded),
        ("peak side files", side_files, max, lambda samples: max(samples) <= _SIDE_FILES),
    ):
        for name, samples in series.items():
            figures = (f"{summary(third) / MIB:,.1f}" for third in thirds(samples))
            rows.append([what, name, *figures, "yes" if holds(samples) else "NO"])
            if not holds(samples):
                faults.append(f"the {what} of {name} is not steady")
    table(["MiB of", "where", "middle third", "last third", "steady"], rows, 2)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()

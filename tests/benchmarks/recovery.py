"""How long a restart, a recovery from Kafka and a failover take, at default settings.

Example: python -m tests.benchmarks.recovery --resources 100000 --runs 1
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from tests.benchmarks.cluster import Cluster
from tests.benchmarks.installation import Installation, disk_bytes
from tests.benchmarks.pulse import LARGE_SHARD, SHARDS, SUBSCRIPTIONS, Pulse
from tests.benchmarks.report import describe_machine, mebibytes, progress, table
from tests.support import processes
from tests.support.broker import ADDRESS_VARIABLE, running_broker

READY_SECONDS, RESUME_SECONDS = 10, 15
_VICTIMS = {"sequencer": "the sequencer's worker", LARGE_SHARD: "the large shard's worker"}


class Trials:
    def __init__(self, installation, pulse):
        self.results = defaultdict(list)
        """By what happened, what was timed and its target: the seconds, and the load average then."""
        self._installation, self._pulse = installation, pulse
        self._workers = []
        self._variables = {}

    def begin(self):
        worker = self._start("a")
        self._pulse.start()
        self._check(worker)
        shard = mebibytes(disk_bytes([worker.data_dir / LARGE_SHARD]))
        print(
            f"The first worker has used {worker.cpu_seconds():.0f} s of CPU, and holds "
            f"{mebibytes(worker.resident_bytes())} MiB of memory; on disk, its replica has "
            f"{mebibytes(disk_bytes([worker.data_dir / 'replica']))} MiB and the large shard {shard}"
        )

    def restart(self, how):
        """The only worker, on its own disk."""
        self._end(self._workers[0], how)
        began = time.monotonic()
        worker = self._start("a").until_ready()
        self._note(f"restart after {how}", "ready", READY_SECONDS, time.monotonic() - began)
        self._note(f"restart after {how}", "delivering", None, self._resumed(worker, began))
        self._check(worker)

    def join_with_an_empty_disk(self):
        shutil.rmtree(self._installation.folder / "b", ignore_errors=True)
        what, began = "a second worker joins with an empty disk", time.monotonic()
        worker = self._start("b").until_ready()
        self._note(what, "ready", None, time.monotonic() - began)
        self._note(what, "ready, of CPU time", None, worker.cpu_seconds())
        self._settle()
        self._note(what, "running its duties", None, time.monotonic() - began)
        self._check(worker)
        self._note(what, "longest delay meanwhile", None, self._pulse.longest_delay(began))

    def fail_over(self, duty, how="kill -9"):
        for name in {"a", "b"} - {worker.name for worker in self._workers}:
            self._start(name).until_ready()
        owners = self._settle()
        victim, heir = sorted(self._workers, key=lambda worker: worker.url != owners[duty])
        if self._variables:  # as on a worker that has never run these shards
            for name in (name for name, url in owners.items() if url == victim.url):
                heir.until(lambda name=name: not heir.has_open(heir.data_dir / name))
                shutil.rmtree(heir.data_dir / name, ignore_errors=True)
        began = time.monotonic()
        self._end(victim, how)
        what = f"{how} of {_VICTIMS[duty]}{', no standbys' if self._variables else ''}"
        target = None if self._variables else RESUME_SECONDS
        if how == "SIGTERM":  # it delivers on while it stops
            self._check(heir)
            self._note(what, "longest delay meanwhile", None, self._pulse.longest_delay(began))
        else:
            self._note(what, "delivering", target, self._resumed(heir, began))
            self._check(heir)

    def turn_standbys_off(self):
        self._variables = {"TAILWATCH_STANDBY": "false"}
        for worker in list(self._workers):
            self._end(worker, "SIGTERM")

    def _start(self, name):
        self._workers.append(self._installation.start(name, **self._variables))
        return self._workers[-1]

    def _end(self, worker, how):
        self._workers.remove(worker)
        if how == "kill -9":
            worker.kill()
        else:
            assert worker.stop() == 0, worker.log

    def _settle(self):
        """Returns each duty's owner, once both workers have some and every shard delivers."""
        first, urls = self._workers[0], {worker.url for worker in self._workers}

        def shared():
            time.sleep(0.2)
            owners = first.status()["owners"]
            return set(owners.values()) == urls and owners

        owners = first.until(shared)
        self._resumed(first, time.monotonic())
        return owners

    def _resumed(self, worker, since):
        return worker.until(lambda: self._pulse.resumed(since))

    def _check(self, worker):
        self._pulse.delete_the_leader()
        self._resumed(worker, time.monotonic())
        worker.until(self._pulse.ranking_is_right)

    def _note(self, what, measure, target, seconds):
        progress(f"{what}: {measure}, {seconds:.1f} s")
        self.results[what, measure, target].append((seconds, os.getloadavg()[0]))


def run_trials(trials, runs):
    fewer = max(1, runs - 1)
    trials.begin()
    for how in ("kill -9", "SIGTERM"):  # the first finds the write-ahead logs as a heavy load left them
        for _ in range(fewer):
            trials.restart(how)
    trials.join_with_an_empty_disk()
    trials.fail_over("sequencer", "SIGTERM")
    for duty in _VICTIMS:
        for _ in range(runs):
            trials.fail_over(duty)
    trials.turn_standbys_off()
    for duty in _VICTIMS:
        for _ in range(fewer):
            trials.fail_over(duty)


def prepare(stack, resources, kept):
    address = stack.enter_context(running_broker()).address
    folder = kept or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailwatch-recovery-")))
    folder.mkdir(parents=True, exist_ok=True)
    topics, note = stack.enter_context(closing(Cluster(address))), folder / f"prefix-for-{resources}"
    installation = Installation(folder, address, note.read_text() if note.exists() else None)
    if not kept:
        stack.callback(topics.delete_under, installation.prefix)
    stack.enter_context(closing(installation))
    installation.configure(SUBSCRIPTIONS, top=f"shards = {SHARDS}")
    pulse = stack.enter_context(closing(Pulse(topics, installation, resources)))
    if not note.exists():
        progress(f"loading {resources:,} resources")
        topics.create(installation.source)
        pulse.send_inventory()
        note.write_text(installation.prefix)
    return Trials(installation, pulse)


def report(results):
    """Returns whether every target was met."""
    rows = []
    for (what, measure, target), runs in results.items():
        seconds, loads = zip(*runs, strict=True)
        verdict = "" if target is None else f"{target}, {'met' if max(seconds) <= target else 'MISSED'}"
        figures = (f"{each:.1f}" for each in (median(seconds), max(seconds), median(loads)))
        rows.append([what, measure, str(len(runs)), *figures, verdict])
    table(["what happens", "measure", "runs", "median s", "worst s", "load", "target"], rows, 2)
    return not any(row[-1].endswith("MISSED") for row in rows)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks.recovery",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--resources", type=int, default=1_000_000, help="from 1,000 to 1,000,000")
    parser.add_argument(
        "--runs", type=int, default=3, help="of each failover with standbys; the other trials get one fewer"
    )
    parser.add_argument(
        "--keep",
        type=lambda name: Path(name).resolve(),
        metavar="FOLDER",
        help=f"keep the inventory here and in Kafka, and use it again next time; needs {ADDRESS_VARIABLE}",
    )
    options = parser.parse_args()
    if not (1000 <= options.resources <= 1_000_000 and 1 <= options.runs <= 10):
        parser.error("--resources must be from 1,000 to 1,000,000, and --runs from 1 to 10")
    if options.keep and not os.environ.get(ADDRESS_VARIABLE):
        parser.error(f"--keep needs a broker that outlives the run, in {ADDRESS_VARIABLE}")
    processes.PATIENCE_SECONDS = 1200
    print(describe_machine())
    began = time.monotonic()
    with ExitStack() as stack:
        trials = prepare(stack, options.resources, options.keep)
        run_trials(trials, options.runs)
    progress(f"all in {time.monotonic() - began:.0f} s")
    if not report(trials.results):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()

"""`tailwatch worker` with a Kafka sink, and default settings but for its retention."""

import json
import re
import sys
from contextlib import ExitStack, closing, contextmanager

from tests.benchmarks.contenders.base import Running
from tests.benchmarks.process import Process
from tests.benchmarks.retention import Progress
from tests.support.api import Api
from tests.support.processes import TAILWATCH
from tests.support.site import policy_text

GATE = "-gate"


class Worker:
    def __init__(self, process):
        self.process = process
        self.url = process.until(lambda: re.search(r"listening on (http[^\s\"]+)", process.log))[1]

    def reports(self):
        """Of all the workers, by URL."""
        status = Api(self.url, "ops-token").request("GET", "/v1/status").body
        return {report["url"]: report for report in status["workers"]}

    def records_read(self):
        return sum(self.reports()[self.url]["records"].values())

    def progress(self):
        return Progress.of(self.reports()[self.url])


@contextmanager
def start(trial, indexed=True):
    with workers(trial, indexed=indexed) as (worker,):
        yield Running(worker.process, worker.records_read, worker.progress if trial.retention else None)


@contextmanager
def workers(trial, count=1, indexed=True, principals=None, top=""):
    """Nothing is sequenced while a source topic is missing, so an empty one holds them until all run."""
    gate = trial.name + GATE
    program = [TAILWATCH] if indexed else [sys.executable, "-m", "tests.benchmarks.programs.unindexed"]
    configuration, processes = _configure(trial, gate, principals or {}, top), []
    with ExitStack() as stack:
        for number in range(count):
            (folder := trial.folder / f"worker-{number}").mkdir()
            (config := folder / "tailwatch.toml").write_text(f"data_dir = '{folder}/var'\n{configuration}")
            process = Process([*program, "worker", "--config", config], folder)
            processes.append(stack.enter_context(closing(process)))
        started = list(map(Worker, processes))
        processes[0].until(lambda: _are_ready(started[0].reports().values(), count, len(trial.subscriptions)))
        trial.cluster.create(gate)
        processes[0].until(lambda: any("sequencing " in process.log for process in processes))
        yield started


def _are_ready(reports, count, subscriptions):
    shards = [shard for report in reports for shard in report["shards"]]
    owned = [duty for report in reports for duty in report["duties"] if duty["stage"] != "elsewhere"]
    return (
        sum(not report["unready"] for report in reports) == count
        and sorted(f"shard-{shard['number']}" for shard in shards)
        == sorted(duty["name"] for duty in owned if duty["name"].startswith("shard-"))
        and sum(shard["subscriptions"].get("front", 0) for shard in shards) == subscriptions
    )


def _configure(trial, gate, principals, top):
    names = {None: "ops"}
    # The records are old, so the log must be kept for longer than by default.
    tables = [
        f"""
        policy = "../policy.toml"
        {top}
        [retention]
        log = "36500d"
        deliveries = "36500d"
        duplicates = "7d"
        {trial.retention}
        [http]
        listen = "127.0.0.1:0"
        [kafka]
        brokers = {trial.cluster.address.split(",")}
        source_topics = ["{trial.source}", "{gate}"]
        prefix = "{trial.name}"
        [sinks.alerts]
        type = "kafka"
        topic = "{trial.alerts}"
        """
    ]
    tables += (
        f"""
        [subscriptions.{each.name}]
        principal = "{names.setdefault(each.workspaces, f"team-{len(names)}")}"
        query = {json.dumps(each.rule.query)}
        start = "earliest"
        sinks = ["alerts"]
        """
        for each in trial.subscriptions
    )
    sights = {name: workspaces for workspaces, name in names.items()} | principals
    (trial.folder / "policy.toml").write_text(policy_text({name: _grants(sights[name]) for name in sights}))
    return "".join(tables)


def _grants(workspaces):
    if workspaces is None:
        return "all = true"
    grants = ", ".join(f'{{ workspace = "{name}" }}' for name in sorted(workspaces))
    return f"grants = [{grants}]"

"""`tailwatch worker` with a Kafka sink, and default settings."""

import json
import re
import sys
from contextlib import closing, contextmanager

from tests.benchmarks.contenders.base import Running
from tests.benchmarks.process import Process
from tests.support.api import Api
from tests.support.processes import TAILWATCH
from tests.support.site import policy_text


class Worker:
    def __init__(self, process):
        self.process = process
        self.url = process.until(lambda: re.search(r"listening on (http[^\s\"]+)", process.log))[1]

    def report(self):
        return Api(self.url, "ops-token").request("GET", "/v1/status").body["workers"][0]

    def records_read(self):
        return sum(self.report()["records"].values())

    def subscriptions_running(self):
        return sum(shard["subscriptions"].get("front", 0) for shard in self.report()["shards"])


@contextmanager
def start(trial, indexed=True):
    with worker(trial, indexed) as started:
        yield Running(started.process, started.records_read)


@contextmanager
def worker(trial, indexed=True, principals=None, top=""):
    """It reads nothing while a source topic is missing, so an empty one holds it until it is ready."""
    gate = f"{trial.name}-gate"
    program = [TAILWATCH] if indexed else [sys.executable, "-m", "tests.benchmarks.programs.unindexed"]
    config = _configure(trial, gate, principals or {}, top)
    with closing(Process([*program, "worker", "--config", config], trial.folder)) as process:
        started = Worker(process)
        process.until(lambda: started.subscriptions_running() == len(trial.subscriptions))
        trial.cluster.create(gate)
        process.until(lambda: "sequencing " in process.log)
        yield started


def _configure(trial, gate, principals, top):
    names = {None: "ops"}
    # The records are old, so the log must be kept for longer than by default.
    tables = [
        f"""
        policy = "policy.toml"
        {top}
        [retention]
        log = "36500d"
        deliveries = "36500d"
        duplicates = "7d"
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
    path = trial.folder / "tailwatch.toml"
    path.write_text(f"data_dir = '{trial.folder / 'var'}'\n{''.join(tables)}")
    return path


def _grants(workspaces):
    if workspaces is None:
        return "all = true"
    grants = ", ".join(f'{{ workspace = "{name}" }}' for name in sorted(workspaces))
    return f"grants = [{grants}]"

"""The peer: a Faust worker with one ordinary agent."""

import sys
from contextlib import closing, contextmanager

from tests.benchmarks.alerts import TopicAlerts
from tests.benchmarks.process import Process
from tests.benchmarks.records import PARTITIONS


@contextmanager
def start(trial, manner):
    cluster, name = trial.cluster, trial.cluster.unique_name("faust")
    cluster.create(f"{name}-resources-changelog", PARTITIONS, cleanup_policy="compact")
    program = [sys.executable, "-m", "tests.benchmarks.programs.plain_faust"]
    command = [*program, manner, name, cluster.address, trial.dataset.topic, PARTITIONS, trial.folder / "var"]
    with (
        closing(TopicAlerts(cluster, f"{name}-alerts")) as alerts,
        closing(Process(command, trial.folder)) as process,
    ):
        yield process, alerts

"""The floor and the Faust agents, which run on the project's own libraries."""

import sys
from contextlib import closing, contextmanager

from tests.benchmarks.contenders.base import Running
from tests.benchmarks.process import Process
from tests.benchmarks.records import PARTITIONS


def start_floor(trial):
    return _start(trial, "floor", trial.cluster.address, trial.source, PARTITIONS, trial.alerts)


def start_faust(trial, manner):
    for table in ("resources", "seen"):
        trial.cluster.create(f"{trial.name}-{table}-changelog", PARTITIONS, cleanup_policy="compact")
    arguments = manner, trial.name, trial.cluster.address, trial.source, PARTITIONS, trial.folder / "var"
    return _start(trial, "plain_faust", *arguments)


@contextmanager
def _start(trial, program, *arguments):
    command = [sys.executable, "-m", f"tests.benchmarks.programs.{program}", *arguments]
    with closing(Process(command, trial.folder)) as process:
        yield Running(process)

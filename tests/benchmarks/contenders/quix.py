"""Quix Streams, with its default settings."""

from contextlib import closing, contextmanager

from tests.benchmarks.contenders.base import Running
from tests.benchmarks.environments import environment_with
from tests.benchmarks.process import Process

REQUIREMENTS = "quixstreams==3.28.1", "confluent-kafka==2.12.2", "orjson==3.13.0", "rocksdict==0.3.29"


@contextmanager
def start(trial):
    (subscription,) = trial.subscriptions
    program = environment_with(*REQUIREMENTS) / "python", "-m", "tests.benchmarks.programs.quix"
    arguments = trial.name, trial.cluster.address, trial.source, trial.alerts, trial.folder / "state"
    with closing(Process([*program, subscription.name, *arguments], trial.folder)) as process:
        yield Running(process)

"""Tailwatch's hosts, with default settings."""

import sys
from contextlib import closing, contextmanager

from tests.benchmarks.alerts import FileAlerts, TopicAlerts
from tests.benchmarks.process import Process
from tests.support.processes import TAILWATCH


@contextmanager
def start_worker(trial):
    prefix = trial.cluster.unique_name("worker")
    config = _configure(
        trial,
        f"""
        [http]
        listen = "127.0.0.1:0"
        [kafka]
        brokers = {trial.cluster.address.split(",")}
        source_topics = ["{trial.dataset.topic}"]
        prefix = "{prefix}"
        [sinks.alerts]
        type = "kafka"
        topic = "{prefix}.alerts"
        """,
    )
    with (
        closing(TopicAlerts(trial.cluster, f"{prefix}.alerts")) as alerts,
        closing(Process([TAILWATCH, "worker", "--config", config], trial.folder)) as process,
    ):
        yield process, alerts


@contextmanager
def start_embedded(trial):
    command = [
        sys.executable,
        "-m",
        "tests.benchmarks.programs.embedded",
        _configure(trial),
        trial.dataset.file,
    ]
    with (
        closing(FileAlerts(trial.folder / "alerts.jsonl")) as alerts,
        closing(Process(command, trial.folder)) as process,
    ):
        yield process, alerts


@contextmanager
def start_query(trial, on_stdin=False):
    file = trial.dataset.file
    command = [TAILWATCH, "query", "-" if on_stdin else file, "--subscriptions", _configure(trial)]
    with (
        closing(Process(command, trial.folder, stdin=file if on_stdin else None)) as process,
        closing(FileAlerts(process.output)) as alerts,
    ):
        yield process, alerts


def _configure(trial, text='[sinks.alerts]\ntype = "file"\npath = "alerts.jsonl"\n'):
    text = f"data_dir = '{trial.folder / 'var'}'\n{text}"
    for subscription in trial.workload.subscriptions:
        text += f"""
            [subscriptions.{subscription.name}]
            query = '''{subscription.query}'''
            start = "earliest"
            sinks = ["alerts"]
        """
    path = trial.folder / "tailwatch.toml"
    path.write_text(text)
    return path

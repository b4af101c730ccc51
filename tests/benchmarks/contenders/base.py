"""What the benchmark knows of a contender, and what it gives one."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.cluster import Cluster
from tests.benchmarks.process import Process
from tests.benchmarks.work.base import Subscription


class Trial(NamedTuple):
    subscriptions: list[Subscription]
    cluster: Cluster
    source: str
    name: str
    """Topics whose names contain it are deleted afterwards."""
    folder: Path
    """Empty, and removed afterwards."""
    planning_seconds: float
    """Of CPU time, that a peer may take before it begins to read."""
    live: bool = False
    """Records come as they happen, and are no backlog."""
    retention: str = ""
    """For Tailwatch: the limits under which its log and its event ids expire. Without any, they stay."""

    @property
    def alerts(self):
        return f"{self.name}-alerts"


class Running(NamedTuple):
    """It has just begun to read, or is about to."""

    process: Process
    records_read: Callable | None = None
    """For one that can read far ahead of its alerts."""
    progress: Callable | None = None
    """For one whose retention must be at work. It gives a `retention.Progress`."""


class Contender(NamedTuple):
    name: str
    start: Callable
    """From a Trial to a context manager that gives it Running, and ends it."""
    shares: Mapping[str, float]
    """For each work that it runs, or family of them, the share of the records that it reads."""
    adapt: Callable = lambda subscription: subscription
    """To the subscription that it runs in this one's place."""
    on_one_partition: Collection[str] = ()
    """The works that it gets right only if all the records come in order."""

    def share(self, work):
        return self.shares.get(work, self.shares.get(work.partition("-")[0]))

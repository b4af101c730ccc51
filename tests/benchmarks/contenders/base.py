"""What the benchmark knows of a contender, and what it gives one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.cluster import Cluster
from tests.benchmarks.dataset import Dataset
from tests.benchmarks.workloads import Workload


class Trial(NamedTuple):
    workload: Workload
    dataset: Dataset
    cluster: Cluster
    folder: Path
    """Empty, and removed afterwards."""


class Contender(NamedTuple):
    name: str
    start: Callable
    """From a Trial to a context manager that gives a Process and its alerts, and closes both."""
    workloads: Sequence[Workload]
    drops_redeliveries: bool = True
    ends_by_itself: bool = False
    timed_from_launch: bool = False
    """For one that works on every record before its first alert."""

"""The records that every contender reads."""

from itertools import islice

from msgspec.structs import replace

from agents.clock import wall_clock
from agents.traffic.generator import Traffic
from pipeline.times import HOUR, MINUTE, SECOND
from tests.support.records import change

RESOURCES, WORKSPACES, PARTITIONS = 100_000, 1_000, 3
_RECORDS_PER_SECOND = 200
_SENTINEL_DELAY = 10 * MINUTE


def start_time(count):
    """All of it lies in the past, as a backlog does. A whole hour keeps the windows alike in every run."""
    span = count * SECOND // _RECORDS_PER_SECOND + _SENTINEL_DELAY
    return (wall_clock() - span) // HOUR * HOUR


def generate(count, start):
    """A smaller count gives a prefix of a larger one, followed by its own sentinels."""
    traffic = Traffic(0, RESOURCES, WORKSPACES, start=start, rate=_RECORDS_PER_SECOND, partitions=PARTITIONS)
    yield from islice(traffic, count)
    yield from _sentinels(start + count * SECOND // _RECORDS_PER_SECOND + _SENTINEL_DELAY)


def _sentinels(time):
    """Each partition ends with an event that the filter matches, late enough to close every window."""
    for partition in range(PARTITIONS):
        for pending in (0, 99):
            record = change(f"sentinel-{partition}", {"pending_updates": pending}, kind="sentinel", time=time)
            yield replace(record, partition=partition)

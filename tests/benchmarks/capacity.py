"""From the measured cost of each kind of work, the rate of an installation whose workers each have a core.

The duties are dealt out by the product's own code, and the busiest worker sets the rate. The model assumes
that events are spread evenly over the partitions, and subscriptions over the shards. It leaves out the
brokers and the network.
"""

from typing import NamedTuple

from tailwatch.agents.worker.dealing import Share, deal
from tests.benchmarks import report
from tests.benchmarks.checking import BenchmarkError

PARTITIONS, SHARDS = 8, 4
_WORKERS = (2, 3, 4, 6, 8, 16, 32)
_COSTS = ["sequencing", "following", "reading", "each shard", "all subscriptions"]


class Costs(NamedTuple):
    """In microseconds of CPU time for each event."""

    sequencing: float
    following: float
    """Every worker but the sequencer's pays this."""
    reading: float
    shard: float
    """Every shard pays this, to look at each event."""
    subscriptions: float
    """This is divided among the shards."""


def costs_of(apart, shared):
    """Work the costs out from two runs of four workers.

    In `apart` the filter ran on one partition and one shard, and one worker only followed the log. What
    `shared` cost beyond those figures is laid to its subscriptions.
    """
    idle, reading, shard = (_doing(apart, duty) for duty in (None, "read", "shard"))
    reading, shard, sequencing = max(reading - idle, 0), max(shard - idle, 0), _doing(shared, "sequencer")
    known = sequencing + (len(shared) - 1) * idle + reading + SHARDS * shard
    rest = sum(cost.microseconds for cost in shared) - known
    return Costs(sequencing, idle, reading, shard, max(rest, 0))


def _doing(costs, duty):
    """The cost of the worker that has this duty alone, or that has none."""
    for cost in costs:
        if [each.startswith(duty or "") for each in cost.duties] == [True] * bool(duty):
            return cost.microseconds
    raise BenchmarkError(f"no worker had just the duty {duty}: {[cost.duties for cost in costs]}")


def rate_of(costs, workers):
    """Returns the events a second, and what takes most of the busiest worker's time.

    A larger installation has a partition and a shard for each worker but the sequencer's.
    """
    partitions, shards = max(PARTITIONS, workers - 1), max(SHARDS, workers - 1)
    shares = deal({str(number): Share() for number in range(workers)}, 1 + shards, {"source": partitions})
    loads = []
    for share in shares.values():
        load = {"sequencing": costs.sequencing} if 0 in share.duties else {"following": costs.following}
        load["reading"] = costs.reading * len(share.reading.get("source", ())) / partitions
        load["shards"] = (costs.shard + costs.subscriptions / shards) * len(set(share.duties) - {0})
        loads.append(load)
    busiest = max(loads, key=lambda load: sum(load.values()))
    return 1e6 / sum(busiest.values()), max(busiest, key=busiest.get)


def show(costs):
    """`costs` is by work."""
    if not costs:
        return
    print("The CPU µs for each event of each kind of work:")
    report.table(["work", *_COSTS], [[name, *(f"{one:.1f}" for one in costs[name])] for name in costs], 1)
    print("The events a second that follow from those, and what limits them:")
    rows = [
        [str(count), *("{:,.0f}, {}".format(*rate_of(each, count)) for each in costs.values())]
        for count in _WORKERS
    ]
    report.table(["workers", *costs], rows, text_columns=0)

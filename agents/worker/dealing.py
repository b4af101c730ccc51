"""Deal the duties and the source partitions out to the workers, so that the busiest has little to do.

1. The sequencer stays where it is, since moving it stops all events for a moment.
2. Each shard in turn is counted to the worker that has the least to do, and then each source partition.
3. Each worker keeps as much of what it had as its count allows, and only the rest moves.

The sequencer costs most, so with three workers or more its worker gets nothing else.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

# Roughly the microseconds of CPU for each event, after `tests.benchmarks workers`. Only their proportions
# matter. The shards' cost depends on their subscriptions, and this figure is for a light set of them.
_SEQUENCING = 42
_FOLLOWING = 18
"""Every worker but the sequencer's pays this, to keep its replica."""
_ALL_SHARDS = 22
_ALL_READING = 15


@dataclass
class Share:
    """What one worker does."""

    duties: list[int] = field(default_factory=list)
    """Duty 0 is the sequencer, and the others are shards."""
    reading: dict[str, list[int]] = field(default_factory=dict)
    """The source partitions that it reads, by topic."""


def deal(held: Mapping[str, Share], duties: int, sources: Mapping[str, int]) -> dict[str, Share]:
    """Give each worker its new share. `sources` has the number of partitions of each topic.

    Where two workers say that they hold the same thing, the earlier in `held` is believed.
    """
    shares = {worker: Share() for worker in held}
    if not duties:
        return shares
    sequencer = min(held, key=lambda worker: 0 if 0 in held[worker].duties else 1 + len(held[worker].duties))
    shares[sequencer].duties.append(0)

    # The other workers will do most of the reading. Without a part of it they would get too many shards.
    expected = Fraction(_ALL_READING, len(held))
    costs = {
        worker: Fraction(_SEQUENCING) if worker == sequencer else _FOLLOWING + expected for worker in held
    }
    shards = {worker: share.duties for worker, share in held.items()}
    for worker, numbers in _spread(range(1, duties), Fraction(_ALL_SHARDS, duties - 1 or 1), costs, shards):
        shares[worker].duties += numbers
        costs[worker] -= 0 if worker == sequencer else expected

    # Topics are dealt one by one, since one may have all the events.
    cost = Fraction(_ALL_READING, sum(sources.values()) or 1)
    for topic, count in sorted(sources.items()):
        partitions = {worker: share.reading.get(topic, []) for worker, share in held.items()}
        for worker, numbers in _spread(range(count), cost, costs, partitions):
            if numbers:
                shares[worker].reading[topic] = numbers
    return shares


def _spread(
    items: range, cost: Fraction, costs: dict[str, Fraction], held: Mapping[str, Sequence[int]]
) -> list[tuple[str, list[int]]]:
    """Return each worker's items, which all have the same cost, and add that to `costs`."""
    free, kept = set(items), dict[str, list[int]]()
    for worker, numbers in held.items():
        kept[worker] = sorted(free.intersection(numbers))
        free.difference_update(numbers)
    counts = dict.fromkeys(held, 0)
    for _ in items:
        worker = min(held, key=lambda each: (costs[each], counts[each] >= len(kept[each])))
        counts[worker] += 1
        costs[worker] += cost
    moving = iter(sorted(free.union(*(kept[worker][count:] for worker, count in counts.items()))))
    return [
        (worker, sorted(kept[worker][:count] + [next(moving) for _ in range(count - len(kept[worker]))]))
        for worker, count in counts.items()
    ]

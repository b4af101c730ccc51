"""What a run leaves for the checker."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.faults.changing import Terms
from tests.faults.workload import Fact


class Written(NamedTuple):
    """A record of the source."""

    partition: int
    offset: int
    event_id: str


class Overtaking(NamedTuple):
    """The log's retention passed the shards. The numbers are positions in the log."""

    reached: int
    """Every shard had stored its deliveries up to here."""
    held: int
    """None had read beyond here."""
    floor: int
    """The entries up to here were removed."""


@dataclass
class History:
    facts: dict[str, Fact]
    source: list[Written]
    log: list[bytes]
    """Packed batches."""
    rejected: list[tuple[int, int]]
    """The partition and offset that each dead letter names."""
    deliveries: list[dict]
    """As they reached the sink, with repeats."""
    pages: list[dict]
    """As they reached the webhooks."""
    terms: list[Terms]
    """What the edits and the changes of grants went through."""
    gaps: list[tuple[int, range]] = field(default_factory=list)
    """The offsets of a partition that a dead letter says were never read."""
    removed: dict[int, int] = field(default_factory=dict)
    """By partition, the offset before which the harness removed the source's records."""
    overtakings: list[Overtaking] = field(default_factory=list)
    stalled: set[str] = field(default_factory=set)
    """The ids of the deliveries that were on their way when their sender was frozen or cut off."""
    has_every_batch: bool = True
    """`serve` does not keep those without entries."""

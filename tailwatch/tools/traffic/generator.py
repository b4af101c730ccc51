"""An endless stream of records, as a consumer of Kessel's outbox topic would see them."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import count
from random import Random
from zlib import crc32

from tailwatch.pipeline.basics.times import LATEST, SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.traffic.damage import damage
from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.links import LinkedFleet
from tailwatch.tools.traffic.resources import HOST
from tailwatch.tools.traffic.simulation import Simulation
from tailwatch.tools.traffic.wire import Message, Outbox
from tailwatch.tools.traffic.workspaces import WORKSPACE_PARENTS, Workspaces

__all__ = ["WORKSPACE_PARENTS", "Traffic"]

_REDELIVERY_REACH = 50
_ADJACENT_REDELIVERIES = 0.3


@dataclass(frozen=True)
class Traffic:
    """Endless records that depend only on these fields. Each iteration starts again from the first."""

    seed: int = 0
    resources: int = 300
    """The size near which the inventory settles."""
    workspaces: int | None = None
    """How many numbered workspaces to fill by Zipf's law. None gives five with readable names."""
    _: KW_ONLY
    start: int
    """The time of the first record, in milliseconds since 1970."""
    rate: float = 20.0
    """Records per second of simulated time."""
    partitions: int = 1
    topic: str = "outbox.event.kessel.resources"
    duplicates: float = 0.01
    """The share of records that are redeliveries."""
    broken: float = 0.0
    """The share of records that are unreadable. They are extra: no change is lost to one."""
    linked: bool = True
    """Whether resources refer to each other, as `links` describes."""

    def __post_init__(self) -> None:
        for name in ("resources", "workspaces", "partitions"):
            if (number := getattr(self, name)) is not None and number < 1:
                raise ValueError(f"{name} must be at least 1, not {number}")
        for name in ("duplicates", "broken"):
            if not 0 <= (share := getattr(self, name)) <= 1:
                raise ValueError(f"{name} must be a share from 0 to 1, not {share}")
        if self.duplicates + self.broken > 1:
            raise ValueError("duplicates and broken must not add up to more than 1")
        if not 0 < self.rate < math.inf:
            raise ValueError(f"rate must be a finite number above 0, not {self.rate}")
        if not 0 <= self.start <= LATEST:
            raise ValueError(f"start must be a time from 1970 to 9999 in milliseconds, not {self.start}")

    def __iter__(self) -> Iterator[PlainRecord]:
        offsets = [0] * self.partitions
        for timestamp, (value, key, headers) in self._messages():
            partition = crc32(key) % self.partitions
            yield PlainRecord(value, key, headers, timestamp, self.topic, partition, offsets[partition])
            offsets[partition] += 1

    def _messages(self) -> Iterator[tuple[int, Message]]:
        random = Random(self.seed)
        interval = SECOND / self.rate
        kind = LinkedFleet if self.linked else Fleet
        fleet = kind(random, self.resources, Workspaces(self.workspaces), self.start)
        simulation = Simulation(fleet, interval)
        outbox = Outbox(random)
        recent: deque[Message] = deque(maxlen=_REDELIVERY_REACH)
        for index in count():
            # Each record falls somewhere in its own interval: gaps vary, yet the rate is exact.
            now = self.start + int((index + random.random()) * interval)
            draw = random.random()
            if draw < self.broken:
                message = damage(outbox.write(("updated", fleet.make(HOST)), now), random)
            elif draw < self.broken + self.duplicates and recent:
                message = recent[-1] if random.random() < _ADJACENT_REDELIVERIES else random.choice(recent)
            else:
                message = outbox.write(simulation.next_change(now), now)
                recent.append(message)
            yield now, message

"""The live demo's traffic: a quiet week of one fleet, for backtests, and then a busy present."""

import math
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import count
from random import Random

from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE, SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.demo.incident import incident_records
from tailwatch.tools.traffic.links import LinkedFleet
from tailwatch.tools.traffic.simulation import Simulation
from tailwatch.tools.traffic.wire import Outbox
from tailwatch.tools.traffic.workspaces import Workspaces

_HISTORY = 7 * DAY + 4 * HOUR
"""It is a little over a week, so that the last hours can be compared with those of a week before."""
_QUIET_GAP = 100 * SECOND
_BUSY_FOR = 3 * MINUTE
"""The end of the history comes at the live rate for this long, so that short windows have data."""
_BAD_SPELL = 15 * SECOND
"""About two hours before the present, several clusters fail within this long."""
_RESOURCES = 300
_REDELIVERED = 0.01


class Story:
    """The past and future records of one simulated fleet."""

    def __init__(self, seed: int, now: int, rate: int) -> None:
        self._now, self._gap = now, SECOND // rate
        self._random = Random(seed)
        self._fleet = LinkedFleet(self._random, _RESOURCES, Workspaces(None), now - _HISTORY)
        self._simulation, self._outbox = Simulation(self._fleet, SECOND), Outbox(self._random)

    def past(self) -> Iterator[PlainRecord]:
        """Yield the history, which ends with an open incident."""
        return merge(self._fleets_past(), incident_records(self._now), key=lambda each: each.timestamp or 0)

    def _fleets_past(self) -> Iterator[PlainRecord]:
        bad_from, busy_from = (self._now - 2 * HOUR) // HOUR * HOUR + MINUTE, self._now - _BUSY_FOR
        yield from self._quiet(self._now - _HISTORY, bad_from)
        self._simulation.schedule_failures(self._gap)
        yield from self._busy(range(bad_from, bad_from + _BAD_SPELL, self._gap))
        yield from self._quiet(bad_from + _BAD_SPELL, busy_from)
        yield from self._busy(range(busy_from, self._now, self._gap))

    def future(self) -> Iterator[PlainRecord]:
        """Yield live records, which begin with some failures."""
        self._simulation.schedule_failures(self._gap)
        yield from self._busy(count(self._now, self._gap))

    def _quiet(self, time: int, end: int) -> Iterator[PlainRecord]:
        """Each record is one simulated second, so outages last longer than they do at the live rate."""
        while time < end:
            yield from self._records(SECOND, time)
            time += int(_QUIET_GAP * (1 + math.cos(time / DAY * math.tau) / 2))

    def _busy(self, times: Iterable[int]) -> Iterator[PlainRecord]:
        for time in times:
            yield from self._records(self._gap, time)

    def _records(self, step: int, time: int) -> Iterator[PlainRecord]:
        message = self._outbox.write(self._simulation.next_change(self._fleet.now + step), time)
        for _ in range(1 + (self._random.random() < _REDELIVERED)):
            yield PlainRecord(message.value, message.key, message.headers, time)

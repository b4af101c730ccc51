"""The live demo's traffic: a quiet week of one fleet, for backtests, and then a busy present."""

import math
from collections.abc import Iterator
from itertools import count, cycle
from random import Random

from tailwatch.pipeline.basics.times import DAY, MINUTE, SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.simulation import Simulation
from tailwatch.tools.traffic.wire import Outbox
from tailwatch.tools.traffic.workspaces import Workspaces

_WEEK = 7 * DAY
_QUIET_GAP = 100 * SECOND
_BUSY_FOR = 3 * MINUTE
"""The end of the history comes at the live rate for this long, so that short windows have data."""
_RESOURCES = 300
_REDELIVERED = 0.01


class Story:
    """The past and future records of one simulated fleet."""

    def __init__(self, seed: int, now: int, rate: int) -> None:
        self._now, self._gap = now, SECOND // rate
        self._random = Random(seed)
        self._fleet = Fleet(self._random, _RESOURCES, Workspaces(None), now - _WEEK)
        self._simulation, self._outbox = Simulation(self._fleet, SECOND), Outbox(self._random)

    def past(self) -> Iterator[PlainRecord]:
        """Yield the history. A record of the quiet week is one simulated second, so outages last longer."""
        time, busy_from = self._now - _WEEK, self._now - _BUSY_FOR
        while time < busy_from:
            yield from self._records(self._simulation, SECOND, time)
            time += int(_QUIET_GAP * (1 + math.cos(time / DAY * math.tau) / 2))
        for time in range(busy_from, self._now, self._gap):
            yield from self._records(self._simulation, self._gap, time)

    def future(self) -> Iterator[PlainRecord]:
        """Yield live records from two simulations: a new one starts failures, and the old ends its own."""
        simulations = cycle([Simulation(self._fleet, self._gap), self._simulation])
        for time in count(self._now, self._gap):
            yield from self._records(next(simulations), self._gap, time)

    def _records(self, simulation: Simulation, step: int, time: int) -> Iterator[PlainRecord]:
        message = self._outbox.write(simulation.next_change(self._fleet.now + step), time)
        for _ in range(1 + (self._random.random() < _REDELIVERED)):
            yield PlainRecord(message.value, message.key, message.headers, time)

"""Interleave incidents with routine reports, one change at a time."""

from collections import Counter
from heapq import heappop, heappush
from itertools import accumulate, count, cycle

from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.incidents import INCIDENTS, Incident, Script, opening_failure, short_lived_host
from tailwatch.tools.traffic.links import LINKED_INCIDENTS, LinkedFleet, background
from tailwatch.tools.traffic.resources import Change

_OPENING_ROUNDS = 6
_RECORDS_PER_OPENING_ROUND = 40


class Simulation:
    """Gives the next change of a running incident if one is due, and otherwise a routine report."""

    def __init__(self, fleet: Fleet, record_interval: float) -> None:
        self._fleet = fleet
        self._waiting: list[tuple[int, int, Script, Incident | None]] = []
        self._tiebreak = count()
        self._under_way: Counter[Incident | None] = Counter()
        self._incidents: tuple[Incident, ...] = INCIDENTS
        if isinstance(fleet, LinkedFleet):
            self._incidents += LINKED_INCIDENTS
            for script in background(fleet, record_interval):
                self._begin(fleet.now, script)
        self._cumulative_chances = list(accumulate(1 / incident.every for incident in self._incidents))
        self.schedule_failures(record_interval)

    def next_change(self, now: int) -> Change:
        fleet = self._fleet
        fleet.now = now
        if change := self._due_change(now):
            return change
        if fleet.random.random() < self._cumulative_chances[-1]:
            [incident] = fleet.random.choices(self._incidents, cum_weights=self._cumulative_chances)
            if self._under_way[incident] < max(1, int(incident.at_once * fleet.size)):
                self._begin(now, incident.script(fleet), incident)
        return fleet.routine_change()

    def schedule_failures(self, record_interval: float) -> None:
        """Schedule failures in the next 250 records, since a demo must show alerts within seconds."""
        fleet = self._fleet
        round_length = _RECORDS_PER_OPENING_ROUND * record_interval
        pause = int(round_length / 4)
        for n, workspace in zip(range(_OPENING_ROUNDS), cycle(fleet.workspaces.showcase)):
            due = fleet.now + int(n * round_length)
            self._begin(due, opening_failure(fleet, workspace, pause))
            self._begin(due + 2 * pause, short_lived_host(fleet, workspace, pause))

    def _begin(self, due: int, script: Script, incident: Incident | None = None) -> None:
        self._under_way[incident] += 1
        self._resume_at(due, script, incident)

    def _resume_at(self, due: int, script: Script, incident: Incident | None) -> None:
        heappush(self._waiting, (due, next(self._tiebreak), script, incident))

    def _due_change(self, now: int) -> Change | None:
        while self._waiting and self._waiting[0][0] <= now:
            _, _, script, incident = heappop(self._waiting)
            step = next(script, None)
            if step is None:
                self._under_way[incident] -= 1
            elif isinstance(step, int):
                self._resume_at(now + step, script, incident)
            else:
                self._resume_at(now, script, incident)
                return step
        return None

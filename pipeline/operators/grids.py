"""Where windows begin and end. A window is named by its start."""

from datetime import tzinfo

from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.basics.zones import local_time, start_of_day
from tailwatch.pipeline.language.programs.program import Windowing

_A_MONDAY = 4
"""5 January 1970, in days."""


class Grid:
    """Windows of one size, which start at each multiple of a step since 1970."""

    def __init__(self, windowing: Windowing) -> None:
        self._size, self._step = windowing.size, windowing.step

    def first_starting_after(self, time: int) -> int:
        return (time // self._step + 1) * self._step

    def first_ending_after(self, time: int) -> int:
        return ((time - self._size) // self._step + 1) * self._step

    def end_of(self, start: int) -> int:
        return start + self._size

    def moved(self, start: int, distance: int) -> int:
        """Return the window that begins so much later. `distance` is a multiple of the step."""
        return start + distance

    def pane_of(self, time: int) -> int:
        """Return the last start or end of a window at or before this time."""
        into_step, cut = time % self._step, self._size % self._step
        return time - into_step + (cut if into_step >= cut else 0)


class LocalDays(Grid):
    """Windows that run from one local midnight to the next, or from Monday to Monday."""

    def __init__(self, windowing: Windowing, zone: tzinfo) -> None:
        self._days, self._zone = windowing.size // DAY, zone
        self._latest = 0, 0, 0

    def first_starting_after(self, time: int) -> int:
        return self._around(time)[2]

    def first_ending_after(self, time: int) -> int:
        return self._around(time)[1]

    def end_of(self, start: int) -> int:
        return self._around(start)[2]

    def pane_of(self, time: int) -> int:
        return self._around(time)[1]

    def moved(self, start: int, distance: int) -> int:
        return start_of_day(self._around(start)[0] + distance // DAY, self._zone)

    def _around(self, time: int) -> tuple[int, int, int]:
        """Return the first day, the start and the end of the window that holds this time."""
        if not self._latest[1] <= time < self._latest[2]:
            days, zone = self._days, self._zone
            day = local_time(time, zone) // DAY
            day -= (day - _A_MONDAY) % days
            # Some zones have set their clocks back across midnight. A day that has begun does not end again.
            while (end := start_of_day(day + days, zone)) <= time:
                day += days
            while (start := start_of_day(day, zone)) > time:
                day, end = day - days, start
            self._latest = day, start, end
        return self._latest


def grid_of(windowing: Windowing) -> Grid:
    return LocalDays(windowing, windowing.zone) if windowing.zone else Grid(windowing)

"""The results of closed windows, kept for as long as a `lag` can ask for them.

Only the aggregates that a `lag` names are kept, as they were when the window closed. The keys are:

    window's start, group -> those aggregates, and the group's sources
"""

from collections.abc import Iterator
from typing import Any

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, order_key, prefix_end
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.basics.values import Value, size_of
from tailwatch.pipeline.language.programs.program import Windowing
from tailwatch.pipeline.operators.grids import Grid

_RESULTS = b"\0l"


class Baselines:
    """A summary here is a row of `Panes.summaries`: key values, aggregates, sources and sample."""

    def __init__(
        self, windowing: Windowing, keys: int, of_nothing: list[Value], grid: Grid, space: Space
    ) -> None:
        self._lags, self._longest = windowing.lags, windowing.longest_lag
        self._keys, self._grid, self._space = keys, grid, space
        self._kept = sorted({lag.aggregate for lag in self._lags})
        self._of_nothing: list[Any] = [[of_nothing[number] for number in self._kept], []]

    def keep(self, start: int, summary: list[Any]) -> None:
        """A window is closed again after a restart, so its result may be here already."""
        key, values = self._key(start, summary), [summary[self._keys + number] for number in self._kept]
        if self._space.get(key) is None:
            stored = [values, summary[-2]]
            self._space.add(key, stored, size_of(stored))

    def with_lags(self, start: int, summary: list[Any], log_began: int | None) -> list[Any]:
        """Put the value of each `lag` after the aggregates, and add what it was made from to the sources."""
        *row, sources, sample = summary
        for lag in self._lags:
            earlier = self._grid.moved(start, -lag.distance)
            if log_began is None or self._grid.end_of(earlier) <= log_began:
                row.append(None)
                continue
            values, more = self._space.get(self._key(earlier, summary)) or self._of_nothing
            row.append(values[self._kept.index(lag.aggregate)])
            is_known = sources is not None and more is not None
            sources = list(dict.fromkeys([*sources, *map(tuple, more)])) if is_known else None
        return [*row, sources, sample]

    def reads_part_of(self, start: int, reach: int) -> bool:
        """Whether a `lag` of this window reads one of which retention may have removed only the beginning."""
        starts = (self._grid.moved(start, -lag.distance) for lag in self._lags)
        return any(earlier <= reach < self._grid.end_of(earlier) for earlier in starts)

    def next_expiry(self, start: int) -> int | None:
        """Return the first window, from this one on, that is the last to read some stored result."""
        found = self._space.scan(self._oldest_for(start), prefix_end(_RESULTS), 1)
        return self._grid.moved(int_from_key(found[0][0][2:10]), self._longest) if found else None

    def expire(self, start: int) -> Iterator[None]:
        """Delete the results that no window after this one reads."""
        oldest = self._oldest_for(start)
        for key, stored in walk(self._space, oldest, prefix_end(oldest)):
            self._space.remove(key, size_of(stored))
            yield

    def _oldest_for(self, start: int) -> bytes:
        return _RESULTS + int_key(self._grid.moved(start, -self._longest))

    def _key(self, start: int, summary: list[Any]) -> bytes:
        return _RESULTS + int_key(start) + b"".join(map(order_key, summary[: self._keys]))

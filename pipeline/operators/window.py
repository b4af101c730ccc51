"""Tumbling and hopping windows, and windows of local days, on the log's clock.

1. Time is cut into panes at every window's start and end. An event is added to one pane, however many windows
   it falls in (`panes.py`).
2. A window closes when the clock reaches its end plus the grace. Its panes are merged, and each group that
   passes the later `where` is delivered. An event for a closed window is delivered as `late`.
3. The panes that no later window needs are deleted, and `due` is set for the next window.

With `lag`, a window's results are kept when it closes, even while the operator is quiet (`baselines.py`).

Windows without events are skipped, unless the query can match an empty one, as `count() < 3` does.
"""

from collections.abc import Iterator
from typing import Any

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import Timestamp
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import Bounds, Emit, EventOperator
from tailwatch.pipeline.operators.baselines import Baselines
from tailwatch.pipeline.operators.grids import grid_of
from tailwatch.pipeline.operators.panes import Panes
from tailwatch.pipeline.operators.sorting import Rows, in_order

_BOUNDS = b"\0"
"""The key under which `set_bounds` stores its argument. It sorts before every pane."""
_CLOSING = b"\0c"
"""The key that holds how many rows were delivered, while a window's closing is paused."""
_ALL = 2**62
_FIRST_TICK = 1


class WindowOperator(EventOperator):
    """The operator of a query with `window`."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.windowing is not None and program.summary is not None
        windowing, keys = program.windowing, len(program.summary.keys)
        self._windowing, self._grace, self._grid = windowing, windowing.grace, grid_of(windowing)
        self._panes = Panes(program.summary, space)
        self._baselines = (
            Baselines(windowing, keys, self._panes.of_nothing(), self._grid, space)
            if windowing.lags
            else None
        )
        self._fires_on_none = not keys and self._may_pass_when_empty()
        self._bounds = Bounds(*space.get(_BOUNDS) or ())
        self._closing: Iterator[None] | None = None
        self._delivered: int = space.get(_CLOSING) or 0
        self._has_paused = space.get(_CLOSING) is not None
        self._has_ended = False
        if self._awaits_the_clock:
            self.due = _FIRST_TICK

    @property
    def horizon(self) -> int:
        windowing = self._windowing
        return windowing.longest_lag + windowing.size + windowing.slack + windowing.grace

    @property
    def _needs_bounds(self) -> bool:
        return (self._fires_on_none or self._baselines is not None) and not self._has_ended

    @property
    def _awaits_the_clock(self) -> bool:
        return self._needs_bounds and self._bounds.since is None

    def set_bounds(self, bounds: Bounds) -> None:
        self._bounds = bounds
        if self._needs_bounds or bounds.reach is not None:
            self.space.put(_BOUNDS, list(bounds))
        if self._needs_bounds and self.due is not None:
            self._schedule(self._first_open_at(self.due - 1))
        elif self._awaits_the_clock:
            self.due = _FIRST_TICK

    def on_event(self, event: Event) -> None:
        stamp, grid = event.stamp, self._grid
        time = event.time if event.time < stamp else stamp
        closes_at = grid.end_of(grid.first_ending_after(time)) + self._grace
        if closes_at <= stamp:
            self.emit_late(event)
            start = self._first_open_at(stamp)
            if start > time:
                return
            closes_at = grid.end_of(start) + self._grace
        self.wake_at(closes_at)
        self._panes.add(grid.pane_of(time), event, self.notes_sources)

    def on_clock(self, clock: int) -> None:
        if self._awaits_the_clock:
            self.set_bounds(Bounds(clock, self._bounds.reach, clock))
        self._close_up_to(clock)

    def on_end(self) -> bool:
        if not self._has_ended and self.due is not None:
            self._fires_on_none, self._has_ended = False, True
            self._schedule(self._first_open_at(self.due - 1))
        self._close_up_to(_ALL)
        return self.due is None

    def begin_quiet(self) -> None:
        super().begin_quiet()
        self.set_bounds(self._bounds)

    def end_quiet(self, clock: int) -> None:
        super().end_quiet(clock)
        self._schedule(self._first_open_at(clock))

    def _may_pass_when_empty(self) -> bool:
        program = self.program
        if program.having is None:
            return False
        later = program.plan.stages[len(plan.leading_stages(program.plan)) :]
        read = (node for stage in later if isinstance(stage, plan.Where) for node in plan.nodes(stage))
        if any(map(_varies_by_window, read)):
            return True
        try:
            return program.having([None, None, *self._panes.of_nothing()]) is True
        except LimitError:  # the first window to close raises it again, and stops the subscription
            return True

    def _first_open_at(self, clock: int) -> int:
        return self._grid.first_ending_after(clock - self._grace)

    def _first_empty(self) -> int | None:
        """The start of the first window that may be delivered as empty, or None if none may.

        A window that retention has cut into does not count, because it may have had events.
        """
        since, reach, _ = self._bounds
        if not self._fires_on_none or self.quiet or since is None:
            return None
        first = self._grid.first_ending_after(since)
        return first if reach is None else max(first, self._grid.first_starting_after(reach))

    def _schedule(self, start: int) -> None:
        """Wake for the first window, from this one on, that may have something to deliver or to delete."""
        pane = self._panes.first_from(start)
        with_events = None if pane is None else self._grid.first_ending_after(pane)
        expiry = self._baselines.next_expiry(start) if self._baselines and not self._has_ended else None
        starts = [each for each in (with_events, self._first_empty(), expiry) if each is not None]
        self.due = self._grid.end_of(max(start, min(starts))) + self._grace if starts else None
        if self._awaits_the_clock:
            self.wake_at(_FIRST_TICK)

    def _close_up_to(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            self._closing = self._closing or self._close(self.due - self._grace)
            for _ in self._closing:
                if self.must_pause():
                    self._has_paused = True
                    self.space.put(_CLOSING, self._delivered)
                    return
            if self._has_paused:
                self.space.delete(_CLOSING)
            self._closing, self._delivered, self._has_paused = None, 0, False
            if self.must_pause():
                return

    def _close(self, end: int) -> Iterator[None]:
        """Deliver one window. After a restart, this makes its rows again and skips the delivered ones."""
        start, made, limit = self._grid.first_ending_after(end - 1), 0, self.program.limit
        is_whole = self._is_whole(start)
        for row in () if self._delivered == _ALL else self._rows(start, end):
            made += row is not None
            if row is not None and made > self._delivered and (limit is None or made <= limit):
                *_, sources, self.causes = row
                self.emit("row", self.program.project(row), None, sources).partial = not is_whole
                self._delivered = made
            yield
        self._delivered, following = _ALL, self._grid.first_starting_after(start)
        yield from self._panes.drop(start, following)
        if self._baselines:
            yield from self._baselines.expire(start)
        self._schedule(following)

    def _is_whole(self, start: int) -> bool:
        if self._has_ended or (reach := self._bounds.reach) is None:
            return not self._has_ended
        return start > reach and not (self._baselines and self._baselines.reads_part_of(start, reach))

    def _rows(self, start: int, end: int) -> Rows:
        if self.quiet:
            return (None for _ in self._summaries(start, end)) if self._baselines else iter(())
        rows, sort_key = self._passing(start, end), self.program.sort_key
        return in_order(rows, sort_key, self.program.limit, self.space) if sort_key else rows

    def _summaries(self, start: int, end: int) -> Rows:
        for summary in self._panes.summaries(start, end):
            if summary and self._baselines:
                self._baselines.keep(start, summary)
            yield summary

    def _passing(self, start: int, end: int) -> Rows:
        having, baselines, is_empty = self.program.having, self._baselines, True
        times = [Timestamp(time) if EARLIEST <= time <= LATEST else None for time in (start, end)]

        def if_passing(summary: list[Any]) -> list[Any] | None:
            row = times + (
                baselines.with_lags(start, summary, self._bounds.log_began) if baselines else summary
            )
            return row if having is None or having(row) is True else None

        for summary in self._summaries(start, end):
            is_empty = False
            yield summary and if_passing(summary)
        first = self._first_empty() if is_empty else None
        if first is not None and start >= first and self._is_whole(start):
            yield if_passing(self._panes.of_nothing())


def _varies_by_window(node: plan.Node) -> bool:
    if isinstance(node, plan.Call):
        return node.function == "lag"
    return isinstance(node, plan.Field) and node.path[0] == "window"

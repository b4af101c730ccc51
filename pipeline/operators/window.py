"""Tumbling and hopping windows on the log's clock.

1. Time is cut into panes at every window's start and end. An event is added to one pane, however many windows
   it falls in (`panes.py`).
2. A window closes when the clock reaches its end plus the grace. Its panes are merged, and each group that
   passes the later `where` is delivered. An event for a closed window is delivered as `late`.
3. The panes that no later window needs are deleted, and `due` is set for the next window.

Windows without events are skipped, unless the query can match an empty one, as `count() < 3` does.
"""

from collections.abc import Iterator

from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import Timestamp
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import Emit, EventOperator
from tailwatch.pipeline.operators.panes import Panes
from tailwatch.pipeline.operators.sorting import Rows, in_order

_BOUNDS = b"\0"
"""The key under which `set_bounds` stores its arguments. It sorts before every pane."""
_CLOSING = b"\0c"
"""The key that holds how many rows were delivered, while a window's closing is paused."""
_ALL = 2**62
_FIRST_TICK = 1


class WindowOperator(EventOperator):
    """The operator of a query with `window`."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.windowing is not None and program.summary is not None
        self._size, self._step, self._grace = (
            program.windowing.size,
            program.windowing.step,
            program.windowing.grace,
        )
        self._panes = Panes(program.summary, space)
        self._fires_on_none = not program.summary.keys and self._may_pass_when_empty()
        self._since: int | None
        self._reach: int | None
        self._since, self._reach = space.get(_BOUNDS) or (None, None)
        if self._fires_on_none and self._since is None:
            self.due = _FIRST_TICK
        self._closing: Iterator[None] | None = None
        self._delivered: int = space.get(_CLOSING) or 0
        self._has_paused = space.get(_CLOSING) is not None
        self._has_ended = False

    @property
    def horizon(self) -> int:
        return self._size + self._grace

    def set_bounds(self, since: int | None, reach: int | None) -> None:
        self._since, self._reach = since, reach
        if self._fires_on_none or reach is not None:
            self.space.put(_BOUNDS, [since, reach])
        if self._fires_on_none and self.due is not None:
            self._schedule(self._first_open_at(self.due - 1))

    def on_event(self, event: Event) -> None:
        stamp, step = event.stamp, self._step
        time = event.time if event.time < stamp else stamp
        start = self._first_window_after(time - self._size)
        if start + self._size + self._grace <= stamp:
            self.emit_late(event)
            start = self._first_open_at(stamp)
            if start > time:
                return
        self.wake_at(start + self._size + self._grace)
        into_step, cut = time % step, self._size % step
        self._panes.add(time - into_step + (cut if into_step >= cut else 0), event, self.notes_sources)

    def on_clock(self, clock: int) -> None:
        if self._fires_on_none and self._since is None:
            self.set_bounds(clock, self._reach)
        self._close_up_to(clock)

    def on_end(self) -> bool:
        if not self._has_ended and self.due is not None:
            self._fires_on_none, self._has_ended = False, True
            self._schedule(self._first_open_at(self.due - 1))
        self._close_up_to(_ALL)
        return self.due is None

    def begin_quiet(self) -> None:
        super().begin_quiet()
        self.set_bounds(self._since, self._reach)

    def end_quiet(self, clock: int) -> None:
        super().end_quiet(clock)
        self._schedule(self._first_open_at(clock))

    def _may_pass_when_empty(self) -> bool:
        program = self.program
        if program.having is None:
            return False
        later = program.plan.stages[len(plan.first_conditions(program.plan)) :]
        read = (node for stage in later if isinstance(stage, plan.Where) for node in plan.nodes(stage))
        depends_on_time = any(isinstance(node, plan.Field) and node.path[0] == "window" for node in read)
        return depends_on_time or program.having([None, None, *self._panes.of_nothing()]) is True

    def _first_window_after(self, time: int) -> int:
        return (time // self._step + 1) * self._step

    def _first_open_at(self, clock: int) -> int:
        return self._first_window_after(clock - self._size - self._grace)

    def _first_empty(self) -> int | None:
        """The start of the first window that may be delivered as empty, or None if none may.

        A window that retention has cut into does not count, because it may have had events.
        """
        if not self._fires_on_none or self.quiet or self._since is None:
            return None
        first = self._first_window_after(self._since - self._size)
        return first if self._reach is None else max(first, self._first_window_after(self._reach))

    def _schedule(self, start: int) -> None:
        """Wake for the first window, from this one on, that may have something to deliver."""
        pane = self._panes.first_from(start)
        with_events = None if pane is None else self._first_window_after(pane - self._size)
        starts = [each for each in (with_events, self._first_empty()) if each is not None]
        self.due = max(start, min(starts)) + self._size + self._grace if starts else None
        if self._fires_on_none and self._since is None:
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
        start, made = end - self._size, 0
        is_whole = not self._has_ended and (self._reach is None or start > self._reach)
        for row in () if self.quiet or self._delivered == _ALL else self._rows(start, end):
            made += row is not None
            if row is not None and made > self._delivered:
                *_, sources, self.causes = row
                self.emit("row", self.program.project(row), None, sources).partial = not is_whole
                self._delivered = made
            yield
        self._delivered = _ALL
        yield from self._panes.drop(start, start + self._step)
        self._schedule(start + self._step)

    def _rows(self, start: int, end: int) -> Rows:
        rows, sort_key = self._passing(start, end), self.program.sort_key
        return in_order(rows, sort_key, self.program.limit, self.space) if sort_key else rows

    def _passing(self, start: int, end: int) -> Rows:
        having, is_empty = self.program.having, True
        bounds = [Timestamp(time) if EARLIEST <= time <= LATEST else None for time in (start, end)]
        for summary in self._panes.summaries(start, end):
            row, is_empty = summary and bounds + summary, False
            yield row if row and (having is None or having(row) is True) else None
        if is_empty and having and (first := self._first_empty()) is not None and start >= first:
            row = bounds + self._panes.of_nothing()
            yield row if having(row) is True else None

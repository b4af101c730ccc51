"""Tumbling and hopping windows on the log clock.

Time is cut into panes at every window's start and end. An event is added to one pane, however many windows
it falls in, and a window is the merge of its panes.
"""

from pipeline.entries import Event
from pipeline.language.program import Program
from pipeline.operators.base import Emit, EventOperator
from pipeline.operators.panes import Panes
from pipeline.state import Space
from pipeline.times import EARLIEST, LATEST
from pipeline.values import Timestamp, Value


class Window(EventOperator):
    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.windowing is not None and program.summary is not None
        self._size, self._step, self._grace = (
            program.windowing.size,
            program.windowing.step,
            program.windowing.grace,
        )
        self._panes = Panes(program.summary, space)

    @property
    def horizon(self) -> int:
        return self._size + self._grace

    def on_event(self, event: Event) -> None:
        stamp, step = event.stamp, self._step
        time = event.time if event.time < stamp else stamp
        start = self._first_window_after(time - self._size)
        if start + self._size + self._grace <= stamp:
            self.emit_late(event)
            start = self._first_window_after(stamp - self._size - self._grace)
            if start > time:
                return
        self.wake_at(start + self._size + self._grace)
        into_step, cut = time % step, self._size % step
        self._panes.add(time - into_step + (cut if into_step >= cut else 0), event)

    def on_clock(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            self._close(partial=False)

    def on_end(self) -> None:
        while self.due is not None:
            self._close(partial=True)

    def _first_window_after(self, time: int) -> int:
        return (time // self._step + 1) * self._step

    def _close(self, partial: bool) -> None:
        assert self.due is not None
        end = self.due - self._grace
        start = end - self._size
        if not self.rebuilding:
            for row in self._rows(start, end):
                self.causes = row[-1]
                self.emit("row", self.program.project(row)).partial = partial
        following = start + self._step
        self._panes.drop(start, following)
        self.due = None
        if (pane := self._panes.first_from(following)) is not None:
            self.due = max(following, self._first_window_after(pane - self._size)) + self._size + self._grace

    def _rows(self, start: int, end: int) -> list[list[Value]]:
        program = self.program
        bounds = [Timestamp(time) if EARLIEST <= time <= LATEST else None for time in (start, end)]
        rows = [bounds + summary for summary in self._panes.summaries(start, end)]
        if program.having:
            rows = [row for row in rows if program.having(row) is True]
        if program.sort_key:
            rows.sort(key=program.sort_key)
        return rows[: program.limit]

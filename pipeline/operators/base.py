"""What all operators have in common.

An operator is normally live: it is given entries and delivers what follows from them. It can also be *quiet*.
It is then given history, from which it builds its state, and delivers nothing. That is how a subscription
that starts in the middle of the log comes to give what one that had always run would give.

Wherever an operator's work can be long, it asks `must_pause` after each piece, and returns if so. It is then
called again with the same entry. What it keeps outside its space only saves it from repeating work.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event, JsonObject, Resource
from tailwatch.pipeline.output.deliveries import Delivery, Kind, Shown, made_from


class Emit(Protocol):
    def __call__(
        self,
        kind: Kind,
        row: JsonObject | None = None,
        key: Any = None,
        shows: Shown | None = None,
        rows: list[JsonObject] | None = None,
    ) -> Delivery:
        """Without `shows`, a delivery cannot be checked again by itself if its principal's grants shrink."""


class Operator(ABC):  # noqa: B024  its two kinds are abstract
    """All that it remembers is in `space` and `due`, so it can be made again after any entry."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        self.program = program
        self.space = space
        self.emit = emit
        self.due: int | None = None
        """No earlier clock than this gives it anything to do."""
        self.causes: Sequence[str] = ()
        """The ids of the events behind what it delivers next: the one in hand, unless it says otherwise."""
        self.must_pause: Callable[[], bool] = bool
        self.is_busy = False
        """Whether it has paused in the middle of an event."""
        self.next_timer: bytes | None = None
        """The key at which it has paused in the middle of its timers."""
        self.quiet = False
        self.notes_sources = True
        """Whether an aggregate notes what it is made from. That is of no use if nothing is hidden."""

    @property
    def horizon(self) -> int | None:
        """How far back on the clock the events that make its state can lie. None if it needs no history."""
        return None

    def on_clock(self, clock: int) -> None:
        """Fire what is due. If it pauses, it leaves `due` behind the clock."""
        self.due = None

    def on_end(self) -> bool:
        """A backtest has run out of input. Returns False if it has paused."""
        return True

    def set_bounds(self, since: int | None, reach: int | None) -> None:  # noqa: B027  only windows care
        """`since` is when the subscription began, or None if the log's clock has yet to start.

        `reach` is the time up to which retention may have removed events, or None if that does not matter.
        """

    def begin_quiet(self) -> None:
        """Drop the state, which history is about to fill again."""
        self.quiet = True
        self.space.clear()
        self.due = None

    def end_quiet(self, clock: int) -> None:
        """What was due up to this clock is history too."""
        self.pass_time(clock)
        self.quiet = False

    def pass_time(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            self.on_clock(clock)

    def wake_at(self, clock: int) -> None:
        if self.due is None or clock < self.due:
            self.due = clock


class EventOperator(Operator):
    @abstractmethod
    def on_event(self, event: Event) -> None:
        """The event is visible, and has passed the first `where`."""

    def may_hold(self, global_seqs: Collection[int]) -> bool:
        """Whether its state may hold anything of the entries at these places in the log."""
        return self.space.entries > 0

    def emit_late(self, event: Event) -> None:
        if not self.quiet:
            row = {"eventId": event.id, "event.time": format_time(event.time)}
            self.emit("late", row, None, made_from(event))


class ViewOperator(Operator):
    rebuilding = False
    """While set, it is being shown a snapshot. An aggregate or a ranking delivers only once that is whole."""

    @abstractmethod
    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        """Each side is None unless it is live, visible and passes the first `where`. One of them is not."""

    def on_snapshot(self, resource: Resource, since: int, clock: int) -> None:
        """It is in the view's first snapshot. Unless the history said otherwise, it has passed `since`."""
        self.on_change(None, resource, since)

    def begin_rebuild(self) -> None:
        self.rebuilding = True

    def end_rebuild(self) -> bool:
        """Returns False if it has paused."""
        self.rebuilding = False
        return True

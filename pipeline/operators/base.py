"""What all operators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from pipeline.deliveries import Delivery, Kind, Shown, shown_by
from pipeline.entries import Event, JsonObject, Resource
from pipeline.language.program import Program
from pipeline.state import Space
from pipeline.times import format_time


class Emit(Protocol):
    def __call__(
        self, kind: Kind, row: JsonObject | None = None, key: Any = None, shows: Shown | None = None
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
        self.rebuilding = False
        """While set, state is being filled from a snapshot or from history that was already delivered."""

    def on_clock(self, clock: int) -> None:
        """Fire all that is due, and move `due` past the clock."""
        self.due = None

    def on_end(self) -> None:  # noqa: B027  most have nothing to do
        """A backtest has run out of input."""

    def begin_rebuild(self) -> None:
        self.rebuilding = True

    def end_rebuild(self) -> None:
        self.rebuilding = False

    def wake_at(self, clock: int) -> None:
        if self.due is None or clock < self.due:
            self.due = clock


class EventOperator(Operator):
    @property
    @abstractmethod
    def horizon(self) -> int | None:
        """How far back on the clock the events that make its state can lie. None if there is no end to it."""

    @abstractmethod
    def on_event(self, event: Event) -> None:
        """The event is visible, and has passed the first `where`."""

    def begin_rebuild(self) -> None:
        super().begin_rebuild()
        self.space.clear()
        self.due = None

    def emit_late(self, event: Event) -> None:
        if not self.rebuilding:
            self.emit(
                "late",
                {"eventId": event.id, "event.time": format_time(event.time)},
                None,
                shown_by(event.resource),
            )


class ViewOperator(Operator):
    @abstractmethod
    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        """Each side is None unless it is live, visible and passes the first `where`. One of them is not."""

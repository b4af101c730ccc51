"""What all operators have in common.

An operator is normally live: it is given entries, and delivers what follows from them. It can also be
*quiet*: it is given history, builds its state from that, and delivers nothing. That is how a subscription
that starts in the middle of the log delivers the same as one that has always been running.

Wherever its work can be long, an operator calls `must_pause` after each piece, and returns if told to. It is
then called again with the same entry. Whatever it keeps outside its space is only a cache.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event, JsonObject, Resource
from tailwatch.pipeline.output.deliveries import Delivery, Kind, Shown, made_from


class Bounds(NamedTuple):
    """Where a subscription stands in time. An operator stores this by position."""

    since: int | None = None
    """When the subscription began, or None if the log's clock has yet to start."""
    reach: int | None = None
    """The time up to which retention may have removed events, or None if that does not matter."""
    log_began: int | None = None
    """The first time of which the log tells, or None if its clock has yet to start."""


class Emit(Protocol):
    """The function through which an operator makes a delivery."""

    def __call__(
        self,
        kind: Kind,
        row: JsonObject | None = None,
        key: Any = None,
        shows: Shown | None = None,
        rows: list[JsonObject] | None = None,
    ) -> Delivery:
        """`shows` names the row's sources. Without them, the row is withheld if the grants shrink."""


class Held(NamedTuple):
    """A row that a view has stored. `position` gives the order of the rows, and `key` is a delivery's."""

    position: bytes
    key: Any
    row: JsonObject
    shows: Shown | None


class Operator(ABC):  # noqa: B024  its two kinds are abstract
    """The stateful part of a subscription.

    All its state is in `space` and `due`, so it can be rebuilt from a checkpoint after any entry.
    """

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        self.program = program
        self.space = space
        self.emit = emit
        self.due: int | None = None
        """The earliest clock at which `on_clock` may have work, or None if there is no timer."""
        self.causes: Sequence[str] = ()
        """The events behind the next delivery. This is the current event, unless the operator sets it."""
        self.time = 0
        """For a view, the stamp of the event or the deadline behind the next delivery. It is 0 in a snapshot.

        The stamp of the entry that passes a deadline will not do, since that entry may be hidden.
        """
        self.global_seq = 0
        """For a view, the number of the current event."""
        self.must_pause: Callable[[], bool] = bool
        """Its subscription replaces this. The default, `bool`, always returns False."""
        self.is_busy = False
        """Whether it has paused in the middle of an event."""
        self.next_timer: bytes | None = None
        """The key of the next timer to fire, if it has paused while firing timers."""
        self.quiet = False
        self.notes_sources = True
        """Whether aggregates record their sources. That is skipped if the principal sees everything."""

    @property
    def horizon(self) -> int | None:
        """How many milliseconds of history make up its state, or None if that is not a span of time."""
        return None

    def on_clock(self, clock: int) -> None:
        """Fire the timers that are due. If it pauses, `due` stays at or before the clock."""
        self.due = None

    def on_end(self) -> bool:
        """Flush what is still open at the end of a finite input. Return False if it has paused."""
        return True

    def set_bounds(self, bounds: Bounds) -> None:  # noqa: B027  only windows and patterns care
        """Tell it which part of time it can know about."""

    def begin_quiet(self) -> None:
        """Drop the state, which history is about to fill again."""
        self.quiet = True
        self.space.clear()
        self.due = None

    def end_quiet(self, clock: int) -> None:
        """Go live. Timers that were due up to this clock are fired quietly first."""
        self.pass_time(clock)
        self.quiet = False

    def pass_time(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            self.on_clock(clock)

    def wake_at(self, clock: int) -> None:
        if self.due is None or clock < self.due:
            self.due = clock


class EventOperator(Operator):
    """An operator over `from events` or `from insights`."""

    @abstractmethod
    def on_event(self, event: Event) -> None:
        """Take in an event that is visible and has passed the first `where`."""

    def may_hold(self, global_seqs: Collection[int]) -> bool:
        """Whether its state may hold anything from these entries."""
        return self.space.entries > 0

    def emit_late(self, event: Event) -> None:
        if not self.quiet:
            row = {"eventId": event.id, "event.time": format_time(event.time)}
            self.emit("late", row, None, made_from(event))


class ViewOperator(Operator):
    """An operator over `from resources`."""

    rebuilding = False
    """Whether it is loading a snapshot. Aggregates and rankings deliver only once that is complete."""

    @abstractmethod
    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        """Take in a change of one resource.

        Each side is None unless it is live, is visible and passes the first `where`. At most one is None.
        """

    def on_snapshot(self, resource: Resource, since: int, clock: int) -> None:
        """Take in a resource of the first snapshot.

        It has matched since the time `since`, unless the history showed a later time.
        """
        self.on_change(None, resource, since)

    def begin_rebuild(self, clock: int, is_narrower: bool) -> None:
        """Begin to load a snapshot. `is_narrower` says that new grants hide some of what it has seen."""
        self.rebuilding = True

    def end_rebuild(self) -> bool:
        """Finish loading a snapshot. Return False if it has paused, and must be called again."""
        self.rebuilding = False
        return True

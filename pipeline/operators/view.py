"""Views whose rows are single resources.

Each event carries the resource's state before and after it. A view compares the rows of those two states, and
delivers `enter`, `update` or `leave`. So a plain view needs no state. `HeldView` adds a timer for each
resource that is waiting out its `for`, and `RankedView` keeps the rows in a `Ranking`.
"""

from typing import Any

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.values import same_json, size_of
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import JsonObject, Resource, resource_keys
from tailwatch.pipeline.operators.base import Emit, ViewOperator
from tailwatch.pipeline.operators.ranking import Placed, Ranking
from tailwatch.pipeline.operators.timers import expired, timer_key
from tailwatch.pipeline.output.deliveries import Shown, shown_by

_WAITING = b"w"
_TURN = b"n"
_BEFORE_THE_LOG = int_key(-1)
"""Replaces the turn in the timer of a resource that already matched where the log begins."""


def emit_change(
    emit: Emit, key: Any, old: JsonObject | None, new: JsonObject | None, shows: Shown | None = None
) -> None:
    """Deliver the difference between a key's old and new rows, if there is one."""
    if new is None:
        if old is not None:
            emit("leave", old, key, shows)
    elif old is None:
        emit("enter", new, key, shows)
    elif not same_json(old, new):
        emit("update", new, key, shows)


class View(ViewOperator):
    """A plain view. It keeps no state: the event's previous state gives the row that was last delivered."""

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        resource, project = new or old, self.program.project
        assert resource is not None
        before, after = project(old) if old else None, project(new) if new else None
        emit_change(self.emit, resource.id, before, after, shown_by(resource))


class HeldView(View):
    """A view with `for`: a resource enters once it has matched for that long without a break.

    It stores only the resources that are still waiting. Any other that matches has already entered.
    """

    @property
    def horizon(self) -> int:
        assert self.program.hold
        return self.program.hold

    def on_snapshot(self, resource: Resource, since: int, clock: int) -> None:
        if self.is_waiting(resource):
            return
        if since + self.horizon <= clock:
            super().on_change(None, resource, clock)
        else:
            self._wait(resource, since, _BEFORE_THE_LOG + resource.key())

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        resource, space = new or old, self.space
        assert resource is not None
        waiting = _WAITING + resource.key()
        if old is None:
            self._wait(resource, stamp, int_key(self._turn()))
        elif (timer := space.get(waiting)) is None:
            if not self.quiet:
                super().on_change(old, new, stamp)
        elif new is None:
            space.remove(timer, size_of(space.get(timer)[2]))
            space.delete(waiting)
        else:
            row, (_, _, before, _, causes) = self.program.project(new), space.get(timer)
            space.grow(size_of(row) - size_of(before))
            space.put(timer, [waiting, new.id, row, shown_by(new), causes])

    def on_clock(self, clock: int) -> None:
        for timer, (waiting, resource_id, row, shows, causes) in expired(self, clock):
            deadline = int_from_key(timer[1:9])
            # A wait that began before the log's clock started has no true deadline.
            self.causes, self.time = causes, deadline if deadline > self.horizon else 0
            self.space.remove(timer, size_of(row))
            self.space.delete(waiting)
            if not self.quiet:
                self.emit("enter", row, resource_id, shows)
        if self.due is None:
            self.space.delete(_TURN)

    def is_waiting(self, resource: Resource) -> bool:
        return self.space.get(_WAITING + resource.key()) is not None

    def waits_until(self, resource: Resource) -> int | None:
        """When the resource's `for` ends, or None if it is not waiting."""
        timer = self.space.get(_WAITING + resource.key())
        return int_from_key(timer[1:9]) if timer else None

    def may_have_entered(self, resource_id: str) -> bool:
        """Whether a resource is waiting only because the log is too short to show when it began to match."""
        keys = resource_keys(resource_id)
        return any((self.space.get(_WAITING + key) or b"").endswith(_BEFORE_THE_LOG + key) for key in keys)

    def _wait(self, resource: Resource, since: int, order: bytes) -> None:
        waiting, deadline = _WAITING + resource.key(), since + self.horizon
        timer, row = timer_key(deadline, order), self.program.project(resource)
        self.space.add(timer, [waiting, resource.id, row, shown_by(resource), self.causes], size_of(row))
        self.space.put(waiting, timer)
        self.wake_at(deadline)

    def _turn(self) -> int:
        """Return the next number, so that resources due together enter in the order they began to match."""
        turn: int = self.space.get(_TURN) or 0
        self.space.put(_TURN, turn + 1)
        return turn


class RankedView(ViewOperator):
    """A view with `sort by` and `limit`. It delivers the whole list whenever that changes."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.sort_key is not None and program.limit is not None
        self._sort_key = program.sort_key
        self.ranking = Ranking(space, program, emit)

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        self.ranking.move(self._placed(old), self._placed(new))
        if not self.rebuilding:
            self.ranking.publish()

    def begin_rebuild(self, clock: int, is_narrower: bool) -> None:
        super().begin_rebuild(clock, is_narrower)
        self.ranking.hold()

    def end_rebuild(self) -> bool:
        self.ranking.release()
        return super().end_rebuild()

    def _placed(self, resource: Resource | None) -> Placed | None:
        if resource is None:
            return None
        return self._sort_key(resource) + resource.key(), self.program.project(resource)

"""Views of single resources: plain, held back by `for`, and ranked."""

from typing import Any

from pipeline.deliveries import Shown, shown_by
from pipeline.entries import JsonObject, Resource
from pipeline.language.program import Program
from pipeline.operators.base import Emit, ViewOperator
from pipeline.operators.ranking import Placed, Ranking
from pipeline.operators.timers import expired, timer_key
from pipeline.ordering import int_key
from pipeline.state import Space
from pipeline.values import same_json

_WAITING = b"w"
_TURN = b"n"


def emit_change(
    emit: Emit, key: Any, old: JsonObject | None, new: JsonObject | None, shows: Shown | None = None
) -> None:
    if new is None:
        if old is not None:
            emit("leave", old, key, shows)
    elif old is None:
        emit("enter", new, key, shows)
    elif not same_json(old, new):
        emit("update", new, key, shows)


class View(ViewOperator):
    """It keeps nothing: the row that it last delivered is the one that the event's previous state gives."""

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        resource, project = new or old, self.program.project
        assert resource is not None
        before, after = project(old) if old else None, project(new) if new else None
        emit_change(self.emit, resource.id, before, after, shown_by(resource))


class HeldView(View):
    """It keeps only the resources that are still waiting. Any other that passes has entered."""

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        resource, space = new or old, self.space
        assert resource is not None and self.program.hold
        waiting = _WAITING + resource.key()
        if old is None:
            deadline = stamp + self.program.hold
            timer = timer_key(deadline, int_key(self._turn()))
            space.add(
                timer, [waiting, resource.id, self.program.project(resource), shown_by(resource), self.causes]
            )
            space.put(waiting, timer)
            self.wake_at(deadline)
        elif (timer := space.get(waiting)) is None:
            super().on_change(old, new, stamp)
        elif new is None:
            space.remove(timer)
            space.delete(waiting)
        else:
            space.put(
                timer, [waiting, new.id, self.program.project(new), shown_by(new), space.get(timer)[-1]]
            )

    def on_clock(self, clock: int) -> None:
        for timer, (waiting, resource_id, row, shows, causes) in expired(self, clock):
            self.causes = causes
            self.space.remove(timer)
            self.space.delete(waiting)
            self.emit("enter", row, resource_id, shows)
        if self.due is None:
            self.space.delete(_TURN)

    def is_waiting(self, resource: Resource) -> bool:
        return self.space.get(_WAITING + resource.key()) is not None

    def _turn(self) -> int:
        """Resources that are due together enter in the order in which they began to pass."""
        turn: int = self.space.get(_TURN) or 0
        self.space.put(_TURN, turn + 1)
        return turn


class RankedView(ViewOperator):
    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.sort_key is not None and program.limit is not None
        self._sort_key = program.sort_key
        self._ranking = Ranking(space, program.limit, emit)

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        self._ranking.move(self._placed(old), self._placed(new))
        if not self.rebuilding:
            self._ranking.publish()

    def begin_rebuild(self) -> None:
        super().begin_rebuild()
        self._ranking.hold()

    def end_rebuild(self) -> None:
        super().end_rebuild()
        self._ranking.release()

    def _placed(self, resource: Resource | None) -> Placed | None:
        if resource is None:
            return None
        return self._sort_key(resource) + resource.key(), self.program.project(resource)

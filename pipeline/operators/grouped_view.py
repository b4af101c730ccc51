"""Aggregates over the live resources, delivered group by group or as a ranking.

Each event carries the resource's state before and after it, which is all that its groups need (`groups.py`).
While a snapshot loads, no group is settled until the end.
"""

from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.operators.base import Emit, ViewOperator
from tailwatch.pipeline.operators.groups import GROUPS, GROUPS_END, UNDER_FORMER_GRANTS, Groups


class GroupedView(ViewOperator):
    """The operator of `from resources` with `summarize`, if only its resources' own events change it."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        self.groups = Groups(program, space, emit)
        self.ranking = self.groups.ranking
        self._settled_to = GROUPS

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        groups = self.groups
        touched = groups.move(
            groups.contribution(old) if old else None, groups.contribution(new) if new else None
        )
        if touched and not self.rebuilding:
            for key in sorted(touched):
                groups.settle(key, touched[key])
            if self.ranking:
                self.ranking.publish()

    def begin_rebuild(self, clock: int, is_narrower: bool) -> None:
        super().begin_rebuild(clock, is_narrower)
        if self.ranking:
            self.ranking.hold()
        self.groups.begin()

    def end_rebuild(self) -> bool:
        for key, group in walk(self.space, self._settled_to, GROUPS_END, first_page=64):
            self.groups.settle(key[1:], group, UNDER_FORMER_GRANTS)
            if self.must_pause():
                self._settled_to = key + b"\0"
                return False
        self._settled_to = GROUPS
        if self.ranking:
            self.ranking.release()
        return super().end_rebuild()

"""Aggregates over the live resources, delivered group by group or as a ranking.

A group stores its running aggregates (`running.py`) and the row that it last delivered, but not its members.
For each change, the view subtracts the resource's previous state from one group and adds its new state to
one. It then *settles* those groups: it computes their rows, and delivers any difference. While a snapshot
loads, nothing is settled until the end.
"""

from typing import Any, NamedTuple

from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.basics.values import Value, size_of, to_json
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import JsonObject, Resource
from tailwatch.pipeline.operators.base import Emit, ViewOperator
from tailwatch.pipeline.operators.ranking import Placed, Ranking
from tailwatch.pipeline.operators.running import running
from tailwatch.pipeline.operators.view import emit_change
from tailwatch.pipeline.output.deliveries import Shown

_GROUPS, _GROUPS_END = b"g", b"h"
_TALLIES = b"v"
_AGGREGATE_BYTES = 16
# A stored group is a list with these indexes. _SHOWN is the row that was last delivered.
_MEMBERS, _KEYS, _STATES, _SHOWN = range(4)
_UNDER_FORMER_GRANTS: Shown = [(None, None)]
"""The sources of a `leave` that a change of grants caused.

Its row was made under the old grants, so it is hidden from a reader who did not get it then.
"""


class _Contribution(NamedTuple):
    """What one state of a resource adds to its group."""

    group: bytes
    keys: list[Value]
    values: list[Value]


class GroupedView(ViewOperator):
    """The operator of `from resources` with `summarize`."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.summary is not None
        self._keys = program.summary.keys
        self._settled_to = _GROUPS
        self._group_size = _AGGREGATE_BYTES * len(program.summary.aggregates)
        self._aggregates = [running(aggregate, space) for aggregate in program.summary.aggregates]
        self.ranking = None if program.limit is None else Ranking(space, program, emit)

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        before, after = self._contribution(old) if old else None, self._contribution(new) if new else None
        if before and after and before.group == after.group and _same(before.values, after.values):
            return
        touched = {side.group: self._apply(side, by) for side, by in ((before, -1), (after, 1)) if side}
        if not self.rebuilding:
            for key in sorted(touched):
                self._settle(key, touched[key])
            if self.ranking:
                self.ranking.publish()

    def begin_rebuild(self) -> None:
        super().begin_rebuild()
        if self.ranking:
            self.ranking.hold()
        if not self._keys:
            self._group(b"", [])

    def end_rebuild(self) -> bool:
        for key, group in walk(self.space, self._settled_to, _GROUPS_END, first_page=64):
            self._settle(key[1:], group, _UNDER_FORMER_GRANTS)
            if self.must_pause():
                self._settled_to = key + b"\0"
                return False
        self._settled_to = _GROUPS
        if self.ranking:
            self.ranking.release()
        return super().end_rebuild()

    def delivered(self, start: bytes, limit: int) -> tuple[list[tuple[Any, JsonObject]], bytes | None]:
        """A page of the keys and rows that the view holds, and the start of the next page."""
        groups = self.space.scan(_GROUPS + start, _GROUPS_END, limit)
        rows = [(to_json(group[_KEYS]), group[_SHOWN][1]) for _, group in groups if group[_SHOWN]]
        return rows, groups[-1][0][1:] + b"\0" if len(groups) == limit else None

    def _contribution(self, resource: Resource) -> _Contribution:
        keys = [get(resource) for get in self._keys]
        values = [running.aggregate.argument(resource) for running in self._aggregates]
        return _Contribution(b"".join(map(order_key, keys)), keys, values)

    def _group(self, key: bytes, keys: list[Value]) -> list[Any]:
        group: list[Any] | None = self.space.get(_GROUPS + key)
        if group is None:
            group = [0, keys, [running.start() for running in self._aggregates], None]
            self.space.add(_GROUPS + key, group, self._group_size)
        return group

    def _apply(self, side: _Contribution, by: int) -> list[Any]:
        group = self._group(side.group, side.keys)
        group[_MEMBERS] += by
        for slot, value in enumerate(side.values):
            if value is not None:
                self._aggregates[slot].change(group[_STATES][slot], _tallies(side.group, slot), value, by)
        self.space.put(_GROUPS + side.group, group)
        return group

    def _settle(self, key: bytes, group: list[Any], leave_shows: Shown | None = None) -> None:
        """Deliver the difference between the group as it is and as it was last shown."""
        exists = group[_MEMBERS] > 0 or not self._keys
        old, new = group[_SHOWN], self._placed(key, group) if exists else None
        group[_SHOWN] = new
        self.space.grow((size_of(new[1]) if new else 0) - (size_of(old[1]) if old else 0))
        if exists:
            self.space.put(_GROUPS + key, group)
        else:
            self.space.remove(_GROUPS + key, self._group_size)
        if self.ranking:
            self.ranking.move(old, new)
        else:
            before, after = old[1] if old else None, new[1] if new else None
            emit_change(self.emit, to_json(group[_KEYS]), before, after, None if new else leave_shows)

    def _placed(self, key: bytes, group: list[Any]) -> Placed | None:
        program = self.program
        row = group[_KEYS] + [
            running.result(group[_STATES][slot], _tallies(key, slot))
            for slot, running in enumerate(self._aggregates)
        ]
        if program.having and program.having(row) is not True:
            return None
        return (program.sort_key(row) + key if program.sort_key else b""), program.project(row)


def _tallies(group: bytes, slot: int) -> bytes:
    return _TALLIES + group + slot.to_bytes(2)


def _same(a: list[Value], b: list[Value]) -> bool:
    """Compare the types too, because a total counts its integers and floats apart."""
    return a == b and all(type(x) is type(y) for x, y in zip(a, b, strict=True))

"""The groups of a view: their aggregates, and the rows that were last delivered for them.

A group stores its running aggregates (`running.py`), but not its members. For each change, the view subtracts
what a resource contributed to one group, and adds what it now contributes to one. It then *settles* those
groups: it computes their rows, and delivers any difference.
"""

from typing import Any

from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.values import Value, size_of, to_json
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.operators.base import Emit, Held
from tailwatch.pipeline.operators.ranking import Placed, Ranking
from tailwatch.pipeline.operators.running import running
from tailwatch.pipeline.operators.view import emit_change
from tailwatch.pipeline.output.deliveries import Shown

GROUPS, GROUPS_END = b"g", b"h"
_TALLIES = b"v"
_AGGREGATE_BYTES = 16
Group = list[Any]
# A group has these indexes. SHOWN is what was last delivered. Only a group that is waiting has WAIT.
_MEMBERS, KEYS, _STATES, SHOWN, WAIT = range(5)
Contribution = list[Any]
"""What one resource adds to its group: the group's key, its key values, and a value for each aggregate."""
UNDER_FORMER_GRANTS: Shown = [(None, None)]
"""The sources of a `leave` that a change of grants caused.

Its row was made under the old grants, so it is hidden from a reader who did not get it then.
"""


class Groups:
    """All the groups of one view."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        assert program.summary is not None
        self._program, self._space, self._emit = program, space, emit
        self._keys = program.summary.keys
        self._group_size = _AGGREGATE_BYTES * len(program.summary.aggregates)
        self._aggregates = [running(aggregate, space) for aggregate in program.summary.aggregates]
        self.ranking = None if program.limit is None else Ranking(space, program, emit)

    def begin(self) -> None:
        """Without `group by`, the one group is there before any resource."""
        if not self._keys:
            self.group(b"", [])

    def contribution(self, row: Any) -> Contribution:
        keys = [get(row) for get in self._keys]
        values = [running.aggregate.argument(row) for running in self._aggregates]
        return [b"".join(map(order_key, keys)), keys, values]

    def move(self, before: Contribution | None, after: Contribution | None) -> dict[bytes, Group]:
        """Replace one contribution by another, and return the groups that must be settled, by key."""
        if before and after and before[0] == after[0] and _same(before[2], after[2]):
            return {}
        return {side[0]: self._apply(side, by) for side, by in ((before, -1), (after, 1)) if side}

    def group(self, key: bytes, keys: list[Value]) -> Group:
        """Return a group, which is made if need be."""
        group: Group | None = self._space.get(GROUPS + key)
        if group is None:
            group = [0, keys, [running.start() for running in self._aggregates], None]
            self._space.add(GROUPS + key, group, self._group_size)
        return group

    def settle(self, key: bytes, group: Group, leave_shows: Shown | None = None) -> None:
        """Deliver the difference between the group as it is and as it was last shown."""
        summary = self.summary(key, group)
        new = self.placed(key, summary) if summary is not None and self.passes(summary) else None
        self.show(key, group, new, leave_shows)

    def summary(self, key: bytes, group: Group) -> list[Value] | None:
        """The group's key values and aggregates, or None if it is empty."""
        if self._keys and not group[_MEMBERS]:
            return None
        results = [
            running.result(group[_STATES][slot], _tallies(key, slot))
            for slot, running in enumerate(self._aggregates)
        ]
        return [*group[KEYS], *results]

    def passes(self, summary: list[Value]) -> bool:
        return self._program.having is None or self._program.having(summary) is True

    def placed(self, key: bytes, summary: list[Value]) -> Placed:
        program = self._program
        return (program.sort_key(summary) + key if program.sort_key else b""), program.project(summary)

    def show(self, key: bytes, group: Group, new: Placed | None, leave_shows: Shown | None = None) -> None:
        """Make this the group's row in the view, or take the group out of the view."""
        old, group[SHOWN] = group[SHOWN], new
        self._space.grow((size_of(new[1]) if new else 0) - (size_of(old[1]) if old else 0))
        if new or group[_MEMBERS] or not self._keys:
            self._space.put(GROUPS + key, group)
        else:
            self._space.remove(GROUPS + key, self._group_size)
        if self.ranking:
            self.ranking.move(old, new)
        else:
            before, after = old[1] if old else None, new[1] if new else None
            emit_change(self._emit, to_json(group[KEYS]), before, after, None if new else leave_shows)

    def page(self, start: bytes, limit: int) -> tuple[list[tuple[bytes, Group]], bytes | None]:
        """Some of the groups that are in the view, by key, and the start of the next page."""
        groups = self._space.scan(GROUPS + start, GROUPS_END, limit)
        shown = [(key[1:], group) for key, group in groups if group[SHOWN]]
        return shown, groups[-1][0][1:] + b"\0" if len(groups) == limit else None

    def held(self, start: bytes, limit: int) -> tuple[list[Held], bytes | None]:
        groups, following = self.page(start, limit)
        return [Held(key, to_json(group[KEYS]), group[SHOWN][1], None) for key, group in groups], following

    def _apply(self, side: Contribution, by: int) -> Group:
        key, keys, values = side
        group = self.group(key, keys)
        group[_MEMBERS] += by
        for slot, value in enumerate(values):
            if value is not None:
                self._aggregates[slot].change(group[_STATES][slot], _tallies(key, slot), value, by)
        self._space.put(GROUPS + key, group)
        return group


def _tallies(group: bytes, slot: int) -> bytes:
    return _TALLIES + group + slot.to_bytes(2)


def _same(a: list[Value], b: list[Value]) -> bool:
    """Compare the types too, because a total counts its integers and floats apart."""
    return a == b and all(type(x) is type(y) for x, y in zip(a, b, strict=True))

"""Tumbling and hopping windows on the log clock.

Time is cut into panes at every window's start and end. An event is added to one pane, however many windows
it falls in, and a window is the merge of its panes. The keys are:

    pane, group                      -> the group's key values, and a partial result for each aggregate
    pane, group, aggregate, value    -> the value, and how often it came (distinct counts and percentiles)
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.entries import Event
from pipeline.language.program import Aggregate, Program
from pipeline.operators.base import Emit, EventOperator
from pipeline.operators.totals import add_to_total, merge_totals, new_total, rank_of, total_result
from pipeline.ordering import int_from_key, int_key, order_key
from pipeline.state import Space, walk
from pipeline.times import EARLIEST, LATEST
from pipeline.values import Timestamp, Value

_LAST_KEY = b"\xff"
Tallies = dict[bytes, list[Any]]


class _Partial(NamedTuple):
    start: Callable[[], Any]
    add: Callable[[Any, Value], Any] | None
    """None if the values themselves must be kept."""
    merge: Callable[[Any, Any], Any]


def _extreme(pick: Callable[..., Value]) -> _Partial:
    def better(a: Value, b: Value) -> Value:
        if a is None or b is None:
            return b if a is None else a
        return (
            pick(a, b) if type(a) is type(b) and type(a) in (int, float, str) else pick(a, b, key=order_key)
        )

    return _Partial(lambda: None, better, better)


_TALLIED = _Partial(lambda: None, None, lambda a, b: None)
_TOTAL = _Partial(new_total, add_to_total, merge_totals)
_PARTIALS = {
    "count": _Partial(int, lambda count, _: count + 1, lambda a, b: a + b),
    "sum": _TOTAL,
    "avg": _TOTAL,
    "min": _extreme(min),
    "max": _extreme(max),
}


class _Group(NamedTuple):
    keys: list[Value]
    partials: list[Any]
    tallies: dict[int, Tallies]


class Window(EventOperator):
    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.windowing is not None and program.summary is not None
        self._size, self._step, self._grace = (
            program.windowing.size,
            program.windowing.step,
            program.windowing.grace,
        )
        self._keys = program.summary.keys
        self._aggregates = program.summary.aggregates
        self._partials = [_PARTIALS.get(aggregate.function, _TALLIED) for aggregate in self._aggregates]
        self._inputs = [
            (slot, aggregate.argument, partial.add)
            for slot, (aggregate, partial) in enumerate(zip(self._aggregates, self._partials, strict=True))
        ]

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
        self._add(time - into_step + (cut if into_step >= cut else 0), event)

    def on_clock(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            self._close(partial=False)

    def on_end(self) -> None:
        while self.due is not None:
            self._close(partial=True)

    def _first_window_after(self, time: int) -> int:
        return (time // self._step + 1) * self._step

    def _add(self, pane: int, event: Event) -> None:
        space = self.space
        values = [get(event) for get in self._keys]
        key = int_key(pane) + b"".join(map(order_key, values))
        group = space.get(key)
        if group is None:
            group = [values, [partial.start() for partial in self._partials]]
            space.add(key, group)
        partials = group[1]
        for slot, get, add in self._inputs:
            value = get(event)
            if value is None:
                continue
            if add is None:
                self._tally(key + slot.to_bytes(2) + order_key(value), value)
            else:
                partials[slot] = add(partials[slot], value)
        space.put(key, group)

    def _tally(self, key: bytes, value: Value) -> None:
        tally = self.space.get(key)
        if tally is None:
            self.space.add(key, [value, 1])
        else:
            self.space.put(key, [tally[0], tally[1] + 1])

    def _close(self, partial: bool) -> None:
        assert self.due is not None
        end = self.due - self._grace
        start = end - self._size
        if not self.rebuilding:
            for row in self._rows(start, end):
                self.emit("row", self.program.project(row)).partial = partial
        following = start + self._step
        for key, _ in walk(self.space, int_key(start), int_key(following)):
            self.space.remove(key)
        self.due = None
        for key, _ in self.space.scan(int_key(following), _LAST_KEY, 1):
            first = self._first_window_after(int_from_key(key[:8]) - self._size)
            self.due = max(following, first) + self._size + self._grace

    def _rows(self, start: int, end: int) -> list[list[Value]]:
        program = self.program
        bounds = [Timestamp(time) if EARLIEST <= time <= LATEST else None for time in (start, end)]
        groups = self._merge(start, end)
        rows = [[*bounds, *groups[key].keys, *self._results(groups[key])] for key in sorted(groups)]
        if program.having:
            rows = [row for row in rows if program.having(row) is True]
        if program.sort_key:
            rows.sort(key=program.sort_key)
        return rows[: program.limit]

    def _merge(self, start: int, end: int) -> dict[bytes, _Group]:
        groups: dict[bytes, _Group] = {}
        group_key = _LAST_KEY
        for key, stored in walk(self.space, int_key(start), int_key(end)):
            if key.startswith(group_key):
                cut = len(group_key)
                tallies = groups[group_key[8:]].tallies.setdefault(int.from_bytes(key[cut : cut + 2]), {})
                tallies.setdefault(key[cut + 2 :], [stored[0], 0])[1] += stored[1]
                continue
            group_key = key
            group = groups.get(key[8:])
            if group is None:
                groups[key[8:]] = _Group(stored[0], list(stored[1]), {})
            else:
                for slot, partial in enumerate(self._partials):
                    group.partials[slot] = partial.merge(group.partials[slot], stored[1][slot])
        return groups

    def _results(self, group: _Group) -> list[Value]:
        return [
            _result(aggregate, group.partials[slot], group.tallies.get(slot, {}))
            for slot, aggregate in enumerate(self._aggregates)
        ]


def _result(aggregate: Aggregate, partial: Any, tallies: Tallies) -> Value:
    if aggregate.function in ("sum", "avg"):
        return total_result(partial, aggregate)
    if aggregate.function == "count_distinct":
        return len(tallies)
    if aggregate.function not in ("p50", "p95"):
        return partial
    rank = rank_of(aggregate.function, sum(count for _, count in tallies.values()))
    for key in sorted(tallies):
        value, count = tallies[key]
        rank -= count
        if rank <= 0:
            return value
    return None

"""Grouped aggregates over rows that are only ever added, kept in numbered panes that can be merged.

A pane holds a partial result for each group. Distinct counts and percentiles cannot be merged from partial
results, so they keep a tally of each value. The keys are:

    pane, group                    -> the group's key values, partial results, sample of events and sources
    pane, group, aggregate, value  -> the value, and how often it occurred

A group's tallies sort directly after the group, so one ordered merge of the panes gives each group in turn.
"""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterable, Iterator
from heapq import merge
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, order_key, prefix_end
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.basics.values import Value, size_of
from tailwatch.pipeline.language.programs.program import Aggregate, Summary
from tailwatch.pipeline.log.joined import JoinedEvent
from tailwatch.pipeline.operators.sorting import Rows
from tailwatch.pipeline.operators.totals import add_to_total, merge_totals, new_total, rank_of, total_result
from tailwatch.pipeline.output.deliveries import Shown, made_from

SAMPLE = 5
"""How many ids of a group's first events are kept, as evidence."""
_LAST_KEY = b"\xff"
_MOST_SOURCES = 1000
_AGGREGATE_BYTES = 16
_READ_AT_ONCE, _HELD_AT_ONCE = 256, 4096
Items = Iterable[tuple[bytes, Any]]
"""The stored items of several panes, in the order of their keys, from which the pane has been cut."""
Sources = dict[str | None, dict[str | None, bool]]
"""A group's sources, as types by workspace. The nesting spares the hot path from building a tuple."""


class _Partial(NamedTuple):
    """How one aggregate function starts, adds to and merges its partial results."""

    start: Callable[[], Any]
    add: Callable[[Any, Value], Any] | None
    """None if the values themselves must be kept."""
    merge: Callable[[Any, Any], Any]
    size: Callable[[Any], int] | None = None
    """The bytes of a partial result that holds values. `add` must replace such a result, not change it."""


def _extreme(pick: Callable[..., Value]) -> _Partial:
    def better(a: Value, b: Value) -> Value:
        if a is None or b is None:
            return b if a is None else a
        return (
            pick(a, b) if type(a) is type(b) and type(a) in (int, float, str) else pick(a, b, key=order_key)
        )

    return _Partial(lambda: None, better, better, lambda value: len(value) if type(value) is str else 0)


def _later(a: list[Any] | None, b: list[Any] | None) -> list[Any] | None:
    """Each is a global_seq and a value."""
    return b if a is None or (b is not None and b[0] > a[0]) else a


def _collected(aggregate: Aggregate) -> _Partial:
    def add(values: list[Value], value: Value) -> list[Value]:
        at = bisect_left(values, key := order_key(value), key=order_key)
        if at == aggregate.most or (at < len(values) and order_key(values[at]) == key):
            return values
        values = [*values[:at], value, *values[at : aggregate.most - 1]]
        aggregate.check_size(size(values))
        return values

    def merge_lists(a: list[Value], b: list[Value]) -> list[Value]:
        by_key = {order_key(value): value for value in (*b, *a)}
        return [by_key[key] for key in sorted(by_key)[: aggregate.most]]

    def size(values: list[Value]) -> int:
        return sum(map(size_of, values))

    return _Partial(list, add, merge_lists, size)


_TALLIED = _Partial(lambda: None, None, lambda a, b: None)
_TOTAL = _Partial(new_total, add_to_total, merge_totals)
_PARTIALS = {
    "count": _Partial(int, lambda count, _: count + 1, lambda a, b: a + b),
    "sum": _TOTAL,
    "avg": _TOTAL,
    "min": _extreme(min),
    "max": _extreme(max),
    "last": _Partial(lambda: None, _later, _later, lambda pair: size_of(pair[1]) if pair else 0),
}


def _partial_of(aggregate: Aggregate) -> _Partial:
    return (
        _collected(aggregate)
        if aggregate.function == "collect"
        else _PARTIALS.get(aggregate.function, _TALLIED)
    )


class _Tally:
    """Counts the values of one aggregate of a group, which it is given in order."""

    def __init__(self) -> None:
        self.distinct = self.count = 0
        self.values: list[tuple[Value, int]] | None = []
        """Each value with its count, or None once there are too many to hold in memory."""
        self._last = b""

    def add(self, key: bytes, value: Value, times: int) -> None:
        self.distinct += key != self._last
        self.count += times
        self._last = key
        if self.values is not None:
            self.values.append((value, times))
            if len(self.values) > _HELD_AT_ONCE:
                self.values = None


class _Group(NamedTuple):
    """A group while its panes are being merged."""

    key: bytes
    keys: list[Value]
    partials: list[Any]
    tallies: dict[int, _Tally]
    sample: list[str]
    sources: list[Sources | None]
    """The sources from each pane, or None where they were not recorded or were too many."""


class Panes:
    """The panes of one query. A one-off query without a window uses a single pane."""

    def __init__(self, summary: Summary, space: Space, sample_size: int = SAMPLE) -> None:
        """Only events can be sampled, so `sample_size` must be 0 for resources."""
        self._sample_size = sample_size
        self.space = space
        self._keys = summary.keys
        self._pane, self._pane_key = 0, int_key(0)
        self._aggregates = summary.aggregates
        self._partials = list(map(_partial_of, self._aggregates))
        self._group_size = _AGGREGATE_BYTES * len(self._aggregates)
        self._inputs = [
            (slot, aggregate.argument, partial.add, partial.size)
            for slot, (aggregate, partial) in enumerate(zip(self._aggregates, self._partials, strict=True))
        ]

    def add(self, pane: int, row: Any, notes_sources: bool = False) -> None:
        space = self.space
        if pane != self._pane:
            self._pane, self._pane_key = pane, int_key(pane)
        key, values = self._pane_key, []
        for get_key in self._keys:
            values.append(part := get_key(row))
            key += order_key(part)
        group = space.get(key)
        if group is None:
            group = [values, [partial.start() for partial in self._partials], []]
            if notes_sources:
                group.append({})
            space.add(key, group, self._group_size)
        else:
            space.put(key, group)  # it is changed in place, before any checkpoint
        partials, sample = group[1], group[2]
        if len(group) > 3 and not _note_sources(group[3], row):
            del group[3]
        if len(sample) < self._sample_size:
            sample.append(row.cause)
        for slot, get, add, size in self._inputs:
            value = get(row)
            if value is None:
                continue
            if add is None:
                self._tally(key + slot.to_bytes(2) + order_key(value), value)
            else:
                before, partials[slot] = partials[slot], add(partials[slot], value)
                if size and partials[slot] is not before:
                    space.grow(size(partials[slot]) - size(before))

    def _tally(self, key: bytes, value: Value) -> None:
        tally = self.space.get(key)
        if tally is None:
            self.space.add(key, [value, 1])
        else:
            self.space.put(key, [tally[0], tally[1] + 1])

    def summaries(self, start: int, end: int) -> Rows:
        """Merge the panes from `start` up to `end`, and yield a row for each group, in key order.

        A row has the group's key values, its aggregates, its sources and its sample of events.
        """
        panes: list[bytes] = []
        first = self.space.scan(int_key(start), int_key(end), _READ_AT_ONCE)
        items: Items
        if len(first) < _READ_AT_ONCE:
            items = sorted([(key[8:], stored) for key, stored in first], key=itemgetter(0))
        else:
            while (pane := self.first_from(start)) is not None and pane < end:
                panes.append(int_key(pane))
                start = pane + 1
                yield None
            items = yield from self._merged(panes, b"")
        group: _Group | None = None
        for key, stored in items:
            if group is None or not key.startswith(group.key):
                if group:
                    yield from self._summary(group, panes)
                sources = stored[3] if len(stored) > 3 else None
                group = _Group(key, stored[0], list(stored[1]), {}, list(stored[2]), [sources])
                continue
            if key == group.key:
                self._merge_into(group, stored)
            else:
                slot = int.from_bytes(key[len(group.key) :][:2])
                (group.tallies.get(slot) or group.tallies.setdefault(slot, _Tally())).add(key, *stored)
            yield None
        if group:
            yield from self._summary(group, panes)

    def of_nothing(self) -> list[Value]:
        """The summary row of a group without events."""
        nothing = _Group(b"", [], [partial.start() for partial in self._partials], {}, [], [])
        return next(filter(None, self._summary(nothing, [])))

    def drop(self, start: int, end: int) -> Iterator[None]:
        for key, stored in walk(self.space, int_key(start), int_key(end)):
            is_group = len(stored) > 2
            self.space.remove(key, self._size_of_group(stored[1]) if is_group else 0)
            yield

    def first_from(self, start: int) -> int | None:
        found = self.space.scan(int_key(start), _LAST_KEY, 1)
        return int_from_key(found[0][0][:8]) if found else None

    def _size_of_group(self, results: list[Any]) -> int:
        return self._group_size + sum(size(results[slot]) for slot, _, _, size in self._inputs if size)

    def _merged(self, panes: list[bytes], prefix: bytes) -> Generator[None, None, Items]:
        """Merge the panes' items under a prefix. The more panes, the smaller each one's pages."""
        page, readers = max(2, min(_READ_AT_ONCE, _HELD_AT_ONCE // max(len(panes), 1))), []
        for pane in panes:
            items = walk(self.space, pane + prefix, prefix_end(pane + prefix), page, page)
            if first := next(items, None):
                readers.append((key[8:], stored) for key, stored in chain([first], items))
            yield
        return merge(*readers, key=itemgetter(0))

    def _merge_into(self, group: _Group, stored: list[Any]) -> None:
        group.sources.append(stored[3] if len(stored) > 3 else None)
        group.sample.extend(stored[2][: SAMPLE - len(group.sample)])
        for slot, partial in enumerate(self._partials):
            group.partials[slot] = partial.merge(group.partials[slot], stored[1][slot])

    def _summary(self, group: _Group, panes: list[bytes]) -> Rows:
        row = list(group.keys)
        for slot, aggregate in enumerate(self._aggregates):
            result, tally = group.partials[slot], group.tallies.get(slot)
            if aggregate.function in ("sum", "avg"):
                result = total_result(result, aggregate)
            elif aggregate.function == "count_distinct":
                result = tally.distinct if tally else 0
            elif aggregate.function == "last":
                result = result and result[1]
            elif tally:
                values: Iterable[tuple[Value, int]] | None = tally.values
                if values is None:
                    items = yield from self._merged(panes, group.key + slot.to_bytes(2))
                    values = (stored for _, stored in items)
                rank = rank_of(aggregate, tally.count)
                for result, times in values:  # noqa: B007  the value at the rank is the result
                    if (rank := rank - times) <= 0:
                        break
                    yield None
            row.append(result)
        yield [*row, _shown(group.sources), group.sample]


def _note_sources(sources: Sources, event: Any) -> bool:
    """Add the event's sources, and return False if there are now too many to keep."""
    resource, previous = event.resource, event.previous
    is_known = resource is not None and resource.type in sources.get(resource.workspace_id, ())
    if (
        is_known
        and type(event) is not JoinedEvent
        and (
            previous is None
            or (previous.workspace_id == resource.workspace_id and previous.type == resource.type)
        )
    ):
        return True
    for workspace, name in made_from(event):
        names = sources.setdefault(workspace, {})
        names[name] = True
    return max(len(sources), len(names)) <= _MOST_SOURCES


def _shown(of_panes: list[Sources | None]) -> Shown | None:
    shown: dict[tuple[str | None, str | None], None] = {}
    for sources in of_panes:
        if sources is None or len(shown) > _MOST_SOURCES:
            return None
        shown.update(((workspace, name), None) for workspace, names in sources.items() for name in names)
    return list(shown)

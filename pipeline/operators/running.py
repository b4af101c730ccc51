"""Aggregates over a set whose members come and go.

Each has a small running state, kept with its group. Those that need the values themselves also keep a tally
of each value, in order, under a prefix of their own.
"""

from abc import ABC, abstractmethod
from typing import Any

from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.values import Value
from tailwatch.pipeline.language.programs.program import Aggregate
from tailwatch.pipeline.operators.totals import add_to_total, new_total, rank_of, total_result

_PAST_EVERY_VALUE = b"\xff"


class Running(ABC):
    """Maintains one aggregate. The caller stores each group's `state`, and gives its tallies a `prefix`."""

    def __init__(self, aggregate: Aggregate, space: Space) -> None:
        self.aggregate = aggregate
        self._space = space

    def start(self) -> list[Any]:
        return [0]

    @abstractmethod
    def change(self, state: list[Any], prefix: bytes, value: Value, by: int) -> None:
        """Add a value (`by` is 1) or take it away (-1)."""

    def result(self, state: list[Any], prefix: bytes) -> Value:
        return state[0]

    def _tally(self, key: bytes, value: Value, by: int) -> int:
        """Change a value's count, and return the change in the number of distinct values."""
        tally = self._space.get(key)
        if tally is None:
            self._space.add(key, [value, 1])
            return 1
        if tally[1] + by == 0:
            self._space.remove(key)
            return -1
        self._space.put(key, [tally[0], tally[1] + by])
        return 0


class _Count(Running):
    def change(self, state: list[Any], prefix: bytes, value: Value, by: int) -> None:
        state[0] += by


class _Total(Running):
    def start(self) -> list[Any]:
        return new_total()

    def change(self, state: list[Any], prefix: bytes, value: Value, by: int) -> None:
        add_to_total(state, value, by)

    def result(self, state: list[Any], prefix: bytes) -> Value:
        return total_result(state, self.aggregate)


class _Distinct(Running):
    def change(self, state: list[Any], prefix: bytes, value: Value, by: int) -> None:
        state[0] += self._tally(prefix + order_key(value), value, by)


class _Collected(_Distinct):
    """Keeps every distinct value, because any of them may be among the smallest once others have left."""

    def result(self, state: list[Any], prefix: bytes) -> Value:
        most = min(state[0], self.aggregate.most)
        return (
            [tally[0] for _, tally in self._space.scan(prefix, prefix + _PAST_EVERY_VALUE, most)]
            if most
            else []
        )


class _Ranked(Running):
    """Maintains min, max or a percentile, with a mark on the value that was the last result.

    One change moves the result by one value at most, so finding it again is cheap. The state is the number of
    values, the mark's key, and the number of values below the mark.
    """

    def start(self) -> list[Any]:
        return [0, b"", 0]

    def change(self, state: list[Any], prefix: bytes, value: Value, by: int) -> None:
        key = order_key(value)
        self._tally(prefix + key, value, by)
        state[0] += by
        if key < state[1]:
            state[2] += by

    def result(self, state: list[Any], prefix: bytes) -> Value:
        count, mark, below = state
        if count == 0:
            return None
        rank, key = rank_of(self.aggregate, count), prefix + mark
        value, times = self._space.get(key) or (None, 0)
        while rank <= below:
            ((key, (value, times)),) = self._space.scan(prefix, key, 1, reverse=True)
            below -= times
        while rank > below + times:
            below += times
            ((key, (value, times)),) = self._space.scan(key + b"\0", prefix + _PAST_EVERY_VALUE, 1)
        state[1:] = key[len(prefix) :], below
        return value


def running(aggregate: Aggregate, space: Space) -> Running:
    kinds: dict[str, type[Running]] = {
        "count": _Count,
        "sum": _Total,
        "avg": _Total,
        "count_distinct": _Distinct,
        "collect": _Collected,
    }
    return kinds.get(aggregate.function, _Ranked)(aggregate, space)

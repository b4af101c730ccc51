"""Sort the rows of one window, however many they are, a little at a time."""

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

from tailwatch.pipeline.basics.ordering import int_key, prefix_end
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.language.programs.program import Key

_SPILLED = b"\0r"
_IN_MEMORY = 1000

Rows = Iterator[list[Any] | None]
"""Rows, with None in between wherever some work gave no row, so that the caller can pause."""


def in_order(rows: Iterable[list[Any] | None], sort_key: Key, limit: int | None, space: Space) -> Rows:
    """Sort rows stably. If too many are needed to hold in memory, the store sorts them."""
    held: list[tuple[bytes, list[Any]]] = []
    count, has_spilled = 0, False
    for row in rows:
        if row is not None:
            held.append((sort_key(row) + int_key(count), row))
            count += 1
        if limit is not None and len(held) > limit + _IN_MEMORY:
            held = sorted(held, key=itemgetter(0))[:limit]
        elif limit is None and (has_spilled or len(held) > _IN_MEMORY):
            has_spilled = True
            while held:
                key, spilled = held.pop()
                space.put(_SPILLED + key, spilled)
        yield None
    if has_spilled:
        for key, row in walk(space, _SPILLED, prefix_end(_SPILLED)):
            space.delete(key)
            yield row
    else:
        yield from (row for _, row in sorted(held, key=itemgetter(0))[:limit])

"""A ranking is the first rows of an ordered set. It is delivered whole whenever it changes.

Top-N queries and ranked views share this. An operator inserts and moves rows, and then calls `publish`.

Each delivery also lists its edits since the one before, so that a shard can store only those. Once the edits
add up to more than the list itself, a delivery has none, and is stored whole.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.values import same_json, size_of
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.operators.base import Emit
from tailwatch.pipeline.output.deliveries import Shown, Source

_ROWS, _ROWS_END = b"r", b"s"
_SHOWN = b"s"
_SPARE_EDITS = 4
_DELIVERY_BYTES = 250
"""About what a stored delivery takes beside its rows."""
_LEAST_EDITED_BYTES = 16 * 1024

Placed = tuple[bytes, JsonObject]
"""A sort key and its row."""


class Edit(NamedTuple):
    """Inserts a row at an index or, if `row` is None, removes the row at that index."""

    at: int
    row: JsonObject | None = None
    source: Source | None = None


class RankedRows(list[JsonObject]):
    """The rows of one delivery."""

    __slots__ = ("bytes", "edits", "new_bytes")
    bytes: int
    """The size of all the rows, as JSON."""
    edits: list[Edit] | None
    """The edits that turn the previous delivery's rows into these, or None to store these whole."""
    new_bytes: int
    """The size of the rows that the edits insert, or of all the rows if there are no edits."""


class Ranking:
    """An ordered set of rows. The store holds them all, and memory holds only the first `limit`."""

    def __init__(
        self, space: Space, program: Program, emit: Emit, source_of: Callable[[bytes], Source] | None = None
    ) -> None:
        """`source_of` says, from a row's key, what the row was made from."""
        self._space = space
        assert program.limit is not None
        self._limit, self._limits = program.limit, program.limits
        self._emit = emit
        self._source_of = source_of
        self._forget_rows()
        for key, row in space.scan(_ROWS, _ROWS_END, self._limit):
            self._insert_at(len(self.keys), key[1:], row)
        self._shown = list(self.rows)
        """The list as it was last delivered."""
        self._changed_from: int | None = None
        """The first index that has been touched since the list was last published."""

    def _forget_rows(self) -> None:
        self.keys: list[bytes] = []
        self.rows: list[JsonObject] = []
        self.bytes = 0
        """The size of the present rows, as JSON."""
        self._sizes: list[int] = []
        self._sources: list[Source] = []
        self._edits: list[Edit] | None = None
        """The edits since the last delivery, or None if there was none or the list itself is shorter."""
        self._new_bytes = 0
        self._edited_bytes = 0
        """The stored size of the deliveries since the last one that was stored whole."""
        self._changed_from = 0

    def sources(self) -> Shown | None:
        """The source of each row, if they are known."""
        return list(self._sources) if self._source_of else None

    def admits(self, key: bytes) -> bool:
        return len(self.keys) < self._limit or (self._limit > 0 and key < self.keys[-1])

    def insert(self, key: bytes, row: JsonObject, keep_the_rest: bool = True) -> None:
        """Add a row. `keep_the_rest` keeps the rows past the limit, in case rows above them leave."""
        if self.admits(key):
            self._insert_at(bisect_left(self.keys, key), key, row)
            if len(self.keys) > self._limit:
                displaced, size = self.keys[-1], self._sizes[-1]
                self._remove_at(self._limit)
                if not keep_the_rest:
                    self._space.remove(_ROWS + displaced, size)
            self._limits.check_row(self.bytes, "ranking")
        self._space.add(_ROWS + key, row, size_of(row))

    def move(self, old: Placed | None, new: Placed | None) -> None:
        if old and new and old[0] == new[0] and same_json(old[1], new[1]):
            return
        if old:
            self._remove(*old)
        if new:
            self.insert(new[0], new[1])

    def _remove(self, key: bytes, row: JsonObject) -> None:
        self._space.remove(_ROWS + key, size_of(row))
        at = bisect_left(self.keys, key)
        if at == len(self.keys):
            return
        if len(self.keys) == self._limit:
            for next_key, next_row in self._space.scan(_ROWS + self.keys[-1] + b"\0", _ROWS_END, 1):
                self._insert_at(self._limit, next_key[1:], next_row)
        self._remove_at(at)
        self._limits.check_row(self.bytes, "ranking")

    def publish(self) -> None:
        """Deliver the list, if it differs from the last one that was delivered."""
        shown, start, self._changed_from = self._shown, self._changed_from, None
        if start is None:
            return
        # Compare the first touched row first, because it nearly always differs.
        if same_json(shown[start : start + 1], self.rows[start : start + 1]) and same_json(shown, self.rows):
            return
        rows = self._shown = RankedRows(self.rows)
        rows.bytes = self.bytes
        if self._edits is None or self._edited_bytes >= max(self.bytes, _LEAST_EDITED_BYTES):
            rows.edits, rows.new_bytes, self._edited_bytes = None, self.bytes, 0
        else:
            rows.edits, rows.new_bytes = self._edits, self._new_bytes
            self._edited_bytes += self._new_bytes + _DELIVERY_BYTES
        self._edits, self._new_bytes = [], 0
        self._emit("ranking", None, None, self.sources(), rows)

    def take_over(self, other: "Ranking") -> None:
        """Go on from the list that another ranking last delivered."""
        self._shown = other._shown

    def hold(self, start_again: bool = False) -> None:
        """Store the last delivered list until `release`, because a rebuild may span checkpoints."""
        if (shown := self._space.get(_SHOWN)) is None:
            shown = list(self._shown)
        if start_again:
            self._space.clear()
            self._forget_rows()
        self._space.put(_SHOWN, shown)

    def release(self) -> None:
        """End a rebuild, and deliver the list if the rebuild has changed it."""
        shown = self._space.get(_SHOWN)
        self._space.delete(_SHOWN)
        self._shown, self._changed_from = list(self.rows) if shown is None else shown, 0
        self.publish()

    def _insert_at(self, at: int, key: bytes, row: JsonObject) -> None:
        size, source = size_of(row), None
        self.keys.insert(at, key)
        self.rows.insert(at, row)
        self._sizes.insert(at, size)
        if self._source_of:
            self._sources.insert(at, source := self._source_of(key))
        self.bytes += size
        self._new_bytes += size
        self._note(Edit(at, row, source))

    def _remove_at(self, at: int) -> None:
        self.bytes -= self._sizes.pop(at)
        del self.keys[at], self.rows[at], self._sources[at : at + 1]
        self._note(Edit(at))

    def _note(self, edit: Edit) -> None:
        self._changed_from = edit.at if self._changed_from is None else min(edit.at, self._changed_from)
        if self._edits is not None:
            self._edits.append(edit)
            if len(self._edits) > len(self.rows) + _SPARE_EDITS:
                self._edits = None

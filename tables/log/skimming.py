"""Read the stored log for a few workspaces, without unpacking what belongs to others.

A summary lists the workspaces of a stretch of batches, so that a reader can pass over the whole stretch.
Where there is none, as for the stretch that was open at a restart, the outline of each batch serves.
"""

import struct
from collections.abc import Collection, Iterator

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.entries import Entry, Tick
from tailwatch.tables.log.packing import STEP_WORK, Packed, place_code
from tailwatch.tables.storage.database import Table, Writes

# _SUMMARIES, last global_seq -> the position before the stretch, its last stamp, the codes of its workspaces
_SUMMARIES = b"w"
_BOUNDS, _CODE = struct.Struct("<qq"), struct.Struct("<I")
_STRETCH_ENTRIES, _STRETCH_BATCHES = 1024, 32
_FEW_ENTRIES, _FEW_CODES = 8, 16


class Skimmer:
    def __init__(self, log: Table, meta: Table) -> None:
        self._log, self._meta = log, meta
        self._codes: set[int] = set()
        self._after = self._last = self._batches = 0
        """The bounds of the open stretch, and how many batches it has."""

    def summarize(self, packed: Packed) -> Writes:
        """Take in the next batch. Returns what to write to `meta` with it."""
        if packed.first_global_seq != self._last + 1 or not self._batches:
            self._codes, self._after, self._batches = set(), packed.first_global_seq - 1, 0
        self._codes.update(packed.codes())
        self._last, self._batches = packed.head.global_seq, self._batches + 1
        if self._last - self._after < _STRETCH_ENTRIES and self._batches < _STRETCH_BATCHES:
            return []
        self._batches, codes = 0, struct.pack(f"<{len(self._codes)}I", *self._codes)
        return [(_SUMMARIES + int_key(self._last), _BOUNDS.pack(self._after, packed.head.clock) + codes)]

    def removals(self, after: int, last: int) -> Writes:
        found = self._meta.scan(_SUMMARIES + int_key(after + 1), _SUMMARIES + int_key(last + 1))
        return [(key, None) for key, _ in found]

    def read(self, position: int, goal: int, workspaces: Collection[str]) -> list[Entry]:
        """As `Log.read_in`, but empty if the next batch has so many of their entries that all are decoded."""
        codes, entries, start = set(map(place_code, workspaces)), list[Entry](), position
        summaries = self._meta.scan(_SUMMARIES + int_key(position + 1), prefix_end(_SUMMARIES))
        batches: Iterator[tuple[bytes, bytes]] | None = None
        work = stamp = stretch_ends = 0
        while position < goal and (work < STEP_WORK or position == start):
            if position >= stretch_ends:
                key, summary = next(summaries, (b"", b""))
                stretch_ends = int_from_key(key[-8:]) if key else goal
                if key and stretch_ends <= goal:
                    after, last_stamp = _BOUNDS.unpack_from(summary)
                    work += 3 + len(summary) * min(len(codes), _FEW_CODES) // 2000
                    if after <= position and not _has_any(summary[_BOUNDS.size :], codes):
                        position, stamp, batches = stretch_ends, last_stamp, None
                        continue
            batches = batches or self._log.scan(int_key(position + 1))
            packed = Packed(next(batches)[1])
            numbers, first, end = (
                packed.numbers_in(codes),
                packed.first_global_seq,
                min(goal, packed.head.global_seq),
            )
            if len(numbers) > max(packed.length // 3, _FEW_ENTRIES):
                break
            for number in (each for each in numbers if position < first + each <= end):
                entries.append(packed.entry(number))
                if work + packed.work >= STEP_WORK:
                    return entries
            stamp = packed.head.clock if end == packed.head.global_seq else packed.entry(end - first).stamp
            position, work = end, work + packed.work
        if position > (entries[-1].global_seq if entries else start):
            entries.append(Tick(position, stamp))
        return entries


def _has_any(listed: bytes, codes: set[int]) -> bool:
    """A match that straddles two codes only makes the reader look at the outlines in vain."""
    if len(codes) <= _FEW_CODES:
        return any(_CODE.pack(code) in listed for code in codes)
    return not codes.isdisjoint(struct.unpack(f"<{len(listed) // _CODE.size}I", listed))

"""Read the stored log for a few workspaces, without decoding what belongs to others.

The log is cut into segments of consecutive batches. A segment's summary lists its workspaces, so that a
reader can skip all of it. Where there is no summary, as for a segment that was open at a restart, the reader
looks at each batch's outline.
"""

import struct
from collections.abc import Collection, Iterator

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.log.entries import Entry, Tick
from tailwatch.tables.log.packing import STEP_WORK, Packed, workspace_code
from tailwatch.tables.storage.database import Table, Writes

# _SUMMARIES, last global_seq -> the position before the segment, its last stamp, the codes of its workspaces
_SUMMARIES = b"w"
_BOUNDS, _CODE = struct.Struct("<qq"), struct.Struct("<I")
_SEGMENT_ENTRIES, _SEGMENT_BATCHES = 1024, 32
_FEW_ENTRIES, _FEW_CODES = 8, 16


class Skimmer:
    """Writes the summaries, and reads the log with their help."""

    def __init__(self, log: Table, meta: Table) -> None:
        self._log, self._meta = log, meta
        self._codes: set[int] = set()
        self._after = self._last = self._batches = 0
        """The bounds of the open segment, and how many batches it has."""

    def summarize(self, packed: Packed) -> Writes:
        """Add the next batch to the open segment. Return the summary to store, if that ends the segment."""
        if packed.first_global_seq != self._last + 1 or not self._batches:
            self._codes, self._after, self._batches = set(), packed.first_global_seq - 1, 0
        self._codes.update(packed.codes())
        self._last, self._batches = packed.head.global_seq, self._batches + 1
        if self._last - self._after < _SEGMENT_ENTRIES and self._batches < _SEGMENT_BATCHES:
            return []
        self._batches, codes = 0, struct.pack(f"<{len(self._codes)}I", *self._codes)
        return [(_SUMMARIES + int_key(self._last), _BOUNDS.pack(self._after, packed.head.clock) + codes)]

    def removals(self, after: int, last: int) -> Writes:
        found = self._meta.scan(_SUMMARIES + int_key(after + 1), _SUMMARIES + int_key(last + 1))
        return [(key, None) for key, _ in found]

    def read(self, position: int, goal: int, workspaces: Collection[str]) -> list[Entry]:
        """Like `Log.read_in`. It returns nothing if it is cheaper to decode the whole next batch."""
        codes, entries, start = set(map(workspace_code, workspaces)), list[Entry](), position
        summaries = self._meta.scan(_SUMMARIES + int_key(position + 1), prefix_end(_SUMMARIES))
        batches: Iterator[tuple[bytes, bytes]] | None = None
        work = stamp = segment_ends = 0
        while position < goal and (work < STEP_WORK or position == start):
            if position >= segment_ends:
                key, summary = next(summaries, (b"", b""))
                segment_ends = int_from_key(key[-8:]) if key else goal
                if key and segment_ends <= goal:
                    after, last_stamp = _BOUNDS.unpack_from(summary)
                    work += 3 + len(summary) * min(len(codes), _FEW_CODES) // 2000
                    if after <= position and not _has_any(summary[_BOUNDS.size :], codes):
                        position, stamp, batches = segment_ends, last_stamp, None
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
    """A false match across two codes is harmless: the reader only looks at the outlines needlessly."""
    if len(codes) <= _FEW_CODES:
        return any(_CODE.pack(code) in listed for code in codes)
    return not codes.isdisjoint(struct.unpack(f"<{len(listed) // _CODE.size}I", listed))

"""Decoded batches of the log, or parts of them, kept in memory for all their readers to share."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.log.entries import Entry, Event, Revised
from tailwatch.pipeline.log.reading import INSIGHTS
from tailwatch.tables.log.packing import Packed
from tailwatch.tables.storage.database import Table
from tailwatch.tables.storage.memory import budget

_BATCH_OVERHEAD = 1024


class DecodedBatch:
    """The entries of a batch or of a part of one, and their size as JSON."""

    def __init__(self, entries: list[Entry], size: int) -> None:
        self.entries = entries
        self.size = size

    def between(self, start: int, stop: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        """Return the entries of this slice that concern one of the workspaces, before or after."""
        if workspaces is None:
            return self.entries[start:stop]
        index = self._by_workspace
        fewer, more = (workspaces, index) if len(workspaces) < len(index) else (index, workspaces)
        found: set[int] = set()
        for workspace in fewer:
            if workspace in more:
                numbers = index[workspace]
                found.update(numbers[bisect_left(numbers, start) : bisect_left(numbers, stop)])
        return [self.entries[number] for number in sorted(found)]

    @cached_property
    def _by_workspace(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for number, entry in enumerate(self.entries):
            if type(entry) is Event:
                for side in (entry.resource, entry.previous):
                    if side and side.workspace_id is not None:
                        index.setdefault(side.workspace_id, []).append(number)
            elif type(entry) is Revised:
                index.setdefault(INSIGHTS, []).append(number)
        return index


class BatchCache:
    """A first-in, first-out cache of decoded batches. The latest stays, however large it is."""

    def __init__(self) -> None:
        self._by_first_global_seq: dict[int, DecodedBatch] = {}
        self._in_log_order: list[int] = []
        self._in_order_added: deque[int] = deque()
        self._bytes, self._room = 0, budget().batch_cache

    def find(self, global_seq: int) -> DecodedBatch | None:
        at = bisect_right(self._in_log_order, global_seq)
        batch = self._by_first_global_seq[self._in_log_order[at - 1]] if at else None
        return batch if batch and global_seq <= batch.entries[-1].global_seq else None

    def add(self, batch: DecodedBatch) -> None:
        self._bytes += batch.size + _BATCH_OVERHEAD
        while self._in_order_added and self._bytes > self._room:
            oldest = self._in_order_added.popleft()
            del self._in_log_order[bisect_left(self._in_log_order, oldest)]
            self._bytes -= self._by_first_global_seq.pop(oldest).size + _BATCH_OVERHEAD
        first = batch.entries[0].global_seq
        self._by_first_global_seq[first] = batch
        insort(self._in_log_order, first)
        self._in_order_added.append(first)


class EntryReader:
    """Reads single entries, without decoding the rest of their batch, which may be large and hidden."""

    def __init__(self, log: Table, cached: Callable[[int], DecodedBatch | None]) -> None:
        self._log, self._cached = log, cached
        self._packed: Packed | None = None
        self.work = self.last_size = 0
        """The work so far, and roughly the size of the last entry's JSON."""

    def entry(self, global_seq: int) -> Entry:
        if batch := self._cached(global_seq):
            self.last_size = batch.size // len(batch.entries)
            return batch.entries[global_seq - batch.entries[0].global_seq]
        packed = self.batch_with(global_seq)
        before, entry = packed.work, packed.entry(global_seq - packed.first_global_seq)
        self.work += packed.work - before
        self.last_size = packed.last_size
        return entry

    def batch_with(self, global_seq: int) -> Packed:
        if (
            self._packed is None
            or not self._packed.first_global_seq <= global_seq <= self._packed.head.global_seq
        ):
            self._packed = Packed(next(self._log.scan(int_key(global_seq)))[1])
            self.work += self._packed.work
        return self._packed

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
    def __init__(self, entries: list[Entry], size: int) -> None:
        self.entries = entries
        self.size = size

    def between(self, start: int, stop: int, workspaces: Collection[str] | None) -> Sequence[Entry]:
        """Of this slice of the entries, the events that were in one of the workspaces before or after."""
        if workspaces is None:
            return self.entries[start:stop]
        index = self._by_workspace
        fewer, more = (workspaces, index) if len(workspaces) < len(index) else (index, workspaces)
        found: set[int] = set()
        for workspace in fewer:
            if workspace in more:
                places = index[workspace]
                found.update(places[bisect_left(places, start) : bisect_left(places, stop)])
        return [self.entries[place] for place in sorted(found)]

    @cached_property
    def _by_workspace(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for place, entry in enumerate(self.entries):
            if type(entry) is Event:
                for side in (entry.resource, entry.previous):
                    if side and side.workspace_id is not None:
                        index.setdefault(side.workspace_id, []).append(place)
            elif type(entry) is Revised:
                index.setdefault(INSIGHTS, []).append(place)
        return index


class BatchCache:
    """It drops the batch that was added first. The latest stays, however large."""

    def __init__(self) -> None:
        self._by_first_seq: dict[int, DecodedBatch] = {}
        self._in_log_order: list[int] = []
        self._in_order_added: deque[int] = deque()
        self._bytes, self._room = 0, budget().batch_cache

    def find(self, global_seq: int) -> DecodedBatch | None:
        at = bisect_right(self._in_log_order, global_seq)
        batch = self._by_first_seq[self._in_log_order[at - 1]] if at else None
        return batch if batch and global_seq <= batch.entries[-1].global_seq else None

    def add(self, batch: DecodedBatch) -> None:
        self._bytes += batch.size + _BATCH_OVERHEAD
        while self._in_order_added and self._bytes > self._room:
            oldest = self._in_order_added.popleft()
            del self._in_log_order[bisect_left(self._in_log_order, oldest)]
            self._bytes -= self._by_first_seq.pop(oldest).size + _BATCH_OVERHEAD
        first = batch.entries[0].global_seq
        self._by_first_seq[first] = batch
        insort(self._in_log_order, first)
        self._in_order_added.append(first)


class EntryReader:
    """Finds single entries. It decodes none of a batch's other entries, which may be hidden and many."""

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

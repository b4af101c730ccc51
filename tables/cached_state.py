"""The core's state over a RocksDB table, with a write-back cache between them."""

from collections.abc import Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any

from sortedcontainers import SortedSet

from tables.database import Table, Writes
from tables.memory import DECODED_WEIGHT, budget
from tables.state_codec import decode_state, encode_state

CACHE_ENTRIES = 200_000
"""However large the budget: to write more at once would hold up everything else."""
_ENTRY_OVERHEAD = 300
"""A key's object, and its places in the cache and the sets."""
_SAMPLE_EVERY = 13
_UNKNOWN = object()


class CachedState:
    """Nothing reaches the table until its owner drains the changes and writes them with a position."""

    def __init__(self, table: Table, cache_entries: int = CACHE_ENTRIES) -> None:
        self._table = table
        self._cache_entries = cache_entries
        self.room = budget().shard_state
        """In bytes."""
        self._drained_bytes = self._new_bytes = self._weighed = 0
        self._cache: dict[bytes, Any] = {}
        """None for a key that is known to be absent."""
        self._dirty: set[bytes] = set()
        self._in_order = SortedSet()
        """The dirty keys that have a value. It is brought up to date only when a scan needs it."""
        self._unsorted: set[bytes] = set()

    @property
    def is_full(self) -> bool:
        if len(self._cache) > self._cache_entries:
            return True
        self._weigh_new_entries()
        return self._drained_bytes + self._new_bytes > self.room

    def get(self, key: bytes) -> Any:
        value = self._cache.get(key, _UNKNOWN)
        if value is _UNKNOWN:
            stored = self._table.get(key)
            value = self._cache[key] = None if stored is None else decode_state(stored)
        return value

    def put(self, key: bytes, value: Any) -> None:
        self._cache[key] = value
        self._dirty.add(key)
        self._unsorted.add(key)

    def delete(self, key: bytes) -> None:
        self.put(key, None)

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        self._sort()
        changed = (
            (key, self._cache[key]) for key in self._in_order.irange(start, stop, (True, False), reverse)
        )
        return list(
            islice(
                merge(changed, self._stored(start, stop, reverse), key=itemgetter(0), reverse=reverse), limit
            )
        )

    def drain(self) -> Writes:
        """The changes since the last drain. They must be written before the state is used again."""
        cache = self._cache
        writes = [
            (key, None if (value := cache[key]) is None else encode_state(value)) for key in self._dirty
        ]
        self._dirty, self._unsorted = set(), set()
        self._in_order.clear()
        self._weigh_new_entries()
        # A value may have grown since it was weighed, so it counts again. That only empties the cache sooner.
        written = DECODED_WEIGHT * sum([len(value) for _, value in writes if value])
        self._drained_bytes, self._new_bytes = self._drained_bytes + max(self._new_bytes, written), 0
        if self.is_full:
            cache.clear()
            self._drained_bytes = self._weighed = 0
        return writes

    def _weigh_new_entries(self) -> None:
        """By a sample, and only when asked, so that `get` and `put` pay nothing."""
        if new := len(self._cache) - self._weighed:
            sample = islice(reversed(self._cache.items()), 0, new, _SAMPLE_EVERY)
            sizes = [len(key) + DECODED_WEIGHT * len(encode_state(value)) for key, value in sample]
            self._new_bytes += new * (_ENTRY_OVERHEAD + sum(sizes) // len(sizes))
            self._weighed += new

    def _stored(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, Any]]:
        for key, stored in self._table.scan(start, stop, reverse):
            if key not in self._dirty:
                value = self._cache.get(key)
                yield key, decode_state(stored) if value is None else value

    def _sort(self) -> None:
        for key in self._unsorted:
            if self._cache[key] is None:
                self._in_order.discard(key)
            else:
                self._in_order.add(key)
        self._unsorted = set()

"""The core's state in a RocksDB table, behind a write-back cache.

Operators change only the cache. At a checkpoint, the owner calls `drain`, and writes the changed keys
together with its position in the log. If the cache is full, `drain` also evicts its largest parts.

Each subscription has its own part of the cache. Usually a part is *whole*: it holds all of the subscription's
keys. Then nothing is looked up on disk, and a key that comes and goes between checkpoints is never written.
Otherwise, reads fall through to the table, and scans merge the two.

Measuring every value would be too slow, so a part estimates its size from a sample.
"""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter
from typing import Any
from zlib import crc32

from sortedcontainers import SortedList

from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.state import PAGE, PAST_EVERY_KEY, Space
from tailwatch.tables.state.state_codec import decode_state, encode_state
from tailwatch.tables.storage.database import Table, Writes
from tailwatch.tables.storage.memory import DECODED_WEIGHT, budget

CACHE_ENTRIES = 200_000
"""The most entries in a cache, whatever the budget. To write more at once would block for too long."""
_ENTRY_OVERHEAD = 200
"""The bytes of a key's object and of its slots in the dictionaries."""
_WEIGH_EVERY, _JITTER = 32, 8
"""How often a new value is sampled. Without jitter, rows that alternate with timers would be missed."""
_MOST_GROWN = 4 * 1024 * 1024
_LOADED_WHOLE, _RELOADED_WHOLE = 256, 16
"""The most keys of a part that is loaded whole at first, and after it was evicted.

If many parts together outgrow the cache, loading all of one for each use would cost far more than it saves.
"""
_SORTED_ANEW = 16


class CachedState:
    """Implements the core's `State`. It never writes to the table itself."""

    def __init__(self, table: Table, cache_entries: int = CACHE_ENTRIES) -> None:
        self.table = table
        self.room = budget().shard_state
        self.size = 0
        """The estimated size of the cache, and `room` its limit, in bytes."""
        self.entries = 0
        self.unwritten = 0
        """How many keys have changed since the last drain."""
        self.grown = 0
        """The bytes that operators have added since the last drain. Unlike `size`, this is not sampled."""
        self.parts: dict[bytes, _Part] = {}
        """The parts that hold entries or changes, by prefix."""
        self.changed: list[_Part] = []
        self._cache_entries = cache_entries
        rest = _Part(self, b"", 0)
        self.get, self.put, self.delete, self.scan = rest.get, rest.put, rest.delete, rest.scan

    @property
    def is_full(self) -> bool:
        return self.entries > self._cache_entries or self.size > self.room or self.grown > _MOST_GROWN

    def space(self, prefix: bytes, limit: int) -> Space:
        """Return the space under a prefix. Its keys must not be read or written in any other way."""
        part = self.parts.get(prefix) or _Part(self, prefix, limit)
        part.limit, part.entries, part.weight = limit, 0, 0
        return part

    def drain(self) -> Writes:
        """Return the changes since the last drain. They must be written before the state is used again."""
        writes: list[tuple[bytes, bytes | None]] = []
        changed, self.changed, self.grown, self.unwritten = self.changed, [], 0, 0
        for part in changed:
            writes += part.drain()
        if self.is_full:
            for part in sorted(self.parts.values(), key=lambda part: -part.size):
                part.evict()
                if self.entries <= self._cache_entries // 2 and self.size <= self.room // 2:
                    break
        return writes


class _Part(Space):
    """One subscription's part of the cache."""

    def __init__(self, owner: CachedState, prefix: bytes, limit: int) -> None:
        super().__init__(owner, prefix, limit)
        self._owner = owner
        self._items: dict[bytes, Any] = {}
        self._dirty: dict[bytes, bool] = {}
        """The keys that have changed since the last drain, each with whether the table may have it."""
        self._is_whole = False
        self._may_be_small = bool(prefix)
        """Whether it has yet to try loading all its keys, which it does on first use."""
        self._mean_size = self._until_weighing = 0
        self._order: SortedList | None = None
        self._moved: list[bytes] = []
        """The keys that have been added or deleted since `_order` was last updated."""

    @property
    def size(self) -> int:
        return len(self._items) * self._mean_size

    def grow(self, size: int) -> None:
        self._owner.grown += size
        super().grow(size)

    def get(self, key: bytes) -> Any:
        value = self._items.get(key)
        return value if value is not None or self._is_whole else self._fetch(key)

    def put(self, key: bytes, value: Any) -> None:
        if key not in self._dirty:
            self._touch(key)
        if key in self._items:
            self._items[key] = value
        else:
            self._insert(key, value)

    def delete(self, key: bytes) -> None:
        if key not in self._dirty:
            self._touch(key)
        if self._items.pop(key, None) is not None:
            self._owner.entries -= 1
            self._owner.size -= self._mean_size
            if self._order is not None:
                self._note_move(key)
        # A key that never reached the table needs no write. The last dirty key stays all the same, or else
        # `_touch` would add this part to `changed` twice.
        if not self._dirty[key] and len(self._dirty) > 1:
            del self._dirty[key]
            self._owner.unwritten -= 1

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        if self._may_be_small:
            self._load_if_small()
        items, keys = self._items, self._keys_in(start, stop, reverse)
        if self._is_whole:
            return [(key, items[key]) for key in islice(keys, limit)]
        cached, stored = ((key, items[key]) for key in keys), self._stored(start, stop, reverse)
        return list(islice(merge(cached, stored, key=itemgetter(0), reverse=reverse), limit))

    def _keys_to_clear(self, start: bytes) -> list[bytes]:
        """Decode no value, because a value may be what stopped the subscription."""
        keys = set(islice(self._keys_in(start, PAST_EVERY_KEY, False), PAGE))
        if not self._is_whole:
            stored = self._owner.table.scan(self.prefix + start, self.prefix + PAST_EVERY_KEY)
            keys.update(key[len(self.prefix) :] for key, _ in islice(stored, PAGE))
        if keys:
            self._may_be_small = False  # or the first delete would load the values
        return sorted(keys)[:PAGE]

    def drain(self) -> Writes:
        items, prefix, writes = self._items, self.prefix, list[tuple[bytes, bytes | None]]()
        written = count = 0
        for key, may_be_stored in self._dirty.items():
            if key in items:
                writes.append((prefix + key, stored := encode_state(items[key])))
                written, count = written + len(key) + DECODED_WEIGHT * len(stored), count + 1
            elif may_be_stored:
                writes.append((prefix + key, None))
        self._dirty = {}
        if count:  # values may have grown since they were weighed
            self._weigh(written // count, count / len(items))
        if not items:
            self._owner.parts.pop(prefix, None)
        return writes

    def evict(self) -> None:
        self._owner.entries -= len(self._items)
        self._owner.size -= self.size
        del self._owner.parts[self.prefix]
        self._may_be_small = bool(self.prefix) and max(len(self._items), self.entries) <= _RELOADED_WHOLE
        self._items, self._is_whole, self._order, self._moved = {}, False, None, []

    def _touch(self, key: bytes) -> None:
        if self._may_be_small:
            self._load_if_small()
        if not self._dirty:
            self._owner.changed.append(self)
            self._owner.parts[self.prefix] = self
        self._owner.unwritten += 1
        self._dirty[key] = key in self._items or not self._is_whole

    def _insert(self, key: bytes, value: Any) -> None:
        owner = self._owner
        if not self._until_weighing:
            self._until_weighing = _WEIGH_EVERY - _JITTER + crc32(key) % (2 * _JITTER + 1)
            share = _WEIGH_EVERY / (len(self._items) + _WEIGH_EVERY)
            self._weigh(len(key) + DECODED_WEIGHT * len(encode_state(value)), share)
        self._until_weighing -= 1
        self._items[key] = value
        owner.entries += 1
        owner.size += self._mean_size
        if self._order is not None:
            self._note_move(key)

    def _weigh(self, size: int, share: float) -> None:
        """Move the mean size of an entry towards a sample, which stands for this share of the entries."""
        change = int((size + _ENTRY_OVERHEAD - self._mean_size) * share)
        self._mean_size += change
        self._owner.size += change * len(self._items)

    def _fetch(self, key: bytes) -> Any:
        if self._may_be_small:
            self._load_if_small()
            return self.get(key)
        stored = None if key in self._dirty else self._owner.table.get(self.prefix + key)
        if stored is None:
            return None
        self._owner.parts[self.prefix] = self
        self._insert(key, value := decode_state(stored))
        return value

    def _load_if_small(self) -> None:
        self._may_be_small, cut = False, len(self.prefix)
        stored = list(islice(self._owner.table.scan(self.prefix, prefix_end(self.prefix)), _LOADED_WHOLE + 1))
        if len(stored) <= _LOADED_WHOLE:
            self._is_whole = True
            for key, value in stored:
                self._owner.parts[self.prefix] = self
                self._insert(key[cut:], decode_state(value))

    def _stored(self, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, Any]]:
        cut = len(self.prefix)
        for whole_key, stored in self._owner.table.scan(self.prefix + start, self.prefix + stop, reverse):
            if (key := whole_key[cut:]) not in self._items and key not in self._dirty:
                yield key, decode_state(stored)

    def _note_move(self, key: bytes) -> None:
        self._moved.append(key)
        if len(self._moved) > len(self._items) // 2:  # sorting all anew is then the quicker
            self._order, self._moved = None, []

    def _keys_in(self, start: bytes, stop: bytes, reverse: bool) -> Iterable[bytes]:
        items = self._items
        if len(items) <= _SORTED_ANEW:
            return sorted([key for key in items if start <= key < stop], reverse=reverse)
        if self._order is None:
            self._order = SortedList(items)
        for key in set(self._moved):
            if key not in items:
                self._order.discard(key)
            elif key not in self._order:
                self._order.add(key)
        self._moved = []
        keys: Iterable[bytes] = self._order.irange(start, stop, (True, False), reverse)
        return keys

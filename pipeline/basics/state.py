"""The ordered key-value store in which the core keeps its state. The host supplies it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from tailwatch.pipeline.basics.errors import LimitError

PAGE = 512
PAST_EVERY_KEY = b"\xff"
_LONG_KEY = 512


class State(Protocol):
    """An ordered key-value store.

    Values are lists, JSON, bytes and the language's values. A caller that changes a value must put it again.
    """

    def get(self, key: bytes) -> Any: ...

    def put(self, key: bytes, value: Any) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        """Return the first `limit` items with start <= key < stop, or the last if `reverse` is set."""


def walk(
    state: State, start: bytes, stop: bytes, first_page: int = PAGE, largest_page: int = PAGE
) -> Iterator[tuple[bytes, Any]]:
    """Yield all items in a range, a page at a time. The caller may change or delete the current item."""
    size = first_page
    while True:
        page = state.scan(start, stop, size)
        yield from page
        if len(page) < size:
            return
        start, size = page[-1][0] + b"\0", min(8 * size, largest_page)


class Space:
    """One subscription's part of the state: the keys under one prefix.

    It also enforces the subscription's limits. Only keys that are stored with `add` count towards them.
    """

    def __init__(self, state: State, prefix: bytes, limit: int) -> None:
        self._state = state
        self.prefix = prefix
        self.limit = limit
        self.entries = 0
        self.weight, self.weight_limit = 0, sys.maxsize
        """The size of the counted keys and values, in bytes."""

    def get(self, key: bytes) -> Any:
        return self._state.get(self.prefix + key)

    def put(self, key: bytes, value: Any) -> None:
        self._state.put(self.prefix + key, value)

    def delete(self, key: bytes) -> None:
        self._state.delete(self.prefix + key)

    def add(self, key: bytes, value: Any, size: int = 0) -> None:
        """Put a new key, and count it towards the limits. `size` is the size of its value."""
        if self.entries >= self.limit:
            raise _past_limit(f"{self.limit:,} state entries", "state_entries")
        self.entries += 1
        self.grow(key_weight(key) + size)
        self.put(key, value)

    def remove(self, key: bytes, size: int = 0) -> None:
        """Delete a key that `add` counted. The weight stops at 0, because format 1 counted no sizes."""
        self.entries -= 1
        self.weight = max(0, self.weight - key_weight(key) - size)
        self.delete(key)

    def grow(self, size: int) -> None:
        """Record that a counted value has grown by `size` bytes, which may be negative."""
        self.weight += size
        if self.weight > self.weight_limit:
            raise _past_limit(f"{self.weight_limit:,} bytes of state", "state_bytes")

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        cut = len(self.prefix)
        items = self._state.scan(self.prefix + start, self.prefix + stop, limit, reverse)
        return [(key[cut:], value) for key, value in items]

    @property
    def is_small(self) -> bool:
        """Whether it can be cleared in one step."""
        return self.entries <= PAGE

    def clear(self) -> None:
        start: bytes | None = b""
        while start is not None:
            start = self.clear_some(start)
        self.entries = self.weight = 0

    def clear_some(self, start: bytes) -> bytes | None:
        """Delete one page of keys. Return the start of the next page, or None after the last."""
        keys = self._keys_to_clear(start)
        for key in keys:
            self.delete(key)
        return keys[-1] + b"\0" if len(keys) == PAGE else None

    def _keys_to_clear(self, start: bytes) -> list[bytes]:
        return [key for key, _ in self.scan(start, PAST_EVERY_KEY, PAGE)]


def key_weight(key: bytes) -> int:
    """A key counts twice, because its value usually repeats it.

    A long key counts once more for each 512 bytes, because RocksDB's indexes stay in memory, and grow with
    the length of keys.
    """
    return len(key) * (2 + len(key) // _LONG_KEY)


def _past_limit(amount: str, setting: str) -> LimitError:
    return LimitError(
        f"the subscription needs more than {amount} and has stopped; "
        f"narrow its where, shorten its durations, or make it again with a higher limits.{setting}"
    )


def space_in(state: State, prefix: bytes, limit: int) -> Space:
    """Return the space under a prefix. A state with a `space` method supplies its own, cached one."""
    own: Callable[[bytes, int], Space] | None = getattr(state, "space", None)
    return own(prefix, limit) if own else Space(state, prefix, limit)

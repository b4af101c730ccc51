"""The ordered key-value store that a host lends to the core, and one subscription's part of it."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from tailwatch.pipeline.basics.errors import LimitError

PAGE = 512
PAST_EVERY_KEY = b"\xff"
_LONG_KEY = 512


class State(Protocol):
    """Values are lists, JSON, bytes and the language's values. One that is changed must be put again."""

    def get(self, key: bytes) -> Any: ...

    def put(self, key: bytes, value: Any) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        """The first (or last) `limit` items with start <= key < stop."""


def walk(
    state: State, start: bytes, stop: bytes, first_page: int = PAGE, largest_page: int = PAGE
) -> Iterator[tuple[bytes, Any]]:
    """All items in a range, a page at a time. The item in hand may be changed or deleted."""
    size = first_page
    while True:
        page = state.scan(start, stop, size)
        yield from page
        if len(page) < size:
            return
        start, size = page[-1][0] + b"\0", min(8 * size, largest_page)


class Space:
    """The keys under one prefix, with the counts that the limits on state apply to.

    Those count only what is added with `add`, as its key and the size that the operator states.
    """

    def __init__(self, state: State, prefix: bytes, limit: int) -> None:
        self._state = state
        self.prefix = prefix
        self.limit = limit
        self.entries = 0
        self.weight, self.weight_limit = 0, sys.maxsize
        """In bytes."""

    def get(self, key: bytes) -> Any:
        return self._state.get(self.prefix + key)

    def put(self, key: bytes, value: Any) -> None:
        self._state.put(self.prefix + key, value)

    def delete(self, key: bytes) -> None:
        self._state.delete(self.prefix + key)

    def add(self, key: bytes, value: Any, size: int = 0) -> None:
        """Put a new key, and count it."""
        if self.entries >= self.limit:
            raise _past_limit(f"{self.limit:,} state entries", "state_entries")
        self.entries += 1
        self.grow(_key_weight(key) + size)
        self.put(key, value)

    def remove(self, key: bytes, size: int = 0) -> None:
        """Delete a key that was counted with this size. Stored format 1 counted no sizes."""
        self.entries -= 1
        self.weight = max(0, self.weight - _key_weight(key) - size)
        self.delete(key)

    def grow(self, size: int) -> None:
        """A counted value has grown by this much, or shrunk."""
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
        """Delete a page of keys, and return where to go on."""
        page = self.scan(start, PAST_EVERY_KEY, PAGE)
        for key, _ in page:
            self.delete(key)
        return page[-1][0] if len(page) == PAGE else None


def _key_weight(key: bytes) -> int:
    """A key counts twice, since a value usually repeats it.

    A long key counts once more for each 512 bytes of it: RocksDB's indexes, which stay in memory, grow with
    the length of keys and not only with their number.
    """
    return len(key) * (2 + len(key) // _LONG_KEY)


def _past_limit(amount: str, setting: str) -> LimitError:
    return LimitError(
        f"the subscription needs more than {amount} and has stopped; "
        f"narrow its where, shorten its durations, or make it again with a higher limits.{setting}"
    )


def space_in(state: State, prefix: bytes, limit: int) -> Space:
    """A store that caches each space by itself has a method to hand them out."""
    own: Callable[[bytes, int], Space] | None = getattr(state, "space", None)
    return own(prefix, limit) if own else Space(state, prefix, limit)

"""The ordered key-value store that a host lends to the core, and one subscription's part of it."""

from collections.abc import Iterator
from typing import Any, Protocol

from pipeline.errors import TailwatchError
from pipeline.ordering import prefix_end

_PAGE = 512


class State(Protocol):
    """Values are lists, JSON, bytes and the language's values. One that is changed must be put again."""

    def get(self, key: bytes) -> Any: ...

    def put(self, key: bytes, value: Any) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        """The first (or last) `limit` items with start <= key < stop."""


def walk(state: State, start: bytes, stop: bytes) -> Iterator[tuple[bytes, Any]]:
    """All items in a range, a page at a time. The item in hand may be changed or deleted."""
    while True:
        page = state.scan(start, stop, _PAGE)
        yield from page
        if len(page) < _PAGE:
            return
        start = page[-1][0] + b"\0"


class StateLimitError(TailwatchError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            "resource_limit",
            f"the subscription needs more than {limit:,} state entries and has stopped; "
            "narrow its where, shorten its durations, or make it again with a higher limits.state_entries",
        )


class Space:
    """The keys under one prefix, with a count of the entries that the state limit applies to."""

    def __init__(self, state: State, prefix: bytes, limit: int) -> None:
        self._state = state
        self._prefix = prefix
        self._limit = limit
        self.entries = 0

    def get(self, key: bytes) -> Any:
        return self._state.get(self._prefix + key)

    def put(self, key: bytes, value: Any) -> None:
        self._state.put(self._prefix + key, value)

    def delete(self, key: bytes) -> None:
        self._state.delete(self._prefix + key)

    def add(self, key: bytes, value: Any) -> None:
        """Put a new key, and count it."""
        if self.entries >= self._limit:
            raise StateLimitError(self._limit)
        self.entries += 1
        self._state.put(self._prefix + key, value)

    def remove(self, key: bytes) -> None:
        """Delete a key that was counted."""
        self.entries -= 1
        self._state.delete(self._prefix + key)

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        cut = len(self._prefix)
        items = self._state.scan(self._prefix + start, self._prefix + stop, limit, reverse)
        return [(key[cut:], value) for key, value in items]

    def clear(self) -> None:
        for key, _ in walk(self._state, self._prefix, prefix_end(self._prefix)):
            self._state.delete(key)
        self.entries = 0

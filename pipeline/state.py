"""The ordered key-value store that a host lends to the core, and one subscription's part of it."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pipeline.errors import TailwatchError

_PAGE = 512
_PAST_EVERY_KEY = b"\xff"


class State(Protocol):
    """Values are lists, JSON, bytes and the language's values. One that is changed must be put again."""

    def get(self, key: bytes) -> Any: ...

    def put(self, key: bytes, value: Any) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        """The first (or last) `limit` items with start <= key < stop."""


def walk(state: State, start: bytes, stop: bytes, first_page: int = _PAGE) -> Iterator[tuple[bytes, Any]]:
    """All items in a range, a page at a time. The item in hand may be changed or deleted."""
    size = first_page
    while True:
        page = state.scan(start, stop, size)
        yield from page
        if len(page) < size:
            return
        start, size = page[-1][0] + b"\0", min(8 * size, _PAGE)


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
        self.prefix = prefix
        self.limit = limit
        self.entries = 0

    def get(self, key: bytes) -> Any:
        return self._state.get(self.prefix + key)

    def put(self, key: bytes, value: Any) -> None:
        self._state.put(self.prefix + key, value)

    def delete(self, key: bytes) -> None:
        self._state.delete(self.prefix + key)

    def add(self, key: bytes, value: Any) -> None:
        """Put a new key, and count it."""
        if self.entries >= self.limit:
            raise StateLimitError(self.limit)
        self.entries += 1
        self.put(key, value)

    def remove(self, key: bytes) -> None:
        """Delete a key that was counted."""
        self.entries -= 1
        self.delete(key)

    def scan(self, start: bytes, stop: bytes, limit: int, reverse: bool = False) -> list[tuple[bytes, Any]]:
        cut = len(self.prefix)
        items = self._state.scan(self.prefix + start, self.prefix + stop, limit, reverse)
        return [(key[cut:], value) for key, value in items]

    def clear(self) -> None:
        for key, _ in walk(self, b"", _PAST_EVERY_KEY):
            self.delete(key)
        self.entries = 0


def space_in(state: State, prefix: bytes, limit: int) -> Space:
    """A store that caches each space by itself has a method to hand them out."""
    own: Callable[[bytes, int], Space] | None = getattr(state, "space", None)
    return own(prefix, limit) if own else Space(state, prefix, limit)

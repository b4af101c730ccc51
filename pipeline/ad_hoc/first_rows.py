"""The rows with the lowest keys that a one-off query has found so far: no more than its page can use."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from msgspec import Struct

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.log.entries import JsonObject

PAGE_BYTES = 4 * 1024 * 1024
"""A page ends with the row that brings it to this size."""


class Found(Struct):
    key: bytes
    row: Any
    """As it was found. Once it has a size: the projected row, or the LimitError that projecting raised."""
    size: int | None = None


class FirstRows:
    """The first `skipped` were on earlier pages. One is kept past the page, to show that another follows."""

    def __init__(self, skipped: int, wanted: int, project: Callable[[Any], JsonObject]) -> None:
        self.found: list[Found] = []
        self.bytes = 0
        """Of their keys, and their rows as JSON."""
        self._skipped, self._wanted, self._project = skipped, wanted, project
        self._is_trimmed = True
        self._last_key: bytes | None = None
        """Once it has enough, no row after this one is needed."""

    @property
    def has_enough(self) -> bool:
        return self._last_key is not None or len(self.found) >= self._wanted

    def add(self, rows: Iterable[tuple[bytes, Any]]) -> None:
        last = self._last_key
        if new := [Found(key, row) for key, row in rows if last is None or key < last]:
            self.found += new
            self._is_trimmed = False

    def trim(self) -> Iterator[None]:
        """Sort them, keep only those that may be needed, and project those. It yields after each projection.

        A row is often far smaller than the event that it is made from.
        """
        if self._is_trimmed:
            return
        found = self.found = sorted(self.found, key=attrgetter("key"))[: self._wanted]
        held = on_page = 0
        for at, each in enumerate(found):
            if each.size is None:
                self._make_row(each)
                yield
            assert each.size is not None
            held += len(each.key) + each.size
            if on_page >= PAGE_BYTES or at == self._wanted - 1:
                self._last_key = each.key
                del found[at + 1 :]
            elif at >= self._skipped:
                on_page += each.size
        self.bytes, self._is_trimmed = held, True

    def _make_row(self, found: Found) -> None:
        """An error counts only if its row turns out to be on the page."""
        try:
            found.row = self._project(found.row)
            found.size = size_of(found.row)
        except LimitError as error:
            found.row, found.size = error, 0

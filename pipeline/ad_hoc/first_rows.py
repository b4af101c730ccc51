"""Keep only the rows that the next page of a one-off query can use."""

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
    """A row, with the key that gives its order."""

    key: bytes
    row: Any
    """The event or resource until `size` is set. Then it is the projected row, or a LimitError."""
    size: int | None = None


class FirstRows:
    """The `wanted` rows with the lowest keys so far.

    The first `skipped` were on earlier pages. One row past the page is kept, to show that another page
    follows.
    """

    def __init__(self, skipped: int, wanted: int, project: Callable[[Any], JsonObject]) -> None:
        self.found: list[Found] = []
        self.bytes = 0
        """The size of their keys, and of their rows as JSON."""
        self._skipped, self._wanted, self._project = skipped, wanted, project
        self._is_trimmed = True
        self._last_key: bytes | None = None
        """The key of the last row that is needed, once there are enough."""

    @property
    def has_enough(self) -> bool:
        return self._last_key is not None or len(self.found) >= self._wanted

    def add(self, rows: Iterable[tuple[bytes, Any]]) -> None:
        last = self._last_key
        if new := [Found(key, row) for key, row in rows if last is None or key < last]:
            self.found += new
            self._is_trimmed = False

    def trim(self) -> Iterator[None]:
        """Sort the rows, drop those that are not needed, and project the rest, yielding after each.

        Projecting saves memory: a row is often far smaller than the event that it is made from.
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
        """Project a row. An error is kept, and is raised only if the row ends up on the page."""
        try:
            found.row = self._project(found.row)
            found.size = size_of(found.row)
        except LimitError as error:
            found.row, found.size = error, 0

"""Count the rows of each outcome, and keep the first few."""

from typing import Any, NamedTuple

from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.output.deliveries import Kind

_SAMPLE_BYTES = 256 * 1024


class Found(NamedTuple):
    """A view's row or a delivery. It is stored as a list."""

    kind: Kind
    key: Any
    row: JsonObject | None
    rows: list[JsonObject] | None = None
    time: str | None = None


class Tally:
    """A count, with a sample in which each row is paired with what it was before, if it was anything."""

    def __init__(self, most: int) -> None:
        self.count = 0
        self.sample: list[tuple[Found, Found | None]] = []
        self._most, self._room = most, _SAMPLE_BYTES

    def add(self, found: Found, was: Found | None = None) -> None:
        self.count += 1
        if len(self.sample) < self._most and self._room > 0:
            self._room -= size_of([list(found), list(was or ())])
            if self._room > 0:
                self.sample.append((found, was))

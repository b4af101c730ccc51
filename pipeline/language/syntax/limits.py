"""The limits on one query. Each is a setting under `[limits]`, and docs/language.md describes them."""

from msgspec import Struct

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.times import DAY


class Limits(Struct, frozen=True):
    """How large a query may be, and how much it may store and compute."""

    query_bytes: int = 64 * 1024
    nesting: int = 64
    rows: int = 1000
    """The largest `limit`."""
    duration: int = 31 * DAY
    overlap: int = 1440
    """The most windows that one event may fall in."""
    steps: int = 16
    state_entries: int = 1_000_000
    state_bytes: int = 1024**3
    row_values: int = 1000
    row_bytes: int = 20 * 1024**2
    """The largest row or whole ranking. The default has room for both states of the largest event."""
    work: int = 50_000_000
    """The most units of work for one event. `programs/costs.py` says how they are counted."""

    def check_row(self, size: int, what: str = "row") -> int:
        """Return the size of a row or ranking, or raise LimitError if it is too large."""
        if size > self.row_bytes:
            raise LimitError(
                f"a {what} has more than {self.row_bytes:,} bytes, so the query has stopped; "
                "project fewer or smaller fields, or raise limits.row_bytes"
            )
        return size


DEFAULT_LIMITS = Limits()

"""What one query may ask for."""

from msgspec import Struct

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.times import DAY


class Limits(Struct, frozen=True):
    query_bytes: int = 64 * 1024
    nesting: int = 64
    rows: int = 1000
    """The largest `limit`."""
    duration: int = 31 * DAY
    """The longest window, `within`, `grace` or `for`."""
    overlap: int = 1440
    """How many windows one event may fall in."""
    steps: int = 16
    state_entries: int = 1_000_000
    state_bytes: int = 1024**3
    row_values: int = 1000
    """How many values a query may write into one row."""
    row_bytes: int = 20 * 1024**2
    """Of one row, or one whole ranking. An event's two states fit, at the largest size of a record."""
    work: int = 50_000_000
    """For one event. `tailwatch.pipeline.language.programs.costs` says how it is counted."""

    def check_row(self, size: int, what: str = "row") -> int:
        """Returns the size, if a row or a whole ranking may have it."""
        if size > self.row_bytes:
            raise LimitError(
                f"a {what} has more than {self.row_bytes:,} bytes, so the query has stopped; "
                "project fewer or smaller fields, or raise limits.row_bytes"
            )
        return size


DEFAULT_LIMITS = Limits()

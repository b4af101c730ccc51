"""What one query may ask for."""

from msgspec import Struct

from pipeline.times import DAY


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


DEFAULT_LIMITS = Limits()

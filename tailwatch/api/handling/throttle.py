"""Limit how often each caller may ask, and how much it may have open."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from tailwatch.api.handling.errors import Refusal

_BURST_SECONDS = 10
_MAX_CALLERS = 50_000


class Rates:
    """A token bucket for each caller, kept as the time at which it will be full again."""

    def __init__(self) -> None:
        self._full_at: dict[str, float] = {}

    def admit(self, caller: str, per_second: int) -> bool:
        now = time.monotonic()
        full_at = max(self._full_at.pop(caller, now), now)
        admitted = full_at - now < _BURST_SECONDS
        self._full_at[caller] = full_at + admitted / per_second
        if len(self._full_at) > _MAX_CALLERS:
            del self._full_at[next(iter(self._full_at))]
        return admitted


class Slots:
    """Counts and limits what each principal has open at once, such as streams."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._held: Counter[str] = Counter()

    @property
    def in_use(self) -> int:
        return self._held.total()

    @contextmanager
    def hold(self, principal: str, limit: int) -> Iterator[None]:
        if self._held[principal] >= limit:
            raise Refusal(429, "resource_limit", f"a principal may have {limit:,} {self._what} at once")
        self._held[principal] += 1
        try:
            yield
        finally:
            self._held[principal] -= 1
            if not self._held[principal]:
                del self._held[principal]

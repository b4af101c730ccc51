"""Limits on how fast and how much each caller may ask."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agents.http.errors import Refusal

_BURST_SECONDS = 10
_LIVE_SECONDS = 0.5
_LONGEST_REST_SECONDS = 0.03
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
    """What each principal has open at once."""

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


class Turns:
    """All replays and one-off queries together get one step for each round of everything else.

    A live event needs many rounds to get through, so while events arrive each step is followed by a rest.
    """

    def __init__(self, count_events: Callable[[], int]) -> None:
        self._count_events = count_events
        self._one_at_a_time = asyncio.Lock()
        self._events, self._events_at, self._stepped_at = 0, 0.0, 0.0

    async def take(self) -> None:
        async with self._one_at_a_time:
            now, events = time.monotonic(), self._count_events()
            last_step = now - self._stepped_at
            if events != self._events and last_step < _LIVE_SECONDS:
                self._events_at = now
            self._events = events
            live = now - self._events_at < _LIVE_SECONDS
            await asyncio.sleep(min(2 * last_step, _LONGEST_REST_SECONDS) if live else 0)
            self._stepped_at = time.monotonic()

"""Decide when a sink may be retried. All shards of a process share this, so that they back off together.

There are two kinds of failure. If the receiver cannot be reached, or asks for a pause, the sink is *down*,
and every lane waits. Any other failure may be caused by the delivery itself, so only its lane backs off. The
receiver may be failing all deliveries, though. So until it accepts one again, the retries of one principal's
lanes are spaced out too.
"""

import math
import time
from typing import NamedTuple

from tailwatch.runtime.backoff import doubled, jittered
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.scheduler import Principal
from tailwatch.tables.shards.sink_ledger import Failing

_FIRST_SECONDS = 0.5
_LONGEST_RETRY_AFTER = 3600
_MOST_SHARED_DOUBLINGS = 4
"""A lane that has failed once waits at most 8 s because of its principal's other lanes."""
_BETWEEN_RETRIES = 0.1
"""The seconds between the retries of different principals, while the receiver accepts nothing."""


class Backoff(NamedTuple):
    """How often a lane has failed in a row, and when it may be retried."""

    attempts: int
    not_before: float
    """A time of `time.monotonic`."""


class _Streak(NamedTuple):
    """One principal's failures since the receiver last took anything."""

    last_at: float
    retries: int
    jitter: float


class Retries:
    """The recent failures of one sink, and the pauses that follow from them."""

    def __init__(self, max_backoff: int) -> None:
        self.failing: Failing | None = None
        """The failures of either kind since the last success."""
        self.down: Failing | None = None
        self.not_before = self.retries_not_before = 0.0
        """The `time.monotonic` before which no request may start, and before which no lane may retry."""
        self._longest = max_backoff / 1000
        self._went_down_at = -math.inf
        self._streaks: dict[Principal, _Streak] = {}

    def succeeded(self, began: float) -> None:
        self._note_answer(began)
        self._streaks.clear()
        self.failing, self.retries_not_before = self.down, 0

    def failed(self, cause: str, retry_after: float, began: float = math.inf) -> Failing:
        """Note that the sink is down. Requests that were in flight together count as one attempt."""
        is_new = self.down is None or began >= self._went_down_at
        attempts = (self.down.attempts if self.down else 0) + is_new
        pause = jittered(self._pause(attempts - 1)) + min(retry_after, _LONGEST_RETRY_AFTER)
        now = self._went_down_at = time.monotonic()
        self.not_before = max(now + pause, 0 if is_new else self.not_before)
        self.down = self._note_failure(cause, attempts, self.not_before - now)
        return self.down

    def lane_failed(self, principal: Principal, attempts: int, cause: str, began: float) -> Backoff:
        """Note that one lane has failed. `attempts` counts its failures in a row, including this one."""
        self._note_answer(began)
        now, before = time.monotonic(), self._streaks.get(principal)
        streak = _Streak(now, (before.retries if before else 0) + (attempts > 1), jittered(1))
        self._streaks[principal] = streak
        if attempts > 1:
            self.retries_not_before = now + min(_BETWEEN_RETRIES, self._longest)
        pause = streak.jitter * self._pause(attempts - 1)
        self._note_failure(cause, attempts, pause)
        return Backoff(attempts, now + pause)

    def due_at(self, principal: Principal, backoff: Backoff) -> float:
        """When a lane may be tried again."""
        if (streak := self._streaks.get(principal)) is None:
            return backoff.not_before
        doublings = max(backoff.attempts - 1, min(streak.retries, _MOST_SHARED_DOUBLINGS))
        return max(backoff.not_before, streak.last_at + streak.jitter * self._pause(doublings))

    def recall(self, stored: Failing) -> None:
        """Continue the backoff that a shard's last owner stored when the sink was down."""
        if self.down is None or self.down.not_before < stored.not_before:
            pause = min((stored.not_before - wall_clock()) / 1000, _LONGEST_RETRY_AFTER + self._longest)
            self.failing = self.down = stored
            self.not_before = time.monotonic() + pause

    def recall_lane(self, stored: Failing) -> Backoff:
        self.failing = self.failing or stored
        pause = min((stored.not_before - wall_clock()) / 1000, self._longest)
        return Backoff(stored.attempts, time.monotonic() + pause)

    def _pause(self, doublings: int) -> float:
        return doubled(_FIRST_SECONDS, self._longest, doublings)

    def _note_answer(self, began: float) -> None:
        """An answer shows that the sink is up, unless its request began before the sink went down."""
        if began >= self._went_down_at:
            self.down = None

    def _note_failure(self, cause: str, attempts: int, pause: float) -> Failing:
        now = wall_clock()
        self.failing = Failing(
            self.failing.since if self.failing else now, attempts, now + int(pause * 1000), cause
        )
        return self.failing

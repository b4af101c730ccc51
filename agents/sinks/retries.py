"""When a sink may be tried again. All shards of a process share this, so that they do not storm it in turn.

A failure is of one of two kinds. If the receiver cannot be reached, or asks for a pause, the sink is *down*,
and everything waits. Any other failure may be the delivery's own, so only its lane waits. But the receiver
may be failing them all. So until it takes something again, the retries of one principal keep their distance
from each other too.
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
"""So a lane that has failed once waits at most 8 s for the sake of its principal's other lanes."""
_BETWEEN_RETRIES = 0.1
"""Of different principals, while the receiver takes nothing."""


class Backoff(NamedTuple):
    """How a lane has been failing."""

    attempts: int
    not_before: float
    """By `time.monotonic`."""


class _Streak(NamedTuple):
    """One principal's failures since the receiver last took anything."""

    last_at: float
    retries: int
    jitter: float


class Retries:
    def __init__(self, max_backoff: int) -> None:
        self.failing: Failing | None = None
        """The failures of either kind since the last success."""
        self.down: Failing | None = None
        self.not_before = self.retries_not_before = 0.0
        """By `time.monotonic`: for any request, and for a lane's retry."""
        self._longest = max_backoff / 1000
        self._went_down_at = -math.inf
        self._streaks: dict[Principal, _Streak] = {}

    def succeeded(self, began: float) -> None:
        self._note_answer(began)
        self._streaks.clear()
        self.failing, self.retries_not_before = self.down, 0

    def failed(self, cause: str, retry_after: float, began: float = math.inf) -> Failing:
        """The sink is down. Requests that were under way together count as one attempt."""
        is_new = self.down is None or began >= self._went_down_at
        attempts = (self.down.attempts if self.down else 0) + is_new
        pause = jittered(self._pause(attempts - 1)) + min(retry_after, _LONGEST_RETRY_AFTER)
        now = self._went_down_at = time.monotonic()
        self.not_before = max(now + pause, 0 if is_new else self.not_before)
        self.down = self._note_failure(cause, attempts, self.not_before - now)
        return self.down

    def lane_failed(self, principal: Principal, attempts: int, cause: str, began: float) -> Backoff:
        """`attempts` counts the lane's failures in a row, with this one."""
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
        """A shard's last owner knew the sink to be down."""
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
        """The answer to a request from before the sink went down says nothing of the present."""
        if began >= self._went_down_at:
            self.down = None

    def _note_failure(self, cause: str, attempts: int, pause: float) -> Failing:
        now = wall_clock()
        self.failing = Failing(
            self.failing.since if self.failing else now, attempts, now + int(pause * 1000), cause
        )
        return self.failing

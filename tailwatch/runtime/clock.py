"""The wall clock, guarded against jumps. The pure core never reads it.

The log's clock never goes back, and retention follows it, so one reading from the future would do lasting
harm. The machine's clock is therefore followed only while it keeps step with the time that has elapsed.
"""

import time
from collections.abc import Callable

TOLERANCE = 5000
"""Two clocks agree if they differ by no more than this many milliseconds."""

_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # BOOTTIME also counts a suspend.


def _machine() -> int:
    return time.time_ns() // 1_000_000


def _elapsed() -> int:
    return time.clock_gettime_ns(_ELAPSED) // 1_000_000


class Clock:
    """The time in milliseconds since 1970: an origin, plus the time that has elapsed since boot."""

    def __init__(self, machine: Callable[[], int] = _machine, elapsed: Callable[[], int] = _elapsed) -> None:
        self.elapsed, self._machine = elapsed, machine
        self._origin = self._machine_origin()
        """The wall time at which the elapsed time was 0."""
        self._has_witness = False

    def now(self) -> int:
        machine, elapsed = self._machine(), self.elapsed()
        if abs(machine - elapsed - self._origin) <= TOLERANCE:
            self._origin = machine - elapsed
        return self._origin + elapsed

    def skew(self) -> int:
        """How far the machine's clock is ahead of this one. It is 0 while the two agree."""
        skew = self._machine() - self.now()
        return skew if abs(skew) > TOLERANCE else 0

    def witness(self, stamp: int, asked_at: int) -> bool:
        """Another machine read `stamp` at some moment since `elapsed` was `asked_at`.

        The first witness is believed outright, since this machine's clock may have been wrong from the start.
        A later one must agree with it or with the time elapsed. Returns whether the witness was believed.
        """
        elapsed = self.elapsed()
        if elapsed - asked_at > TOLERANCE:
            return False
        origin = stamp - elapsed  # At worst this is a little behind, which does no lasting harm.
        if abs(origin - self._machine_origin()) <= TOLERANCE:
            self._origin = self._machine_origin()
        elif not self._has_witness or abs(origin - self._origin) <= TOLERANCE:
            self._origin = origin
        else:
            return False
        self._has_witness = True
        return True

    def _machine_origin(self) -> int:
        return self._machine() - self.elapsed()


CLOCK = Clock()
wall_clock = CLOCK.now

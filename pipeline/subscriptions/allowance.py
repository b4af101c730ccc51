"""How much processor time a principal may take without waiting for its turn.

Time decides only when work is done, never what comes of it. So the core may measure it, with a stopwatch that
the host lends, and still gives the same deliveries on every run.
"""

from collections.abc import Callable

Stopwatch = Callable[[], float]
"""Seconds since some fixed moment."""

STEP_SECONDS = 0.004
"""How long one step of long work should take."""
_BURST_SECONDS = 0.025
_SHARE = 0.1


class Allowance:
    """A token bucket of seconds. Whoever does the work takes its time from `credit`."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.credit = _BURST_SECONDS
        self._stopwatch = stopwatch
        self._filled_at = stopwatch()

    def refill(self) -> bool:
        """Add what has accrued, and return whether there is credit now. Debt is limited, like credit."""
        now = self._stopwatch()
        accrued, self._filled_at = (now - self._filled_at) * _SHARE, now
        self.credit = min(_BURST_SECONDS, max(self.credit, -_BURST_SECONDS) + accrued)
        return self.credit > 0

    def empty(self) -> None:
        """Go into the deepest debt, so that there is no credit for a quarter of a second."""
        self.credit, self._filled_at = -_BURST_SECONDS, self._stopwatch()

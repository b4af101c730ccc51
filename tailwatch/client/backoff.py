"""How long to wait before trying again."""

import random
import time

_FIRST_SECONDS = 0.1
_LONGEST_SECONDS = 10.0


class Backoff:
    def __init__(self, patience: float | None) -> None:
        """`patience` counts from the first failure. None never runs out."""
        self._patience = patience
        self._ceiling = _FIRST_SECONDS
        self._failing_since: float | None = None

    def next_pause(self) -> float | None:
        """None when it is time to give up. The jitter keeps readers that were cut off together apart."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        pause = random.uniform(self._ceiling / 2, self._ceiling)
        self._ceiling = min(2 * self._ceiling, _LONGEST_SECONDS)
        if self._patience is None:
            return pause
        left = self._failing_since + self._patience - now
        return min(pause, left) if left > 0 else None

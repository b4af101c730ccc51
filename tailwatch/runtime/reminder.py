"""Log what is being waited for, without flooding the log."""

import logging
import time

_PERIOD_SECONDS = 30


class Reminder:
    """Logs a warning at once, and then at most once in each period."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._said_at = float("-inf")

    def warn(self, message: str) -> None:
        if time.monotonic() - self._said_at >= _PERIOD_SECONDS:
            self._said_at = time.monotonic()
            self._log.warning("%s", message)

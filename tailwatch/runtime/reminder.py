"""Say what is being waited for, at once and then now and again."""

import logging
import time

_PERIOD_SECONDS = 30


class Reminder:
    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._said_at = float("-inf")

    def warn(self, message: str) -> None:
        if time.monotonic() - self._said_at >= _PERIOD_SECONDS:
            self._said_at = time.monotonic()
            self._log.warning("%s", message)

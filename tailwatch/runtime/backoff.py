"""Exponential backoff with jitter, for everything that retries: the client, the workers and the sinks."""

import random
import time
from collections.abc import Iterator
from itertools import count

_MOST_DOUBLINGS = 32  # More would pass any limit, and in the end overflow a float.


class StartAgainError(Exception):
    """A temporary fault has broken a part that starts only once per process, so the process must restart."""


def doubled(first: float, longest: float, times: int) -> float:
    """The pause `first` after it has doubled this many times, but at most `longest`."""
    return min(first * (1 << min(times, _MOST_DOUBLINGS)), longest)


def jittered(pause: float) -> float:
    """Between half of the pause and all of it, so that callers who failed together do not retry together."""
    return pause * random.uniform(0.5, 1)


def backoff(first: float, longest: float, patience: float | None = None) -> Iterator[float]:
    """The pause in seconds after each failure in a row.

    With `patience`, the pauses end that many seconds after the first was taken. Otherwise they never end.
    """
    deadline = float("inf") if patience is None else time.monotonic() + patience
    for failures in count():
        if (left := deadline - time.monotonic()) <= 0:
            return
        yield min(jittered(doubled(first, longest, failures)), left)

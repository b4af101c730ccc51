"""Trying again after a passing fault."""

import random
from collections.abc import Iterator


class StartAgainError(Exception):
    """A passing fault has broken a part that cannot be started twice in one program."""


def jittered(pause: float) -> float:
    """So that many who failed together do not retry together."""
    return pause * random.uniform(0.5, 1)


def backoff(first: float, longest: float) -> Iterator[float]:
    """Pauses that double."""
    pause = first
    while True:
        yield jittered(pause)
        pause = min(2 * pause, longest)

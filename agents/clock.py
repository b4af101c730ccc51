"""The wall clock. Only hosts read it."""

import time


def wall_clock() -> int:
    return time.time_ns() // 1_000_000

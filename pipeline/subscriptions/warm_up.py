"""Where in the log a subscription starts, and how much history it reads quietly before that.

From its start on, a subscription must deliver what it would if it had always been running. So it first reads
as far back as its operator's horizon, or as far as the log reaches if that is less.
"""

from typing import NamedTuple

from tailwatch.pipeline.log.reading import Log, clock_after
from tailwatch.pipeline.operators.base import Bounds


class History(NamedTuple):
    """The position from which an operator reads quietly."""

    position: int
    reach: int | None
    """The time up to which retention may have removed events that it needs, or None if it has not."""


def history_for(log: Log, horizon: int, position: int, clock: int, oldest: int, oldest_clock: int) -> History:
    """Find the history for a start at `position` and `clock`. It begins no earlier than `oldest`."""
    is_short = oldest > 0 and oldest_clock >= clock - horizon
    if is_short:
        return History(oldest, oldest_clock)
    return History(min(position, log.position_at(clock - horizon)), None)


def clock_at(log: Log, position: int) -> int:
    """The clock at a position: the entries up to there have fired all timers that are due by then."""
    if position == log.head.global_seq:
        return log.head.clock
    if position > log.floor:
        return log.read(position - 1)[0].stamp
    return clock_after(log, position) - 1 if position else 0


def bounds_at(log: Log, time: int, reach: int | None) -> Bounds:
    """The bounds of a subscription that asks to begin at `time`. It cannot begin before the log does."""
    if not log.head.clock:
        return Bounds(None, reach, None)
    first = clock_after(log, log.position_at(1))
    return Bounds(max(time, first), reach, reach or first)

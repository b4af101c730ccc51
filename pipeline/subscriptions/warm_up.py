"""Where in the log a subscription starts, and how much history it reads quietly before that.

A subscription that starts at some time gives, from then on, what one that had always run would give. So it
first reads as far back as its operator's horizon, or as far as the log reaches if that is less.
"""

from typing import NamedTuple

from tailwatch.pipeline.log.reading import Log, clock_after


class History(NamedTuple):
    """What an operator reads before it goes live."""

    position: int
    reach: int | None
    """The time up to which events that it needs may be missing. None if the log has them all."""


def history_for(log: Log, horizon: int, position: int, clock: int, oldest: int, oldest_clock: int) -> History:
    """For a start at `position` and `clock`, reading no further back than the position `oldest`."""
    is_short = oldest > 0 and oldest_clock >= clock - horizon
    if is_short:
        return History(oldest, oldest_clock)
    return History(min(position, log.position_at(clock - horizon)), None)


def clock_at(log: Log, position: int) -> int:
    """All that is due up to this clock has been fired by the entries up to the position."""
    if position == log.head.global_seq:
        return log.head.clock
    if position > log.floor:
        return log.read(position - 1)[0].stamp
    return clock_after(log, position) - 1 if position else 0


def begins_at(log: Log, time: int) -> int | None:
    """A subscription begins no earlier than the log does. None while the log's clock has yet to start."""
    return max(time, clock_after(log, log.position_at(1))) if log.head.clock else None

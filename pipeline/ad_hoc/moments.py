"""Find the place in the log that a request's `asOf` names."""

from typing import NamedTuple

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.log.reading import Log, clock_after


class Moment(NamedTuple):
    """A position of the log, and a clock that lies before the stamp of any later entry or equals it."""

    position: int
    clock: int


def present(log: Log) -> Moment:
    return Moment(log.head.global_seq, log.head.clock)


def moment_at(log: Log, time: int, wall: int, retention: int) -> Moment:
    """The moment after the last entry that is stamped `time` or earlier.

    Its clock is `time` itself, since the stamp of that entry could reveal a hidden event. But where the log's
    clock has not got that far, no timer has fired past it, and so the moment is the present.
    """
    if time > max(wall, log.head.clock):
        message = f"asOf may not be in the future; the server's time is {format_time(wall)}"
        raise TailwatchError("invalid_parameter", message)
    oldest = clock_after(log, log.earliest) if log.earliest else first_time(log) or wall
    # A young log has lost nothing, and before it began it was empty.
    if time < (oldest if log.earliest else oldest - retention):
        message = f"asOf is outside retention: the log reaches back to {format_time(oldest)}"
        raise TailwatchError("cursor_expired", f"{message}; ask from that time on, or raise retention.log")
    return present(log) if time >= log.head.clock else Moment(log.position_at(time + 1), max(time, 0))


def first_time(log: Log) -> int:
    """The first time that the retained log's clock showed, or 0 if it has not started."""
    return clock_after(log, log.position_at(1))


def before_the_log(log: Log, time: int) -> list[QueryWarning]:
    """Warn that an answer is empty only because the log had not begun."""
    if time >= (first := first_time(log)):
        return []
    message = f"the log begins at {format_time(first)}, so it knows of no events as of {format_time(time)}"
    return [QueryWarning("beyond_retention", message)]

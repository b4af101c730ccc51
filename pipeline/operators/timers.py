"""Timers on the log's clock. Each is a key in the operator's space, and they sort in firing order."""

from collections.abc import Iterator
from typing import Any

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.state import walk
from tailwatch.pipeline.operators.base import Operator

_TIMERS, TIMERS_END = b"t", b"u"
FIRST_TICK = 1
"""A deadline that passes as soon as the log's clock starts. Until then the clock is 0."""


def timer_key(deadline: int, order: bytes) -> bytes:
    return _TIMERS + int_key(deadline) + order


def expired(operator: Operator, clock: int) -> Iterator[tuple[bytes, Any]]:
    """Yield the timers that are due, until the operator must pause. The caller deletes each.

    Afterwards, the operator's `due` is the deadline of the next timer.
    """
    assert operator.due is not None
    future, pauses = timer_key(clock + 1, b""), False
    # Starting at `due` skips the deleted timers that the store has not yet compacted.
    start, operator.next_timer = operator.next_timer or timer_key(operator.due, b""), None
    for timer in walk(operator.space, start, TIMERS_END, first_page=2):
        if pauses or timer[0] >= future:
            operator.due = int_from_key(timer[0][1:9])
            operator.next_timer = timer[0] if operator.due <= clock else None
            return
        yield timer
        pauses = operator.must_pause()
    operator.due = None

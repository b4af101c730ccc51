"""List the keys of a running view that are waiting out their `for`, a page at a time.

Each such key has a timer, so the listing walks the view's timers. It passes over those of `keep` and `age`.
"""

from typing import Any, NamedTuple

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.values import to_json
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.log.joined import ID
from tailwatch.pipeline.operators.groups import GROUPS, KEYS, SHOWN, WAIT
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.operators.timers import FIRST_TICK, TIMERS_END, timer_key
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.subscriptions.listing import groups_of
from tailwatch.pipeline.subscriptions.subscription import Subscription

_TIMERS_AT_ONCE = 64
_BEFORE_THE_KEY = len(timer_key(0, int_key(0)))
"""In a stepwise view, the rest of a timer's key is the key of its row or group."""


class Pending(NamedTuple):
    """A key that passes a view's conditions, but has not yet done so for long enough to enter."""

    key: Any
    row: JsonObject
    deadline: int | None
    """When it will enter, or None if the log's clock has yet to start."""


def list_pending(subscription: Subscription, clock: int, start: bytes) -> tuple[list[Pending], bytes | None]:
    """Return a page, and the start of the next."""
    if not subscription.program.hold:
        return [], None
    timers = subscription.space.scan(start or timer_key(0, b""), TIMERS_END, _TIMERS_AT_ONCE)
    if isinstance(subscription.operator, HeldView):
        found = [Pending(key, row, int_from_key(timer[1:9])) for timer, (_, key, row, *_) in timers]
    else:
        waiting = (_waiting(subscription, timer[_BEFORE_THE_KEY:], clock) for timer, _ in timers)
        found = [each for each in waiting if each]
    return found, timers[-1][0] + b"\0" if len(timers) == _TIMERS_AT_ONCE else None


def _waiting(subscription: Subscription, key: bytes, clock: int) -> Pending | None:
    program, space, groups = subscription.program, subscription.space, groups_of(subscription)
    if groups is None:
        values, _, _, output, wait, *_ = space.get(key)
        if not (values and wait) or output:
            return None
        row = [values, [clock, None]]
        Lookups(program.lookups, space).join(row, row)
        return Pending(values[ID], program.project(row), _deadline(wait))
    group = space.get(key) if key.startswith(GROUPS) else None
    if group is None or group[SHOWN] or len(group) <= WAIT:
        return None
    summary = groups.summary(key[1:], group)
    if summary is None:
        return None
    return Pending(to_json(group[KEYS]), program.project(summary), _deadline(group[WAIT]))


def _deadline(wait: list[Any]) -> int | None:
    return None if wait[0] == FIRST_TICK else wait[0]

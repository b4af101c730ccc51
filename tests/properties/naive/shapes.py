"""What each shape delivers over a whole log.

A shape yields (at, delivery), where `at` is the index of the entry that brings it: -1 before the first, and
the log's length for a window that is still open at the end.
"""

import functools
import math
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tailwatch.pipeline.language.syntax import plan
from tests.properties.naive.expressions import evaluate, holds
from tests.properties.naive.log import as_seen, may_see
from tests.properties.naive.rows import Row, Stages, milliseconds
from tests.properties.naive.values import EPOCH, MILLISECOND, Time, as_key, same, sorted_by, written

DEFAULT_GRACE = 10_000
# An entry first moves the clock, and is then applied.
_ON_THE_CLOCK, _ON_APPLYING, _AFTER_MATCHES = range(3)


class Start(NamedTuple):
    """Of a subscription that has seen the whole log, though it began later."""

    since: int = 0
    """Empty windows begin with the one that holds this time."""
    clock: int = -1
    """What fell due up to here is not delivered."""
    reach: int | None = None
    """Events up to this time may be missing from the log."""


def deliveries(query, log, grants, start=Start()):  # noqa: B008
    stages = Stages(query)
    if query.source == "resources":
        return list(_view(stages, log, grants))
    seen = [as_seen(moment, grants) for moment in log]
    passed = [(at, moment) for at, moment in enumerate(seen) if moment.event and stages.admits(moment.event)]
    if stages.get(plan.Window) or stages.get(plan.Match):
        shape = _windows if stages.get(plan.Window) else _matches
        placed = sorted(
            shape(stages, passed, [moment.stamp for moment in log], start), key=lambda pair: pair[0]
        )
        return [(place[0], delivery) for place, delivery in placed]
    rows = [(at, Row(moment.event, moment.event)) for at, moment in passed]
    if stages.get(plan.Sort):
        lists = [(at, stages.ranked([row for then, row in rows if then <= at])) for at, _ in rows]
        return list(_rankings(lists))
    return [(at, {"kind": "row", "row": stages.output(row)}) for at, row in rows]


def _rankings(lists):
    last = []
    for at, rows in lists:
        if not same(rows, last):
            yield at, {"kind": "ranking", "rows": rows}
        last = rows


def _late(event):
    return {
        "kind": "late",
        "row": {"eventId": event["eventId"], "event.time": written(event["event"]["time"])},
    }


def _first_to_reach(time, stamps):
    return next((at for at, stamp in enumerate(stamps) if stamp >= time), len(stamps))


class _Calendar:
    """Windows are numbered. Number 0 is the first of 1970, or of its first whole week."""

    def __init__(self, window):
        self.size = milliseconds(window.size)
        self.step, self._zone = (
            milliseconds(window.step, self.size),
            window.zone and ZoneInfo(window.zone.value),
        )

    def edges(self, number):
        if self._zone is None:
            return number * self.step, number * self.step + self.size
        monday = datetime(1970, 1, 5, tzinfo=self._zone)  # adding to this goes by the local clock
        return tuple(
            (monday + n * self.step * MILLISECOND - EPOCH) // MILLISECOND for n in (number, number + 1)
        )

    def meeting(self, first, last):
        """The windows that hold some time from the first to the last."""
        near = range((first - self.size) // self.step - 6, last // self.step + 2)
        return [number for number in near if self.edges(number)[0] <= last and first < self.edges(number)[1]]


def _windows(stages, passed, stamps, began):
    window = stages.get(plan.Window)
    calendar, grace, members = _Calendar(window), milliseconds(window.grace, DEFAULT_GRACE), {}
    for at, moment in passed:
        numbers = calendar.meeting(moment.effective_time, moment.effective_time)
        still_open = [number for number in numbers if moment.stamp < calendar.edges(number)[1] + grace]
        for number in still_open:
            members.setdefault(number, []).append(moment.event)
        if len(still_open) < len(numbers):
            yield (at, _ON_APPLYING), _late(moment.event)
    reach = -math.inf if began.reach is None else began.reach

    def is_cut(number):
        lagged = [calendar.edges(number - lag // calendar.step) for lag in stages.lags]
        return calendar.edges(number)[0] <= reach or any(start <= reach < end for start, end in lagged)

    def earlier(number, distance):
        number -= distance // calendar.step
        return members.get(number, []) if calendar.edges(number)[1] > stamps[0] else None

    if stamps and not stages.get(plan.Group) and stages.has_late_where:
        for number in calendar.meeting(max(began.since, stamps[0]), stamps[-1]):
            if calendar.edges(number)[1] + grace <= stamps[-1] and not is_cut(number):
                members.setdefault(number, [])
    for number, events in members.items():
        start, end = calendar.edges(number)
        if end + grace <= began.clock:
            continue
        at = _first_to_reach(end + grace, stamps)
        edges = [(("window", "start"), Time(start)), (("window", "end"), Time(end))]
        for row in stages.ranked(stages.summarize(events, edges, functools.partial(earlier, number))):
            partial = {"partial": True} if at == len(stamps) or is_cut(number) else {}
            yield (at, _ON_THE_CLOCK, start), {"kind": "row", "row": row, **partial}


def _matches(stages, passed, stamps, start):
    pattern = stages.get(plan.Match)
    within, grace = milliseconds(pattern.within), milliseconds(pattern.grace, DEFAULT_GRACE)
    keyed = [(at, m, [as_key(evaluate(part, m.event)) for part in pattern.partition]) for at, m in passed]
    for began, first, key in keyed:
        if any(part is None for part in key) or not holds(
            pattern.steps[0].condition, _own(pattern.steps[0], first)
        ):
            continue
        deadline = first.effective_time + within
        ends = _first_to_reach(deadline + grace + 1, stamps)
        if ends <= began:
            yield (began, _AFTER_MATCHES), _late(first.event)
            continue
        absent, since = pattern.steps[0].unless, first.effective_time - within
        before = [each for at, each, other in keyed if absent and at < began and same(key, other)]
        if any(each.effective_time >= since and holds(absent, each.event) for each in before):
            continue
        partial = {"partial": True} if absent and start.reach is not None and since <= start.reach else {}
        following = [(at, moment) for at, moment, other in keyed if began < at < ends and same(key, other)]
        taken = _attempt(pattern.steps, [(began, first)], iter(following), deadline)
        silence = pattern.steps[-1].condition is None
        if taken is None or (silence and (ends == len(stamps) or deadline + grace < start.clock)):
            continue
        named = _named(pattern.steps, taken)
        row = Row(taken[-1][1].event | named, named)
        if stages.keeps(row.scope):
            place = (ends, _ON_THE_CLOCK, deadline, began) if silence else (taken[-1][0], _ON_APPLYING, began)
            yield place, {"kind": "row", "row": stages.output(row), **partial}


def _attempt(steps, taken, following, deadline):
    """The events that fill the steps, or None if the attempt fails."""
    for step in steps[1:]:
        for at, moment in following:
            in_time, earlier = moment.effective_time <= deadline, _named(steps, taken)
            if in_time and step.condition and holds(step.condition, _own(step, moment) | earlier):
                taken = [*taken, (at, moment)]
                break
            if step.relation == "next" or (
                in_time and step.unless and holds(step.unless, moment.event | earlier)
            ):
                return None
        else:
            return None if step.condition else taken
    return taken


def _own(step, moment):
    return moment.event | ({step.name: moment.event} if step.name else {})


def _named(steps, taken):
    return {step.name: moment.event for step, (_, moment) in zip(steps, taken, strict=False) if step.name}


def _view(stages, log, grants):
    # What each entry leaves of its resource in the view, were there no `for`.
    marks = [(moment, _passing(stages, moment, grants)) for moment in log]
    states = [(-1, _contents(stages, [], 0))]
    for at, moment in enumerate(log):
        if stages.get(plan.Hold):
            states.append((at, _contents(stages, marks[:at], moment.stamp)))
        if moment.event:
            states.append((at, _contents(stages, marks[: at + 1], moment.stamp)))
    if stages.get(plan.Sort):
        yield from _rankings((at, stages.ranked(rows)) for at, rows in states)
        return
    before = []
    for at, rows in states:
        now = [(row.key, stages.output(row)) for row in rows]
        changes = list(_differences(before, now))
        if stages.get(plan.Summarize):
            changes = sorted_by(changes, lambda change: change[1])
        for kind, key, row in changes:
            yield at, {"kind": kind, "key": written(key if isinstance(key, list) else key[0]), "row": row}
        before = now


def _passing(stages, moment, grants):
    if moment.event is None or moment.event["event"]["operation"] == "deleted":
        return None
    scope = {"resource": moment.event["resource"]}
    return scope if may_see(grants, scope["resource"]) and stages.admits(scope) else None


def _contents(stages, marks, clock):
    """The view's rows after these entries."""
    since, latest = {}, {}
    for moment, scope in marks:
        if scope:
            since.setdefault(moment.identity, moment.stamp)
            latest[moment.identity] = scope
        else:
            since.pop(moment.identity, None)
    hold = milliseconds(stages.get(plan.Hold).duration) if stages.get(plan.Hold) else 0
    members = [identity for identity, stamp in since.items() if stamp + hold <= clock]
    if stages.get(plan.Summarize):
        return stages.summarize([latest[identity] for identity in members])
    if stages.get(plan.Sort):
        members.sort()
    return [Row(latest[identity], latest[identity], identity) for identity in members]


def _differences(before, now):
    def find(rows, key):
        equal = same if isinstance(key, list) else tuple.__eq__
        return next((row for other, row in rows if equal(key, other)), None)

    for key, row in before:
        if find(now, key) is None:
            yield "leave", key, row
    for key, row in now:
        last = find(before, key)
        if last is None or not same(row, last):
            yield "enter" if last is None else "update", key, row

"""What each shape delivers over a whole log.

A shape yields (at, delivery), where `at` is the index of the entry that brings it: -1 before the first, and
the log's length for a window that is still open at the end.
"""

import math
from typing import NamedTuple

from tailwatch.pipeline.language.syntax import plan
from tests.properties.naive.expressions import evaluate, holds
from tests.properties.naive.log import as_seen, may_see
from tests.properties.naive.rows import Row, Stages, milliseconds
from tests.properties.naive.values import Time, as_key, same, sorted_by, written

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


def _windows(stages, passed, stamps, began):
    window = stages.get(plan.Window)
    size = milliseconds(window.size)
    step, grace = milliseconds(window.step, size), milliseconds(window.grace, DEFAULT_GRACE)
    members = {}
    for at, moment in passed:
        time = moment.effective_time
        starts = range(time // step * step, time - size, -step)
        still_open = [start for start in starts if moment.stamp < start + size + grace]
        for start in still_open:
            members.setdefault(start, []).append(moment.event)
        if len(still_open) < len(starts):
            yield (at, _ON_APPLYING), _late(moment.event)
    reach = -math.inf if began.reach is None else began.reach
    if stamps and not stages.get(plan.Group) and stages.has_late_where:
        since = max(began.since, stamps[0])
        for start in range(since // step * step - size // step * step, stamps[-1] - size - grace + 1, step):
            if start + size > since and start > reach:
                members.setdefault(start, [])
    for start, events in members.items():
        if start + size + grace <= began.clock:
            continue
        at = _first_to_reach(start + size + grace, stamps)
        edges = [(("window", "start"), Time(start)), (("window", "end"), Time(start + size))]
        for row in stages.ranked(stages.summarize(events, edges)):
            partial = {"partial": True} if at == len(stamps) or start <= reach else {}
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
        following = [(at, moment) for at, moment, other in keyed if began < at < ends and same(key, other)]
        taken = _attempt(pattern.steps, [(began, first)], iter(following), deadline)
        silence = pattern.steps[-1].condition is None
        if taken is None or (silence and (ends == len(stamps) or deadline + grace < start.clock)):
            continue
        named = _named(pattern.steps, taken)
        row = Row(taken[-1][1].event | named, named)
        if stages.keeps(row.scope):
            place = (ends, _ON_THE_CLOCK, deadline, began) if silence else (taken[-1][0], _ON_APPLYING, began)
            yield place, {"kind": "row", "row": stages.output(row)}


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

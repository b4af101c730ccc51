"""Each shape of query: in Tailwatch's language, as a plain computation, and in Flink's SQL."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.benchmarks.facts import UNKNOWN, time_text
from tests.benchmarks.work.base import Due, Rule, select

MINUTE, GRACE = 60_000, 10_000
_SINCE = "DATE_FORMAT(window_start, 'yyyy-MM-dd''T''HH:mm:ss.SSS''Z''')"
EVENT_COLUMNS = "project eventId as event, resource.id as id, resource.workspace_id as detail"


class Condition(NamedTuple):
    """On resources of one type."""

    type: str
    text: str
    sql: str
    test: object
    """Of a Change; for a view, of a State."""

    @property
    def where(self):
        return f'where resource.type = "{self.type}"' + (self.text and f" and {self.text}")

    @property
    def sql_where(self):
        return f"WHERE `type` = '{self.type}' AND {{seen}}" + (self.sql and f" AND {self.sql}")

    def passing(self, history, workspaces):
        return filter(self.test, history.events(workspaces, self.type))


def event_rows(changes):
    return [
        Due(each.position, "row", {"event": each.event, "id": each.id, "detail": each.after.workspace})
        for each in changes
    ]


def select_events(where):
    return select(f"changes {where}", event="event", id="id", detail="workspace")


def event_filter(condition):
    return Rule(
        "filter",
        f"from events | {condition.where} | {EVENT_COLUMNS}",
        lambda history, workspaces: event_rows(condition.passing(history, workspaces)),
        select_events(condition.sql_where),
    )


def window_count(condition, minutes, above=0):
    """By workspace."""

    def answer(history, workspaces):
        for due, since, counts in _windows(condition, minutes, history, workspaces, _workspace):
            for workspace, n in counts.items():
                if n > above:
                    yield Due(due, "row", {"since": since, "id": workspace, "n": n})

    return Rule(
        "window",
        f"{_counting(condition, minutes, 'resource.workspace_id')}{f' | where n > {above}' * bool(above)}"
        " | project window.start as since, id, n",
        answer,
        select(f"({_sql_counting(condition, minutes, 'workspace')}) WHERE n > {above}", **_WINDOW_COLUMNS),
    )


def window_top(condition, minutes, limit):
    """The resources with the most events."""

    def answer(history, workspaces):
        for due, since, counts in _windows(condition, minutes, history, workspaces, lambda each: each.id):
            for id, n in _leaders(counts, limit):
                yield Due(due, "row", {"since": since, "id": id, "n": n})

    ranked = (
        "SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY n DESC, id) AS place"
        f" FROM ({_sql_counting(condition, minutes, 'id')})"
    )
    return Rule(
        "top-N",
        f"{_counting(condition, minutes, 'resource.id')} | sort by n desc | limit {limit}"
        " | project window.start as since, id, n",
        answer,
        select(f"({ranked}) WHERE place <= {limit}", **_WINDOW_COLUMNS),
    )


def view(condition):
    """In `condition.sql`, {at} comes before each column."""

    def answer(history, workspaces):
        for change, entered in _crossings(condition, history, workspaces):
            yield Due(change.position, "enter" if entered else "leave", {"id": change.id})

    now, then = (condition.sql.replace("{at}", at) for at in ("", "old_"))
    now = f"(({{seen}} AND operation <> 'deleted' AND {now}) IS TRUE)"
    then = f"(({{was_seen}} AND {then}) IS TRUE)"
    kind = f"CASE WHEN {now} THEN 'enter' ELSE 'leave' END"
    return Rule(
        "view",
        f"from resources | {condition.where} | project resource.id as id",
        answer,
        select(f"changes WHERE `type` = '{condition.type}' AND {now} <> {then}", kind, id="id"),
    )


def lasting_view(condition, minutes):
    def answer(history, workspaces):
        due = {}
        for change, entered in _crossings(condition, history, workspaces):
            if entered:
                due[change.id] = change.stamp + minutes * MINUTE
            elif (time := due.pop(change.id)) <= change.stamp:
                yield Due(history.position_at(time), "enter", {"id": change.id})
                yield Due(change.position, "leave", {"id": change.id})
        for id, time in due.items():
            yield Due(history.position_at(time), "enter", {"id": id})

    query = f"from resources | {condition.where} | for {minutes}m | project resource.id as id"
    return Rule("for", query, answer, stand_in=view(condition))


def ranked_view(condition, limit):
    """The workspaces with the most such resources."""

    def answer(history, workspaces):
        counts, ranking = Counter(), []
        for change in history.touching(workspaces, condition.type):
            old, new = _members(condition, change)
            if old or new:
                counts[change.before.workspace] -= old
                counts[change.after.workspace] += new
                rows = [{"id": id, "n": n} for id, n in _leaders(+counts, limit)]
                if rows != ranking:
                    yield Due(change.position, "ranking", ranking := rows)

    query = (
        f"from resources | {condition.where} | group by resource.workspace_id as id"
        f" | summarize count() as n | sort by n desc | limit {limit}"
    )
    return Rule("top-N", query, answer, stand_in=view(condition))


def pattern(condition, steps, minutes, ending, stand_in):
    """`ending` takes an event, and its resource's later ones up to the deadline.

    It gives the last event of the match that begins there, True for a match by silence, or nothing.
    """

    def answer(history, workspaces):
        by_resource = defaultdict(list)
        for change in condition.passing(history, workspaces):
            by_resource[change.id].append(change)
        for id, changes in by_resource.items():
            for at, first in enumerate(changes):
                deadline = first.time + minutes * MINUTE
                if last := ending(first, (each for each in changes[at + 1 :] if each.time <= deadline)):
                    position = history.position_at(deadline + GRACE + 1) if last is True else last.position
                    yield Due(position, "row", {"id": id, "since": time_text(first.time)})

    query = (
        f"from events | {condition.where} | match {steps} within {minutes}m"
        " | project resource.id as id, first.event.time as since"
    )
    return Rule("pattern", query, answer, stand_in=event_filter(stand_in))


_WINDOW_COLUMNS = {"since": _SINCE, "id": "id", "n": "n"}


def _workspace(change):
    return change.after.workspace


def _counting(condition, minutes, key):
    return (
        f"from events | {condition.where} | window {minutes}m | group by {key} as id | summarize count() as n"
    )


def _sql_counting(condition, minutes, key):
    return (
        f"SELECT window_start, window_end, {key} AS id, COUNT(*) AS n"
        f" FROM TABLE(TUMBLE(TABLE changes, DESCRIPTOR(event_time), INTERVAL '{minutes}' MINUTE))"
        f" {condition.sql_where} GROUP BY window_start, window_end, {key}"
    )


def _windows(condition, minutes, history, workspaces, key):
    size, windows = minutes * MINUTE, defaultdict(Counter)
    for change in condition.passing(history, workspaces):
        windows[change.time // size * size][key(change)] += 1
    return [(history.position_at(at + size + GRACE), time_text(at), each) for at, each in windows.items()]


def _leaders(counts, limit):
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit]


def _members(condition, change):
    """Whether the resource was in the view, and whether it is now."""
    old = change.before is not UNKNOWN and condition.test(change.before)
    new = change.after is not UNKNOWN and change.operation != "deleted" and condition.test(change.after)
    return old, new


def _crossings(condition, history, workspaces):
    for change in history.touching(workspaces, condition.type):
        old, new = _members(condition, change)
        if old != new:
            yield change, new

"""The stages that every shape shares: where, group by, summarize, sort by, limit and project."""

import re
from dataclasses import dataclass
from functools import partial, reduce

from tailwatch.pipeline.language.syntax import plan
from tests.properties.naive.expressions import LAG, aggregate, evaluate, holds
from tests.properties.naive.values import as_key, same, sorted_by, written

_RESERVED = "and or not in is between matches as then next until within true false null".split()


@dataclass
class Row:
    scope: dict
    unprojected: dict
    key: object = None


class Stages:
    def __init__(self, query):
        self._stages = query.stages
        turns = (plan.Summarize, plan.Match)
        turn = next(
            (at for at, stage in enumerate(query.stages) if isinstance(stage, turns)), len(query.stages)
        )
        self._early, self._late = (
            [stage.condition for stage in part if isinstance(stage, plan.Where)]
            for part in (query.stages[:turn], query.stages[turn:])
        )

    @property
    def has_late_where(self):
        return bool(self._late)

    @property
    def lags(self):
        """How far back each `lag` goes."""
        calls = [node for stage in self._stages for node in plan.nodes(stage) if isinstance(node, plan.Call)]
        return [milliseconds(call.arguments[1]) for call in calls if call.function == "lag"]

    def get(self, stage_type):
        return next((stage for stage in self._stages if isinstance(stage, stage_type)), None)

    def admits(self, scope):
        return all(holds(condition, scope) for condition in self._early)

    def keeps(self, scope):
        return all(holds(condition, scope) for condition in self._late)

    def summarize(self, scopes, given=(), earlier=None):
        """A row for each group that the later `where` keeps, by key. `given` is (path, value) pairs.

        `earlier` gives the events of the window that began so much earlier, or None if the log had not begun.
        """
        columns = self.get(plan.Group).columns if self.get(plan.Group) else ()
        totals = self.get(plan.Summarize).columns

        def key_of(scope):
            return [as_key(evaluate(column.expression, scope)) for column in columns]

        def lag(key, name, distance):
            (call,) = [total.expression for total in totals if total.alias == name]
            events = earlier(distance)
            return (
                None
                if events is None
                else aggregate(call, [each for each in events if same(key_of(each), key)])
            )

        groups = [] if columns else [([], [])]
        for scope in scopes:
            key = key_of(scope)
            if not any(same(key, known) for known, _ in groups):
                groups.append((key, []))
            next(members for known, members in groups if same(key, known)).append(scope)
        rows = []
        for key, members in sorted_by(groups, lambda group: group[0]):
            values = [*key, *(aggregate(total.expression, members) for total in totals)]
            named = list(zip([*columns, *totals], values, strict=True))
            flat = {".".join(path): value for path, value in given} | {_name(c): value for c, value in named}
            scope = _nest([*given, *(((c.alias,) if c.alias else c.expression.path, v) for c, v in named)])
            rows.append(Row(scope | {LAG: partial(lag, key)}, flat, key))
        return [row for row in rows if self.keeps(row.scope)]

    def output(self, row):
        project = self.get(plan.Project)
        if project is None:
            return written(row.unprojected)
        return {_name(column): written(evaluate(column.expression, row.scope)) for column in project.columns}

    def ranked(self, rows):
        """The rows must come in the order that settles ties."""
        if sort := self.get(plan.Sort):
            rows = sorted_by(rows, self._sort_keys, [key.descending for key in sort.keys])
        if limit := self.get(plan.Limit):
            rows = rows[: limit.count.value]
        return [self.output(row) for row in rows]

    def _sort_keys(self, row):
        sort, project, scope = self.get(plan.Sort), self.get(plan.Project), row.scope
        if project and self._stages.index(project) < self._stages.index(sort):
            scope = scope | {c.alias: evaluate(c.expression, scope) for c in project.columns if c.alias}
        return [evaluate(key.expression, scope) for key in sort.keys]


def milliseconds(amount, default=None):
    return default if amount is None else evaluate(amount, {}).ms


def _nest(fields):
    scope = {}
    for path, value in fields:
        reduce(lambda level, name: level.setdefault(name, {}), path[:-1], scope)[path[-1]] = value
    return scope


def _name(column):
    if column.alias is not None:
        return column.alias
    text = ""
    for segment in column.expression.path:
        if isinstance(segment, int):
            text += f"[{segment}]"
        else:
            plain = re.fullmatch(r"[A-Za-z_]\w*", segment, re.ASCII) and (text or segment not in _RESERVED)
            text += ("." if text else "") + (segment if plain else f"`{segment}`")
    return text

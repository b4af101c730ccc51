"""Keep a forgotten insight's text out of what subscriptions have made from it.

A query can carry that text into any column of its rows. The plan says which columns those are, and each
delivery notes the revisions that it was made from. If one of them is forgotten, those columns become null.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.log.revisions import FORGOTTEN, InsightEvent, Insights, Revision, without_text
from tailwatch.pipeline.output.deliveries import Delivery, Shown, global_seq_of_revision

_TEXT: list[plan.Path] = [
    ("insight", "statement"),
    ("insight", "subject"),
    ("insight", "reason"),
    ("insight", "sourceQuery", "sessionql"),
]
_PAST_THE_END = 2**62


def text_columns(program: Program) -> list[str]:
    """The keys of the query's rows that may hold an insight's text."""
    if program.plan.source != "insights":
        return []
    paths, holds_text = _text_paths(program), [True] * len(program.columns)
    grouped: tuple[plan.Column, ...] = ()
    for stage in program.plan.stages:
        if isinstance(stage, plan.Group):
            grouped = stage.columns
        elif isinstance(stage, plan.Summarize):
            columns = (*grouped, *stage.columns)
            holds_text = [_reads(column, paths) and not _is_count(column) for column in columns]
            paths = [_name(column) for column, holds in zip(columns, holds_text, strict=True) if holds]
            holds_text = [False] * (len(program.columns) - len(columns)) + holds_text
        elif isinstance(stage, plan.Project):
            holds_text = [_reads(column, paths) for column in stage.columns]
    return [name for name, holds in zip(program.columns, holds_text, strict=True) if holds]


def reads_text(program: Program) -> bool:
    """Whether an insight's text can reach the query's state, even if only as a key."""
    is_of_insights = program.plan.source == "insights"
    return is_of_insights and (bool(text_columns(program)) or _reads(program.plan, _text_paths(program)))


def last_forgotten(insights: Insights) -> int:
    """The global_seq of the latest revision that forgot an insight, or 0."""
    return next((each.global_seq for each in insights.before(_PAST_THE_END, "status", FORGOTTEN)), 0)


def find_revision(insights: Insights, global_seq: int) -> Revision | None:
    found = next(insights.after(global_seq - 1), None)
    return found if found and found.global_seq == global_seq else None


def revisions_before(
    insights: Insights, entry: InsightEvent, began: int, horizon: int | None
) -> Iterable[Revision]:
    """Yield the revisions that make up an operator's state at this entry.

    Those are the ones within its horizon or, if it has none, all since the position `began`.
    """
    if horizon is not None:
        older = (
            each for each in insights.before(entry.global_seq, "log") if each.stamp < entry.stamp - horizon
        )
        began = next((each.global_seq for each in older), 0)
    return takewhile(lambda each: each.global_seq < entry.global_seq, insights.after(began))


def blank(delivery: Delivery, shown: Shown | None, columns: Sequence[str], insights: Insights) -> bool:
    """Erase forgotten text from a delivery, and return whether that changed it.

    A row whose sources are unknown is always blanked, because it may rest on any insight.
    """

    def blanked(row: JsonObject, sources: Shown | None) -> JsonObject:
        if sources is not None and not any(_is_forgotten(insights, each) for each in sources):
            return row
        return row | {name: _blanked(row[name], insights) for name in columns if name in row}

    before = delivery.row, delivery.rows
    if delivery.rows is not None:
        delivery.rows = [blanked(row, shown and [shown[at]]) for at, row in enumerate(delivery.rows)]
    elif delivery.row is not None:
        delivery.row = blanked(delivery.row, shown)
    return before != (delivery.row, delivery.rows)


def _is_forgotten(insights: Insights, source: tuple[str | None, str | None]) -> bool:
    revision = find_revision(insights, global_seq_of_revision(source) or 0)
    return revision is not None and revision.insight["statement"] is None


def _blanked(value: Any, insights: Insights) -> Any:
    """Return null for a scalar. A whole insight loses only its text, and only if it was forgotten."""
    if isinstance(value, dict) and "insightId" in value:
        first = insights.revision(value["insightId"], 1)
        return without_text(value) if first and first.insight["statement"] is None else value
    if isinstance(value, dict) and "insight" in value:
        return {name: _blanked(each, insights) for name, each in value.items()}
    return [_blanked(each, insights) for each in value] if isinstance(value, list) else None


def _text_paths(program: Program) -> list[plan.Path]:
    steps = (node.name for node in plan.nodes(program.plan) if isinstance(node, plan.Step) and node.name)
    return [*_TEXT, *((step, *path) for step in steps for path in _TEXT)]


def _reads(node: plan.Node, paths: Sequence[plan.Path]) -> bool:
    """Whether it reads one of these paths, something below one, or an object that holds one."""
    fields = (each.path for each in plan.nodes(node) if isinstance(each, plan.Field))
    return any(field[: len(path)] == path[: len(field)] for field in fields for path in paths)


def _is_count(column: plan.Column) -> bool:
    return isinstance(column.expression, plan.Call) and column.expression.function.startswith("count")


def _name(column: plan.Column) -> plan.Path:
    if column.alias is not None:
        return (column.alias,)
    assert isinstance(column.expression, plan.Field)
    return column.expression.path

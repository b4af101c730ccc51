"""A shape is an order of stages that a query may have. Each has a bound on its state.

A shape is written as a regular expression over the stages' names, without `project`, and without the leading
`where` and `lookup` stages.
"""

import re
import typing
from collections.abc import Sequence

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Plan, Stage

Shape = typing.Literal[
    "filter", "top-n", "window", "pattern", "view", "grouped-view", "ranked-view", "rows", "summary"
]

_GROUPED = "(group )?summarize (where )*"
_HELD = "(for )?(until )?(keep )?"
_SHAPES: dict[str, dict[Shape, str]] = {
    "events": {
        "filter": "",
        "top-n": "sort limit ",
        "window": f"window {_GROUPED}(sort (limit )?)?",
        "pattern": "match (where )*",
    },
    "resources": {
        "view": _HELD,
        "grouped-view": _GROUPED + _HELD,
        "ranked-view": f"({_GROUPED})?sort limit ",
    },
}
# A one-off query reads a fixed snapshot, so it may summarize, sort and limit without those bounds.
_SORTED = "(sort )?(limit )?"
_ANY_SOURCE: dict[Shape, str] = {"rows": _SORTED, "summary": _GROUPED + _SORTED}
_ONE_OFF_SHAPES: dict[str, dict[Shape, str]] = {
    "events": _ANY_SOURCE | {"window": f"window {_GROUPED}{_SORTED}", "pattern": "match (where )*"},
    "resources": _ANY_SOURCE | {"view": _HELD, "grouped-view": _GROUPED + _HELD},
}
_KINDS = {"events": "events", "insights": "events", "resources": "resources"}
_ORDER = ("lookup", "match", "window", "group", "summarize", "for", "until", "keep", "sort", "limit")
_WORDS = {"group": "group by", "sort": "sort by"}


def shape_of(query: Plan, one_off: bool = False) -> Shape:
    _check_project(query.stages, (plan.Sort, plan.Limit) if one_off else (plan.Sort,))
    stages = [stage for stage in query.stages if not isinstance(stage, plan.Project)]
    order = "".join(f"{stage.op} " for stage in stages)
    leading = "(where )*" if query.source == "insights" else "(where |lookup )*"
    for shape, pattern in (_ONE_OFF_SHAPES if one_off else _SHAPES)[_KINDS[query.source]].items():
        if re.fullmatch(leading + pattern, order):
            return shape
    stage, advice = _advise(query.source, stages, one_off)
    raise TailwatchError("unsupported_capability", advice, stage.place)


def _check_project(stages: Sequence[Stage], may_follow: tuple[type[Stage], ...]) -> None:
    projects = [at for at, stage in enumerate(stages) if isinstance(stage, plan.Project)]
    if len(projects) > 1:
        message = "a query has at most one project; join them"
        raise TailwatchError("unsupported_capability", message, stages[projects[1]].place)
    for at in projects:
        if at + 1 < len(stages) and not isinstance(stages[at + 1], may_follow):
            message = "project only shapes the output: move it to the end, or to just before sort by"
            raise TailwatchError("unsupported_capability", message, stages[at].place)


def _advise(source: str, stages: Sequence[Stage], one_off: bool) -> tuple[Stage, str]:
    """Return the stage at fault in a query that has no shape, and advice on what to change."""
    by_op = {stage.op: stage for stage in reversed(stages)}
    events = source != "resources"
    # Each entry has a stage, the condition under which that stage is at fault, and the advice.
    faults = (
        ("lookup", source == "insights", "lookup finds resources for events or resources, not for insights"),
        ("for", events, "for holds resources back: write from resources"),
        *((op, events, f"{op} holds the rows of a view: write from resources") for op in ("until", "keep")),
        ("window", not events, "a window counts events: write from events"),
        ("match", not events, "match follows events: write from events"),
        *(
            (
                op,
                "sort" in by_op or "limit" in by_op,
                f"{op} does not go with a ranking: leave out sort by and limit",
            )
            for op in ("for", "until", "keep")
        ),
        (
            "match",
            len(by_op.keys() - {"where", "lookup"}) > 1,
            "only where, lookup and project can go with match",
        ),
        (
            "window",
            "summarize" not in by_op,
            "a window needs summarize after it, such as summarize count() as n",
        ),
        (
            "group",
            "summarize" not in by_op,
            "group by needs summarize after it, such as summarize count() as n",
        ),
    )
    unbounded = (
        (
            "summarize",
            events and "window" not in by_op,
            "summarize over all events never ends: put, say, window 5m before it, or write from resources",
        ),
        ("limit", "sort" not in by_op, "limit needs sort by before it, to say which rows to keep"),
        (
            "sort",
            "limit" not in by_op and "window" not in by_op,
            "sort by outside a window needs a limit after it, such as limit 10",
        ),
    )
    for op, at_fault, advice in faults if one_off else faults + unbounded:
        if op in by_op and at_fault:
            return by_op[op], advice
    return _out_of_order(stages)


def _out_of_order(stages: Sequence[Stage]) -> tuple[Stage, str]:
    earlier: list[str] = []
    for stage in stages:
        if stage.op == "lookup" and not earlier:
            continue
        if stage.op in earlier:
            return stage, f"a query has at most one {_WORDS.get(stage.op, stage.op)}"
        if stage.op != "where":
            ahead = [op for op in earlier if _ORDER.index(op) > _ORDER.index(stage.op)]
            earlier.append(stage.op)
        elif earlier and earlier[-1] not in ("summarize", "match"):
            ahead = earlier[earlier.index("summarize") + 1 :] if "summarize" in earlier else earlier
        else:
            continue
        if ahead:
            return stage, f"move {_WORDS.get(stage.op, stage.op)} before {_WORDS.get(ahead[0], ahead[0])}"
    return stages[-1], "these stages do not go together"

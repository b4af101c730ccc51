"""Describe as JSON what a query does and what it costs. The description shows no parameter's string value."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.times import DAY, format_duration
from tailwatch.pipeline.language.expressions.ages import has_age
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.scopes import EventScope, ResourceScope
from tailwatch.pipeline.language.json_plan.query_ir import Mode, plan_to_json
from tailwatch.pipeline.language.programs.bounds import Bound, state_bound, tallied_functions
from tailwatch.pipeline.language.programs.hashing import query_hash
from tailwatch.pipeline.language.programs.lookups import split
from tailwatch.pipeline.language.programs.program import Lookup, Program
from tailwatch.pipeline.language.programs.terms import Alternatives, alternatives_of
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.printer import print_expression, print_plan, print_stage
from tailwatch.pipeline.log.entries import JsonObject

_ROW_TYPES = {"events": "event", "resources": "resource", "insights": "insight"}


class _Method(NamedTuple):
    """The indexes that the engine uses for one stage, and notes on how it runs the stage."""

    indexes: Sequence[str] = ()
    notes: Sequence[str] = ()

    def to_json(self) -> JsonObject:
        return {"indexes": list(self.indexes), "notes": list(self.notes)}


def explain(
    program: Program,
    parameters: Mapping[str, Any],
    grants: Grants,
    key: bytes = b"",
    mode: Mode = "subscription",
) -> JsonObject:
    query, bound = program.plan, state_bound(program)
    filters = _filters(program, parameters, grants)
    methods = [*filters, *(_method(stage, program) for stage in query.stages[len(filters) :])]
    types = _row_types(query)
    return {
        "plan": plan_to_json(query, program.parameter_types, mode),
        "sessionql": print_plan(query),
        "bound": {"entries": bound.entries, "decidedByData": bound.decided_by_data, "words": bound.words},
        "cost": _cost(program, bound),
        "shape": program.shape,
        "queryHash": query_hash(program, parameters, grants, key, mode),
        "source": {
            "text": f"from {query.source}",
            "outputType": types[0],
            **_source(program, grants).to_json(),
        },
        "stages": [
            {
                "ordinal": ordinal,
                "op": stage.op,
                "text": print_stage(stage),
                "inputType": types[ordinal - 1],
                "outputType": types[ordinal],
                **method.to_json(),
            }
            for ordinal, (stage, method) in enumerate(zip(query.stages, methods, strict=True), 1)
        ],
    }


def _cost(program: Program, bound: Bound) -> JsonObject:
    cost, limits = program.cost, program.limits
    state_bytes = limits.state_bytes if bound.entries else 0
    words = f"{cost.fixed:,} units of work an event, and up to {cost.per_byte:,} a byte that it reads"
    if cost.check:
        words += f"; at {limits.work:,} for one event it stops, and no index narrows its events"
        if any(isinstance(node, plan.Quantified) for node in plan.nodes(program.plan)):
            words += "; any and all count their work as they run, and may do as much again between them"
    if program.pattern and any(not join.of_event for joins in program.pattern.joins for join in joins):
        words += "; an event may be tried on each attempt of its partition"
    return {
        "workPerEvent": cost.fixed,
        "workPerByte": cost.per_byte,
        "mostWork": limits.work if cost.check else None,
        "stateBytes": state_bytes,
        "rowBytes": limits.row_bytes,
        "words": words,
    }


def _row_types(query: plan.Plan) -> list[str]:
    """Return the type of the source's rows, followed by that of each stage's output."""
    types = [_ROW_TYPES[query.source]]
    keys: list[str] = []
    for stage in query.stages:
        match stage:
            case plan.Lookup(name):
                types.append(f"{types[-1]} {'and' if ' with ' in types[-1] else 'with'} {name}")
            case plan.Window():
                keys += ["window.start", "window.end"]
                types.append("events by window")
            case plan.Group(columns):
                keys += _names(columns)
                types.append(f"{query.source} by {'window and ' * (types[-1] == 'events by window')}group")
            case plan.Summarize(columns):
                types.append(f"row({', '.join(keys + _names(columns))})")
            case plan.Project(columns):
                types.append(f"row({', '.join(_names(columns))})")
            case plan.Match(steps=steps):
                types.append(f"match({', '.join(step.name for step in steps if step.name is not None)})")
            case _:
                types.append(types[-1])
    return types


def _names(columns: Sequence[plan.Column]) -> list[str]:
    return [
        print_expression(column.expression) if column.alias is None else column.alias for column in columns
    ]


def _source(program: Program, grants: Grants) -> _Method:
    notes = []
    if program.plan.source == "insights":
        return _Method(["insights"], ["only revisions that the principal may read reach the query"])
    if program.plan.source == "resources":
        notes.append("reads a snapshot of the live resources when it starts, then follows their events")
    elif program.lookups:
        notes.append("reads a snapshot of the live resources for its lookups when it starts")
    if grants.everything:
        return _Method([], [*notes, "the principal sees every workspace"])
    granted = _count(len(grants.workspaces), "granted workspace")
    return _Method(["workspace"], [*notes, f"only events in the principal's {granted} reach the query"])


def _filters(program: Program, parameters: Mapping[str, Any], grants: Grants) -> list[_Method]:
    stages, lookups = plan.leading_stages(program.plan), iter(program.lookups)
    if program.plan.source == "insights":
        return [_Method([], ["tried on every visible revision"]) for _ in stages]
    scope = EventScope(grants.everything) if program.plan.source == "events" else ResourceScope()
    compiler = ExpressionCompiler(scope, Parameters(parameters))
    sides = ", before or after the event" * (program.plan.source == "resources")
    methods = []
    for stage in stages:
        if not isinstance(stage, plan.Where):
            methods.append(_lookup(next(lookups), program))
            continue
        own, others = split(stage.condition, program.plan.source)
        indexes = _indexes(alternatives_of(plan.Logic("and", tuple(own)), compiler))
        notes = ["the index cannot narrow this; compare a field with a value, or a few"] * bool(own)
        if program.lingers:
            indexes = [each for each in indexes if each.endswith("(resource.id)")]
            notes = ["a row may stay after it fails this, so the index narrows it only by resource.id"]
        elif indexes:
            notes = [f"tried only on the events that the index finds{sides}"]
        if not all(map(has_age, others)):
            notes.append("what reads a lookup is tried on each row once that has its partners")
        if has_age(stage):
            indexes.append("timers")
            notes.append("a row has one timer, for when an age next crosses its bound")
        methods.append(_Method(indexes, notes))
    return methods


def _indexes(alternatives: Alternatives) -> list[str]:
    return list(dict.fromkeys(f"{test.kind}({test.text})" for tests in alternatives for test in tests))


def _lookup(lookup: Lookup, program: Program) -> _Method:
    notes = [f"keeps the fields that the query reads of each visible resource that may be {lookup.name}"]
    if program.captures:
        notes.append(f"a change of {lookup.name} updates only the rows that have it, in key order")
    return _Method(["partners", *_indexes(lookup.term.alternatives)], notes)


def _method(stage: plan.Stage, program: Program) -> _Method:
    match stage:
        case plan.Where():
            return _Method([], ["filters the results, so it saves no state"])
        case plan.Window():
            return _window(program)
        case plan.Group():
            return _Method(["groups"])
        case plan.Summarize():
            return _summarize(program)
        case plan.Match():
            return _match(stage, program)
        case plan.Hold() if program.hold:
            wait = format_duration(program.hold)
            noun = "group" if program.summary else "resource"
            return _Method(["timers"], [f"a {noun} enters once it has passed for {wait} on the log clock"])
        case plan.Until():
            return _Method([], ["a row that fails the where stays until this is true as well"])
        case plan.Keep() if program.keep:
            wait = format_duration(program.keep)
            return _Method(["timers"], [f"a row leaves once it has been due to leave for {wait}"])
        case plan.Sort() if program.windowing:
            return _Method([], ["sorts each window's rows when it closes"])
        case plan.Sort():
            return _Method(["ordered rows"])
        case plan.Limit() if program.windowing:
            return _Method([], ["counts for each window"])
        case plan.Limit():
            kept = "dropped" if program.shape == "top-n" else "kept in the store, ready to move up"
            return _Method([], [f"rows past the limit are {kept}"])
    return _Method()


def _window(program: Program) -> _Method:
    assert program.windowing
    size, step, grace = program.windowing.size, program.windowing.step, program.windowing.grace
    notes = [f"a window closes {format_duration(grace)} after its end; events for it after that are late"]
    if program.windowing.zone:
        notes.append(
            f"a window starts at local midnight{' on a Monday' * (size > DAY)}, so its length varies"
        )
    if lag := program.windowing.longest_lag:
        notes.append(f"for lag, results are kept for {format_duration(lag)} after their window has closed")
    if step < size:
        windows = f"{'up to ' * bool(size % step)}{-(-size // step):,} windows"
        notes.append(f"an event counts in {windows} but is added to one pane; a window merges its panes")
    return _Method(["panes", "timers"], notes)


def _summarize(program: Program) -> _Method:
    if tallied := tallied_functions(program):
        return _Method(["ordered values"], [f"keeps each distinct value for {', '.join(tallied)}"])
    return _Method([], ["keeps running results only"])


def _match(stage: plan.Match, program: Program) -> _Method:
    pattern = program.pattern
    assert pattern
    kept = format_duration(2 * pattern.within + pattern.grace)
    absence = [f"each partition keeps the time at which the first not was last true, for {kept}"]
    absence *= bool(pattern.steps[0].unless)
    if len(pattern.steps) == 1 and pattern.silence is None:
        return _Method(["partitions", "timers"] * len(absence), [*absence, "each attempt matches at once"])
    life = f"{format_duration(pattern.within)} and a grace of {format_duration(pattern.grace)}"
    keys = ", ".join(map(print_expression, plan.partition_of(stage, program.plan.source)))
    is_joined = any(join.of_event for joins in pattern.joins for join in joins)
    notes = [
        *absence,
        f"an event is tried on each live attempt with the same {keys}"
        + ", and that its = terms pick" * is_joined,
        f"an attempt lives for at most {life}" + ", and matches when that is over" * bool(pattern.silence),
    ]
    return _Method(["partitions", "timers"], notes)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

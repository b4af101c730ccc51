"""From a plan to its JSON, which is Query IR 1.0.

Whatever SessionQL can say is written in SessionQL's own form. The other forms are for the extensions.
"""

import typing
from collections.abc import Collection, Iterator, Mapping

from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Column, Expression, Plan, Stage
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.log.entries import JsonObject

Mode = typing.Literal["batch", "subscription"]

IR_VERSION = "1.0"
ASP_VERSIONS = {"eventSchema": "1.0", "projection": "1.1"}


def plan_to_json(query: Plan, parameter_types: Mapping[str, str], mode: Mode = "subscription") -> JsonObject:
    """`parameter_types` must cover the parameters that the plan uses."""
    stages = []
    aggregates: Collection[str | None] = ()
    for stage in query.stages:
        stages.append({"op": stage.op, **_stage(stage, aggregates)})
        if isinstance(stage, plan.Summarize):
            aggregates = {column.alias for column in stage.columns}
    return {
        "irVersion": IR_VERSION,
        "asp": dict(ASP_VERSIONS),
        "source": query.source,
        "stages": stages,
        "parameters": [
            {"name": name, "type": parameter_types[name], "required": True}
            for name in sorted(set(parameter_uses(query)))
        ],
        "mode": mode,
    }


def parameter_uses(query: Plan) -> Iterator[str]:
    """The name of each parameter, once for each place where it stands."""
    return (node.name for node in plan.nodes(query) if isinstance(node, plan.Parameter))


def _stage(stage: Stage, aggregates: Collection[str | None]) -> JsonObject:
    match stage:
        case plan.Where(condition):
            return {"expression": _expression(condition)}
        case plan.Project(columns):
            return {"fields": [_projection(column, aggregates) for column in columns]}
        case plan.Window(size, step, grace):
            return _durations(size=size, every=step, grace=grace)
        case plan.Group(columns):
            return {"keys": [_key(key.expression) if key.alias is None else _column(key) for key in columns]}
        case plan.Summarize(columns):
            return {"values": list(map(_aggregate, columns))}
        case plan.Sort(keys):
            return {"keys": list(map(_sort_key, keys))}
        case plan.Limit(count):
            return {"count": count.value if isinstance(count, plan.Literal) else _expression(count)}
        case plan.Hold(duration):
            return _durations(duration=duration)
        case plan.Match(partition, steps, within, grace):
            pattern = {"partitionBy": list(map(_key, partition)), "terms": list(map(_term, steps))}
            return {"pattern": pattern | _durations(within=within, grace=grace)}
    raise AssertionError(stage)


def _expression(node: Expression) -> JsonObject:
    match node:
        case plan.Literal(value, value_type):
            return {"kind": "literal", "value": value, **_present(valueType=value_type)}
        case plan.Parameter(name):
            return {"kind": "parameter", "name": name}
        case plan.Field(path):
            return {"kind": "field", "path": print_path(path)}
        case plan.ListOf(items):
            return _list(items)
        case plan.Compare(operator, left, right):
            sides = {"left": _expression(left), "right": _expression(right)}
            return {"kind": "compare", "operator": operator, **sides}
        case plan.In(value, options, negated):
            sides = {"left": _expression(value), "right": _expression(options)}
            return {"kind": "in", **_present(negated=negated or None), **sides}
        case plan.IsNull(value, negated):
            return {"kind": "null", **_present(negated=negated or None), "value": _expression(value)}
        case plan.Matches(value, pattern):
            return {"kind": "matches", "value": _expression(value), "pattern": _expression(pattern)}
        case plan.Between(value, start, end):
            ends = {"start": _expression(start), "end": _expression(end)}
            return {"kind": "between", "value": _expression(value), **ends}
        case plan.Not(item):
            return {"kind": "not", "item": _expression(item)}
        case plan.Logic(operator, items):
            return {"kind": operator, "items": list(map(_expression, items))}
        case plan.Arithmetic(symbols, items):
            return {"kind": "arithmetic", "operators": list(symbols), "items": list(map(_expression, items))}
        case plan.Negate(item):
            return {"kind": "negate", "item": _expression(item)}
        case plan.Call(function, arguments):
            return {"kind": "call", "function": function, "arguments": list(map(_expression, arguments))}
    raise AssertionError(node)


def _list(items: tuple[Expression, ...]) -> JsonObject:
    """A literal has one valueType for all its values, so any other list needs a node of its own."""
    literals = [item for item in items if isinstance(item, plan.Literal)]
    value_types = {literal.value_type for literal in literals}
    if len(literals) < len(items) or len(value_types) > 1:
        return {"kind": "list", "items": list(map(_expression, items))}
    values = [literal.value for literal in literals]
    return {"kind": "literal", "value": values, **_present(valueType=next(iter(value_types), None))}


def _projection(column: Column, aggregates: Collection[str | None]) -> JsonObject:
    match column.expression:
        case plan.Field((str(name),)) if name in aggregates:
            return {"kind": "aggregate", "name": name, **_alias(column)}
    return _column(column)


def _column(column: Column) -> JsonObject:
    if isinstance(column.expression, plan.Field):
        return _expression(column.expression) | _alias(column)
    return {"kind": "expression", "expression": _expression(column.expression), **_alias(column)}


def _aggregate(column: Column) -> JsonObject:
    call = column.expression
    assert isinstance(call, plan.Call)
    operand: JsonObject
    match call.arguments:
        case ():
            operand = {}
        case (plan.Field(path),):
            operand = {"field": print_path(path)}
        case arguments:
            operand = {"arguments": list(map(_expression, arguments))}
    return {"function": call.function, **operand, **_alias(column)}


def _sort_key(key: plan.SortKey) -> JsonObject:
    name = "field" if isinstance(key.expression, plan.Field) else "expression"
    return {name: _key(key.expression), "direction": "desc" if key.descending else "asc"}


def _term(step: plan.Step) -> JsonObject:
    event = step.condition and {**_present(bind=step.name), "predicate": _expression(step.condition)}
    if step.unless is None:
        return {"kind": "event", "relation": step.relation, **(event or {})}
    absence = {"relation": step.relation, "predicate": _expression(step.unless)}
    return {"kind": "absenceUntil", **absence, "until": event} if event else {"kind": "absence", **absence}


def _key(node: Expression) -> str | JsonObject:
    return print_path(node.path) if isinstance(node, plan.Field) else _expression(node)


def _durations(**amounts: Expression | None) -> JsonObject:
    return {
        name: node.value
        if isinstance(node, plan.Literal) and node.value_type == "duration"
        else _expression(node)
        for name, node in amounts.items()
        if node is not None
    }


def _alias(column: Column) -> JsonObject:
    return {} if column.alias is None else {"as": column.alias}


def _present(**keys: object) -> JsonObject:
    return {name: value for name, value in keys.items() if value is not None}

"""Make a plan's nodes from JSON whose shape has been checked, in the form that the parser would give them."""

import re
import typing

from msgspec import UNSET, UnsetType

from tailwatch.pipeline.language.json_plan import schema
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Column, Expression
from tailwatch.pipeline.language.syntax.tokens import unquote

_path_parts = re.compile(f"{schema.NAME}|{schema.INDEX}").findall


def build_plan(document: schema.QueryPlan) -> plan.Plan:
    return plan.Plan(document.source, tuple(map(_stage, document.stages)))


def _stage(stage: schema.Stage) -> plan.Stage:
    match stage:
        case schema.Where(expression):
            return plan.Where(_expression(expression))
        case schema.Project(fields):
            return plan.Project(tuple(map(_column, fields)))
        case schema.Window(size, every, grace):
            return plan.Window(_duration(size), _optional_duration(every), _optional_duration(grace))
        case schema.Group(group_keys):
            return plan.Group(tuple(map(_column, group_keys)))
        case schema.Summarize(values):
            return plan.Summarize(tuple(map(_aggregate, values)))
        case schema.Sort(sort_keys):
            return plan.Sort(tuple(map(_sort_key, sort_keys)))
        case schema.Limit(count):
            return plan.Limit(plan.Literal(count) if isinstance(count, int) else _expression(count))
        case schema.For(duration):
            return plan.Hold(_duration(duration))
        case schema.Match(pattern):
            return plan.Match(
                tuple(map(_expression, pattern.partition_by)),
                tuple(map(_step, pattern.terms)),
                _optional_duration(pattern.within),
                _optional_duration(pattern.grace),
            )
    raise AssertionError(stage)


def _expression(node: schema.Expression | str) -> Expression:
    """A string is a path."""
    match node:
        case str(path) | schema.Field(path):
            parts = (int(part[1:-1]) if part[0] == "[" else unquote(part) for part in _path_parts(path))
            return plan.Field(tuple(parts))
        case schema.Literal(list(scalars), value_type):
            return plan.ListOf(tuple(plan.Literal(scalar, value_type or None) for scalar in scalars))
        case schema.Literal(scalar, value_type):
            return plan.Literal(typing.cast(schema.Scalar, scalar), value_type or None)
        case schema.Parameter(name):
            return plan.Parameter(name)
        case schema.List(items):
            return plan.ListOf(tuple(map(_expression, items)))
        case schema.Compare(operator, left, right):
            return plan.Compare(operator, _expression(left), _expression(right))
        case schema.In(left, options, negated):
            return plan.In(_expression(left), _expression(options), negated)
        case schema.IsNull(value, negated):
            return plan.IsNull(_expression(value), negated)
        case schema.Matches(value, pattern):
            return plan.Matches(_expression(value), _expression(pattern))
        case schema.Between(value, start, end):
            return plan.Between(_expression(value), _expression(start), _expression(end))
        case schema.Not(item):
            return plan.Not(_expression(item))
        case schema.And(items):
            return plan.logic("and", list(map(_expression, items)))
        case schema.Or(items):
            return plan.logic("or", list(map(_expression, items)))
        case schema.Arithmetic(operators, items):
            return plan.arithmetic(tuple(operators), tuple(map(_expression, items)))
        case schema.Negate(item):
            return plan.negation(_expression(item))
        case schema.Call(function, arguments):
            return plan.Call(function, tuple(map(_expression, arguments)))
    raise AssertionError(node)


def _column(column: str | schema.FieldColumn | schema.AggregateColumn | schema.ExpressionColumn) -> Column:
    match column:
        case schema.FieldColumn(path, alias):
            return Column(_expression(path), _optional(alias))
        case schema.AggregateColumn(name, alias):
            return Column(plan.Field((name,)), _optional(alias))
        case schema.ExpressionColumn(expression, name):
            return Column(_expression(expression), name)
    return Column(_expression(column), None)


def _aggregate(aggregate: schema.Aggregate) -> Column:
    arguments = (aggregate.arguments or []) if aggregate.path is UNSET else [schema.Field(aggregate.path)]
    return Column(plan.Call(aggregate.function, tuple(map(_expression, arguments))), aggregate.alias)


def _sort_key(key: schema.SortKey) -> plan.SortKey:
    expression = key.expression if key.path is UNSET else key.path
    assert expression is not UNSET
    return plan.SortKey(_expression(expression), key.direction == "desc")


def _step(term: schema.Term) -> plan.Step:
    predicate = _expression(term.predicate)
    if isinstance(term, schema.EventTerm):
        return plan.Step(term.relation, _optional(term.bind), predicate)
    if isinstance(term, schema.AbsenceUntilTerm):
        return plan.Step("then", _optional(term.until.bind), _expression(term.until.predicate), predicate)
    return plan.Step("then", None, None, predicate)


def _duration(amount: schema.Amount) -> Expression:
    return plan.Literal(amount, "duration") if isinstance(amount, str) else _expression(amount)


def _optional_duration(amount: schema.Amount | UnsetType) -> Expression | None:
    return None if amount is UNSET else _duration(amount)


def _optional(name: str | UnsetType) -> str | None:
    return None if name is UNSET else name

"""Estimate from a query's plan what one event can cost it.

Work is counted in the units of `expressions/prices.py`, which gives each field a weight for each of its
bytes. Most queries are light: even the largest record costs them little. A heavy query measures each event
before it handles it, counts the work of `any` and `all` as they run, and stops at the limit. The count
depends only on the query and the event, so a replay stops at the same place.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import LimitError, TailwatchError
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.language.expressions.fields import Fields, find
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.prices import (
    COPY,
    OPERATION,
    SCAN,
    Prices,
    Weighed,
    by_size_of_list,
    rough_size,
)
from tailwatch.pipeline.language.expressions.quantifiers import Budget
from tailwatch.pipeline.language.expressions.regexes import Regexes
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.limits import Limits

_LIGHT_WEIGHT, _LIGHT_OPERATIONS = 1024, 1000
_WHOLE_EVENT: list[plan.Path] = [("resource",), ("previous",), ("payload",), ("insight",)]


class Cost(NamedTuple):
    """The units of work that a query spends on one event."""

    fixed: int
    """The work for any event, whatever its size."""
    per_byte: int
    """The most work for each byte of the fields that the query reads."""
    check: Callable[[Any], None] | None = None
    """Only a heavy query has this. It raises LimitError if an event or a resource would cost too much."""


def refuse_costly_plan(query: plan.Plan, parameters: Mapping[str, Any], limits: Limits) -> None:
    """This runs before the plan is compiled, because compiling already evaluates the constants."""
    work = 0
    sizes = {name: rough_size(value) for name, value in parameters.items()}  # values of any JSON type
    for leaf, weight in _weights(query, prices := Prices()):
        if isinstance(leaf, plan.Parameter):
            work += weight * sizes.get(leaf.name, 0)
        elif not isinstance(leaf, plan.Field):
            work += weight * prices.size_of(leaf)
        if work > limits.work:
            message = (
                "the query does too much with its parameters and constants; use each large one only once"
            )
            raise TailwatchError("resource_limit", message, leaf.place)
    for stage in query.stages:
        if isinstance(stage, plan.Project):
            values = sum(_values_in(column.expression) for column in stage.columns)
            if values > limits.row_values:
                message = f"a row may be made of {limits.row_values:,} values, and this has {values:,}"
                raise TailwatchError("resource_limit", message, stage.place)


def cost_of(
    query: plan.Plan, parameters: Parameters, fields: Fields, regexes: Regexes, limits: Limits, budget: Budget
) -> Cost:
    """If the query is heavy, this also gives its loops their `budget`."""
    weights = list(_weights(query, prices := Prices(parameters, regexes, by_size_of_list)))
    fixed = OPERATION * sum(1 for _ in plan.nodes(query))
    fixed += sum(weight * prices.size_of(leaf) for leaf, weight in weights if isinstance(leaf, plan.Call))
    per_byte = sum(weight for _, weight in _reads(query, weights, fields))
    is_linear = not any(isinstance(leaf, plan.Quantified) for leaf, _ in weights)
    if is_linear and per_byte <= _LIGHT_WEIGHT and fixed <= _LIGHT_OPERATIONS * OPERATION:
        return Cost(fixed, per_byte)
    budget.units = limits.work // max(_loops_in(query), 1)
    reads = _reads(query, list(_weights(query, Prices(parameters, regexes))), fields)
    return Cost(fixed, sum(weight for _, weight in reads), _checker(reads, limits.work))


def _reads(query: plan.Plan, weights: list[Weighed], fields: Fields) -> list[tuple[Evaluate, int]]:
    """Return a getter for each field of the source that the query works on, with the field's weight."""
    steps = {node.name for node in plan.nodes(query) if isinstance(node, plan.Step)}
    partners, by_path = plan.lookup_names(query), Counter[plan.Path]()
    for leaf, weight in weights:
        if isinstance(leaf, plan.Field) and weight:
            path = leaf.path[1:] if leaf.path[0] in steps else leaf.path
            if path and path[0] in partners:  # each partner is checked by itself, as a resource
                path = ("resource", *path[1:])
            for each in [path] if path else _WHOLE_EVENT:
                by_path[each] += weight
    return [(typed.evaluate, weight) for path, weight in by_path.items() if (typed := find(fields, path))]


def _loops_in(query: plan.Plan) -> int:
    """Count the outermost loops that run for one row. Those in an alias run at each use in `sort by`."""

    def outermost(node: plan.Node) -> int:
        return 1 if isinstance(node, plan.Quantified) else sum(map(outermost, node.children()))

    count, of_aliases = outermost(query), dict[object, int]()
    for stage in query.stages:
        if isinstance(stage, plan.Project):
            of_aliases = {column.alias: outermost(column) for column in stage.columns}
        elif isinstance(stage, plan.Sort):
            count += sum(of_aliases.get(field.path[0], 0) for field in plan.free_fields(stage))
    return count


def _checker(reads: list[tuple[Evaluate, int]], limit: int) -> Callable[[Any], None]:
    def check(row: Any) -> None:
        work = 0
        for get, weight in reads:
            work += weight * size_of(get(row))
            if work > limit:
                raise LimitError(
                    f"one event would cost more than {limit:,} units of work, so the query has stopped; use "
                    "fewer or simpler regular expressions and functions on large values, or raise limits.work"
                )

    return check


def _weights(query: plan.Plan, prices: Prices) -> Iterator[Weighed]:
    """Yield each field and constant, with the price of what the query does with it.

    The stages are visited from last to first, so that a column is charged for every later use of its name.
    """
    of_names: Counter[plan.Path] = Counter()
    for stage in reversed(query.stages):
        roots: list[Weighed] = []
        for child in stage.children():
            if isinstance(child, plan.Column):
                name = (child.alias,) if child.alias else getattr(child.expression, "path", ())
                roots.append((child.expression, COPY + of_names.pop(name, 0)))
            else:
                roots.append((child, SCAN if isinstance(stage, plan.Sort | plan.Match) else 0))
        for root in roots:
            for node, weight in prices.weights(*root):
                yield node, weight
                of_names[getattr(node, "path", ())] += weight


def _values_in(expression: plan.Expression) -> int:
    if isinstance(expression, plan.ListOf):
        return sum(map(_values_in, expression.items)) or 1
    if isinstance(expression, plan.Call) and expression.function in ("coalesce", "if"):
        return max(map(_values_in, expression.arguments), default=1)
    return 1

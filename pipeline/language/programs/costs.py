"""Estimate from a query's plan what one event can cost it.

Work is counted in units of about a nanosecond. Each operation has a price for each byte that it is given, and
a field's *weight* is the sum of the prices of all that the query does with it. Most queries are light: even
the largest record costs them little. A heavy query measures each event before it handles it, and stops at the
limit. The count depends only on the query and the event, so a replay stops at the same place.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import LimitError, TailwatchError
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.language.expressions.fields import Fields, find
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.regexes import Regexes
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.limits import Limits

_COPY, _SCAN, _WALK = 1, 4, 32
"""The prices per byte of copying a value, scanning a string, and walking a list or object in Python."""
_PRICES = {"length": 0, "coalesce": 0, "count": 0, "lower": _SCAN, "number": _SCAN, "timestamp": _SCAN}
_Constant = plan.Literal | plan.Parameter
_OPERATION = 100
_LIGHT_WEIGHT, _LIGHT_OPERATIONS = 1024, 1000
_ANY_EXPRESSION = 10_000
"""The price of a regular expression that has not been compiled yet."""
_WHOLE_EVENT: list[plan.Path] = [("resource",), ("previous",), ("payload",), ("insight",)]
_WILDCARDS = re.compile(r"[.\[(\\?*+]")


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
    sizes = {name: _rough_size(value) for name, value in parameters.items()}  # values of any JSON type
    for leaf, weight in _weights(query, lambda _: _ANY_EXPRESSION):
        if isinstance(leaf, plan.Parameter):
            work += weight * sizes.get(leaf.name, 0)
        elif isinstance(leaf, plan.Literal):
            work += weight * _rough_size(leaf.value)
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
    query: plan.Plan, parameters: Parameters, fields: Fields, regexes: Regexes, limits: Limits
) -> Cost:
    def price_of_regex(node: plan.Expression) -> int:
        text = (
            parameters.bind(node).value if isinstance(node, plan.Parameter) else getattr(node, "value", None)
        )
        return _price_of_regex(text, regexes.instructions_of(text)) if type(text) is str else _ANY_EXPRESSION

    steps = {node.name for node in plan.nodes(query) if isinstance(node, plan.Step)}
    by_path: Counter[plan.Path] = Counter()
    for leaf, weight in _weights(query, price_of_regex):
        if isinstance(leaf, plan.Field) and weight:
            path = leaf.path[1:] if leaf.path[0] in steps else leaf.path
            for each in [path] if path else _WHOLE_EVENT:
                by_path[each] += weight
    reads = [(typed.evaluate, weight) for path, weight in by_path.items() if (typed := find(fields, path))]
    operations, per_byte = sum(1 for _ in plan.nodes(query)), sum(weight for _, weight in reads)
    is_light = per_byte <= _LIGHT_WEIGHT and operations <= _LIGHT_OPERATIONS
    return Cost(operations * _OPERATION, per_byte, None if is_light else _checker(reads, limits.work))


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


def _price_of_regex(pattern: str, instructions: int) -> int:
    """RE2 keeps a thread for each partial match, and counted repeats such as {900} make many of those."""
    if "{" in pattern:
        return 2 * instructions
    longest_word = max(map(len, pattern.split("|")))
    return min(2 * instructions, longest_word + instructions // 64 + 8 * len(_WILDCARDS.findall(pattern)))


def _weights(
    query: plan.Plan, price_of_regex: Callable[[plan.Expression], int]
) -> Iterator[tuple[plan.Node, int]]:
    """Yield each field, parameter and literal, with the price of what the query does with it.

    The stages are visited from last to first, so that a column is charged for every later use of its name.
    """
    of_names: Counter[plan.Path] = Counter()
    for stage in reversed(query.stages):
        pending: list[tuple[plan.Node, int]] = []
        for child in stage.children():
            if isinstance(child, plan.Column):
                name = (child.alias,) if child.alias else getattr(child.expression, "path", ())
                pending.append((child.expression, _COPY + of_names.pop(name, 0)))
            else:
                pending.append((child, _SCAN if isinstance(stage, plan.Sort | plan.Match) else 0))
        while pending:
            node, weight = pending.pop()
            if isinstance(node, plan.Field | plan.Parameter | plan.Literal):
                yield node, weight
                of_names[getattr(node, "path", ())] += weight
            else:
                pending += _operands(node, weight, price_of_regex)


def _operands(
    node: plan.Node, weight: int, price_of_regex: Callable[[plan.Expression], int]
) -> list[tuple[plan.Node, int]]:
    """Return the operands and their weights. They inherit `weight` only if the result can be as large."""
    match node:
        case plan.Matches(value, pattern):
            return [(value, price_of_regex(pattern)), (pattern, _COPY)]
        case plan.Compare(_, left, right):
            price = _COPY if isinstance(left, _Constant) or isinstance(right, _Constant) else _WALK
        case plan.In(value, options):
            listed = options.items if isinstance(options, plan.ListOf) else ()
            fields = sum(not isinstance(each, _Constant) for each in listed)
            return [(value, _COPY + _WALK * fields), (options, _WALK)]
        case plan.Call(function):
            passes_it_on = function in ("coalesce", "lower", "version", "min", "max")
            price = _PRICES.get(function, _WALK) + weight * passes_it_on
        case plan.ListOf() | plan.SortKey():
            price = weight
        case _:
            price = 0
    return [(child, price) for child in node.children()]


def _rough_size(value: Any) -> int:
    if type(value) is list:
        return sum(len(each) + 3 if type(each) is str else 8 for each in value)
    if type(value) is dict:
        return sum(len(each) for each in value.values() if type(each) is str)
    return len(value) if type(value) is str else 8


def _values_in(expression: plan.Expression) -> int:
    if isinstance(expression, plan.ListOf):
        return sum(map(_values_in, expression.items)) or 1
    if isinstance(expression, plan.Call) and expression.function == "coalesce":
        return max(map(_values_in, expression.arguments), default=1)
    return 1

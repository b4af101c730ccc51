"""The functions of the language, apart from `changed` and the aggregates."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import Place, TailwatchError, did_you_mean
from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.basics.values import Timestamp, Value, parse_version, within_float_range
from tailwatch.pipeline.language.expressions.comparisons import equal
from tailwatch.pipeline.language.expressions.typed import (
    ANY,
    BOOLEAN,
    LIST,
    NUMBER,
    ONLY_NULL,
    STRING,
    TIMESTAMP,
    VERSION,
    Kinds,
    Typed,
    derived,
    require,
)
from tailwatch.pipeline.language.syntax.plan import Call

AGGREGATES = ("count", "count_if", "count_distinct", "min", "max", "sum", "avg", "p50", "p95")

_INSTEAD = {
    **dict.fromkeys(
        ("now", "ago", "today", "current_timestamp", "current_date", "getdate"),
        ": a replay must give the same answer. In a view, write age(resource) > 1h or age(TIMESTAMP) > 1h;"
        " on events, use event.time, a window or for",
    ),
    "random": ": a replay must give the same answer",
    **dict.fromkeys(("case", "iff", "iif"), "; write if(CONDITION, A, B)"),
}
"""Advice for the functions of other languages."""

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][+-]?[0-9]++)?").fullmatch


def _version(text: Value) -> Value:
    return parse_version(text) if type(text) is str else None


def _timestamp(text: Value) -> Value:
    time = parse_time(text) if type(text) is str else None
    return None if time is None else Timestamp(time)


def _length(value: Value) -> Value:
    return len(value) if type(value) in (str, list) else None


def _lower(text: Value) -> Value:
    return text.lower() if type(text) is str else None


def _number(value: Value) -> Value:
    if type(value) in (int, float):
        return value
    match = _JSON_NUMBER(value) if type(value) is str else None
    if match is None or not within_float_range(float(value)):
        return None
    return float(value) if match.lastindex else int(value)


class _Unary(NamedTuple):
    """A function of one argument. `advice` ends the error for an argument of the wrong type."""

    apply: Callable[[Value], Value]
    takes: Kinds
    gives: Kinds
    advice: str = ""


_UNARY = {
    "version": _Unary(_version, STRING, VERSION, '; put it in quotes, as in version("4.10")'),
    "timestamp": _Unary(_timestamp, STRING, TIMESTAMP),
    "length": _Unary(_length, STRING | LIST, NUMBER),
    "lower": _Unary(_lower, STRING, STRING),
    "number": _Unary(_number, STRING | NUMBER, NUMBER),
}
FUNCTIONS = (*_UNARY, "contains", "coalesce", "changed")


def check_known(node: Call) -> None:
    name = node.function
    if name in AGGREGATES:
        message = f"{name} is an aggregate: give it a name in summarize, and use that name here"
        raise TailwatchError("type_error", message, node.place)
    if name not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS + AGGREGATES) or f"; the functions are {', '.join(FUNCTIONS)}"
        hint = _INSTEAD.get(name.lower(), hint)
        raise TailwatchError("unsupported_capability", f"there is no function {name}{hint}", node.place)


def check_arity(node: Call, count: int) -> None:
    if len(node.arguments) != count:
        message = f"{node.function} takes {'one argument' if count == 1 else 'two arguments'}"
        raise TailwatchError("type_error", message, node.place)


def call(node: Call, arguments: Sequence[Typed]) -> Typed:
    if node.function == "coalesce":
        return _coalesce(arguments, node.place)
    if node.function == "contains":
        check_arity(node, 2)
        return _contains(arguments[0], arguments[1], node.place)
    check_arity(node, 1)
    apply, takes, gives, advice = _UNARY[node.function]
    needs = f"{node.function} takes a {' or '.join(sorted(takes))}"
    get = require(arguments[0], takes, needs, node.place, advice).evaluate
    return derived(lambda row: apply(get(row)), gives, *arguments)


def _contains(whole: Typed, part: Typed, place: Place | None) -> Typed:
    get_whole = require(whole, STRING | LIST, "contains looks in a string or a list", place).evaluate
    if whole.kinds & LIST:
        get_part = require(part, ANY, "contains looks for a value", place).evaluate
    else:
        get_part = require(part, STRING, "contains looks in a string for a string", place).evaluate

    def evaluate(row: Any) -> Value:
        within, sought = get_whole(row), get_part(row)
        if sought is None:
            return None
        if type(within) is str:
            return type(sought) is str and sought in within
        return any(equal(item, sought) for item in within) if type(within) is list else None

    return derived(evaluate, BOOLEAN, whole, part)


def _coalesce(arguments: Sequence[Typed], place: Place | None) -> Typed:
    if not arguments:
        raise TailwatchError("type_error", "coalesce takes the values to choose from", place)
    others = ONLY_NULL.union(*[argument.kinds for argument in arguments if not argument.reading])
    arguments = [argument.fitted(others) for argument in arguments]
    getters = [argument.evaluate for argument in arguments]

    def evaluate(row: Any) -> Value:
        for get in getters:
            value = get(row)
            if value is not None:
                return value
        return None

    result = derived(evaluate, ONLY_NULL.union(*[argument.kinds for argument in arguments]), *arguments)
    result.parameter = next((argument.parameter for argument in arguments if argument.parameter), None)
    return result

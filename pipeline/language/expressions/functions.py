"""Check and compile the calls of functions, apart from `changed`, `lag` and the aggregates."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import Place, TailwatchError, did_you_mean
from tailwatch.pipeline.basics.values import Value, parse_version
from tailwatch.pipeline.basics.zones import zone_named, zone_names
from tailwatch.pipeline.language.expressions import scalars
from tailwatch.pipeline.language.expressions.comparisons import equal
from tailwatch.pipeline.language.expressions.regexes import Regexes
from tailwatch.pipeline.language.expressions.typed import (
    ANY,
    BOOLEAN,
    DURATION,
    LIST,
    NUMBER,
    ONLY_NULL,
    STRING,
    TIMESTAMP,
    VERSION,
    Evaluate,
    Kinds,
    Typed,
    derived,
    misfit,
    require,
    types_of,
)
from tailwatch.pipeline.language.expressions.uses import Uses
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Call

AGGREGATES = tuple(
    "count count_if count_distinct min max sum avg p50 p95 p99 percentile collect last".split()
)

_INSTEAD = {
    **dict.fromkeys(
        ("now", "ago", "today", "current_timestamp", "current_date", "getdate"),
        ": a replay must give the same answer. In a view, write age(resource) > 1h or age(TIMESTAMP) > 1h;"
        " on events, use event.time, a window or for",
    ),
    "random": ": a replay must give the same answer",
    **dict.fromkeys(("ceil", "ceiling"), "; write -floor(-x)"),
    **dict.fromkeys(("case", "iff", "iif"), "; write if(CONDITION, A, B)"),
}
"""Advice for the functions of other languages."""

_COUNTS = ("no", "one", "two", "three")


class _Plain(NamedTuple):
    """A function that gives null unless each argument has a type that it takes."""

    apply: Callable[..., Value]
    takes: tuple[Kinds, ...]
    gives: Kinds
    advice: str = ""
    """This ends the error for an argument of the wrong type."""
    optional: int = 0
    """How many of the last arguments may be left out."""


_READ_NUMBER = "; number() reads a number from a string"
_READ_TIME = "; timestamp() reads a time from a string"
_CONVERSIONS = ("version", "timestamp", "length", "lower", "number")
"""These are used to probe a field whose type varies, so data of another type is no cause for a warning."""
_PLAIN = {
    "version": _Plain(parse_version, (STRING,), VERSION, '; put it in quotes, as in version("4.10")'),
    "timestamp": _Plain(scalars.timestamp, (STRING,), TIMESTAMP),
    "length": _Plain(len, (STRING | LIST,), NUMBER),
    "lower": _Plain(str.lower, (STRING,), STRING),
    "upper": _Plain(str.upper, (STRING,), STRING),
    "starts_with": _Plain(str.startswith, (STRING, STRING), BOOLEAN),
    "number": _Plain(scalars.number, (STRING | NUMBER,), NUMBER),
    "round": _Plain(scalars.rounded, (NUMBER, NUMBER), NUMBER, _READ_NUMBER, optional=1),
    "floor": _Plain(scalars.floor, (NUMBER,), NUMBER, _READ_NUMBER),
    "abs": _Plain(scalars.magnitude, (NUMBER | DURATION,), NUMBER | DURATION, _READ_NUMBER),
}
FUNCTIONS = (
    *_PLAIN,
    *"contains coalesce if concat string extract hour weekday changed any all lag age".split(),
)


def check_known(node: Call) -> None:
    name = node.function
    if name in AGGREGATES:
        message = f"{name} is an aggregate: give it a name in summarize, and use that name here"
        raise TailwatchError("type_error", message, node.place)
    if name not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS + AGGREGATES) or f"; the functions are {', '.join(FUNCTIONS)}"
        hint = _INSTEAD.get(name.lower(), hint)
        raise TailwatchError("unsupported_capability", f"there is no function {name}{hint}", node.place)


def check_arity(node: Call, most: int, optional: int = 0) -> None:
    if not most - optional <= len(node.arguments) <= most:
        counts = " or ".join(_COUNTS[most - optional : most + 1])
        message = f"{node.function} takes {counts} argument{'s' * (most > 1)}"
        raise TailwatchError("type_error", message, node.place)


def call(node: Call, arguments: Sequence[Typed], regexes: Regexes, uses: Uses) -> Typed:
    match node.function:
        case "coalesce":
            return _coalesce(arguments, node.place)
        case "contains":
            check_arity(node, 2)
            return _contains(arguments[0], arguments[1], node.place)
        case "if":
            check_arity(node, 3)
            uses.needs(node.arguments[0], arguments[0], BOOLEAN)
            return _if(arguments[0], arguments[1:], node.place)
        case "concat" | "string":
            if node.function == "string":
                check_arity(node, 1)
            elif not arguments:
                raise misfit("concat takes the values to join", node.place)
            return derived(_applied(scalars.joined, arguments, [ANY] * len(arguments)), STRING, *arguments)
        case "extract":
            check_arity(node, 2)
            pattern = _written(node.arguments[1], arguments[1], "extract takes a regular expression")
            function = _Plain(regexes.extractor(pattern, node.arguments[1].place), (STRING,), STRING)
        case "hour" | "weekday":
            check_arity(node, 2, optional=1)
            read = scalars.hour if node.function == "hour" else scalars.weekday
            zones = list(map(zone_of, node.arguments[1:], arguments[1:]))
            function = _Plain(lambda time: read(time, *zones), (TIMESTAMP,), NUMBER, _READ_TIME)
        case "any" | "all":
            raise misfit(f"write {node.function}(n in LIST where CONDITION)", node.place)
        case name:
            function = _PLAIN[name]
            check_arity(node, len(function.takes), function.optional)
    return _plain(node, function, arguments, uses)


def zone_of(node: plan.Expression, operand: Typed) -> tzinfo:
    name: str = _written(node, operand, "a time zone is a name").value
    if name not in zone_names():
        cities = {zone.rpartition("/")[2].lower(): zone for zone in sorted(zone_names())}
        hint = did_you_mean(cities.get(name.lower(), name), sorted(zone_names()), 0.7)
        advice = hint or '; write a name such as "Europe/Berlin" or "UTC"'
        raise misfit(f"there is no time zone {name[:80]!r}{advice}", node.place, operand)
    return zone_named(name)


def _written(node: plan.Expression, operand: Typed, needs: str) -> Typed:
    """Require a string that is not computed, so that an error about it cannot quote a secret."""
    if not isinstance(node, plan.Literal | plan.Parameter):
        raise misfit(f"{needs} in a string or a parameter", node.place)
    return require(operand, STRING, f"{needs} in a string", node.place)


def _plain(node: Call, function: _Plain, arguments: Sequence[Typed], uses: Uses) -> Typed:
    operands = []
    for written, argument, takes in zip(node.arguments, arguments, function.takes, strict=False):
        needs = f"{node.function} takes a {' or '.join(sorted(takes))}"
        operands.append(require(argument, takes, needs, node.place, function.advice))
        if node.function not in _CONVERSIONS:
            uses.needs(written, argument, takes - DURATION)
    gives = function.gives & operands[0].kinds if node.function == "abs" else function.gives
    return derived(_applied(function.apply, operands, function.takes), gives, *operands)


def _applied(apply: Callable[..., Value], operands: Sequence[Typed], takes: Sequence[Kinds]) -> Evaluate:
    inputs = [(each.evaluate, types_of(kinds)) for each, kinds in zip(operands, takes, strict=False)]
    if len(inputs) == 1:
        ((get, types),) = inputs
        return lambda row: apply(value) if type(value := get(row)) in types else None

    def evaluate(row: Any) -> Value:
        values = []
        for get, types in inputs:
            if type(value := get(row)) not in types:
                return None
            values.append(value)
        return apply(*values)

    return evaluate


def _if(condition: Typed, choices: Sequence[Typed], place: Place | None) -> Typed:
    if condition.kinds != ONLY_NULL:
        require(condition, BOOLEAN, "if takes a condition first", place, "; compare it with something")
    choices = _fitted_together(choices)
    test, then, otherwise = condition.evaluate, choices[0].evaluate, choices[1].evaluate
    return _one_of(lambda row: then(row) if test(row) is True else otherwise(row), choices, condition)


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
    arguments = _fitted_together(arguments)
    getters = [argument.evaluate for argument in arguments]

    def evaluate(row: Any) -> Value:
        for get in getters:
            value = get(row)
            if value is not None:
                return value
        return None

    return _one_of(evaluate, arguments)


def _fitted_together(choices: Sequence[Typed]) -> list[Typed]:
    others = ONLY_NULL.union(*[choice.kinds for choice in choices if not choice.reading])
    return [choice.fitted(others) for choice in choices]


def _one_of(evaluate: Evaluate, choices: Sequence[Typed], *others: Typed) -> Typed:
    result = derived(evaluate, ONLY_NULL.union(*[choice.kinds for choice in choices]), *choices, *others)
    result.parameter = next((choice.parameter for choice in choices if choice.parameter), None)
    return result

"""Comparisons, which are true, false or unknown (None)."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tailwatch.pipeline.basics.errors import Place
from tailwatch.pipeline.basics.ordering import version_key
from tailwatch.pipeline.basics.values import Value, Version, same_json, to_json
from tailwatch.pipeline.language.expressions.regexes import Search
from tailwatch.pipeline.language.expressions.typed import (
    BOOLEAN,
    DURATION,
    JSON,
    NUMBER,
    ONLY_NULL,
    ORDERED,
    STRING,
    TIMESTAMP,
    VERSION,
    Evaluate,
    Typed,
    derived,
    misfit,
    require,
)

Truth = bool | None
_NUMBERS = (int, float)
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def equal(a: Value, b: Value) -> Truth:
    kind = type(a)
    if kind is type(b):
        if kind is list or kind is dict:
            return same_json(to_json(a), to_json(b))
        if kind is Version:
            return version_key(a) == version_key(b)
        return None if a is None else bool(a == b)
    return bool(a == b) if kind in _NUMBERS and type(b) in _NUMBERS else None


def compare(symbol: str, left: Typed, right: Typed, place: Place | None) -> Typed:
    left, right = comparable(symbol, left, right, place)
    get_left, get_right, test = left.evaluate, right.evaluate, _OPERATORS[symbol]
    if right.is_constant and type(right.value) not in (list, dict, Version, type(None)):
        return derived(_against_constant(get_left, test, right.value), BOOLEAN, left, right)

    def equality(row: Any) -> Truth:
        same = equal(get_left(row), get_right(row))
        return None if same is None else test(same, True)

    def ordering(row: Any) -> Truth:
        return _in_order(test, get_left(row), get_right(row))

    return derived(equality if symbol in ("=", "!=") else ordering, BOOLEAN, left, right)


def among(value: Typed, options: Sequence[Typed], place: Place | None) -> Typed:
    """Compile `x in [a, b]`, which means `x = a or x = b`."""
    pairs = [comparable("=", value, option, place) for option in options]
    get = (pairs[0][0] if pairs else value).evaluate
    options = [option for _, option in pairs]
    if options and all(option.is_constant for option in options):
        for types in ((str,), _NUMBERS):
            if all(type(option.value) in types for option in options):
                return derived(_in_set(get, types, {option.value for option in options}), BOOLEAN, value)
    getters = [option.evaluate for option in options]

    def evaluate(row: Any) -> Truth:
        found = get(row)
        result: Truth = False
        for get_option in getters:
            same = equal(found, get_option(row))
            if same:
                return True
            if same is None:
                result = None
        return result

    return derived(evaluate, BOOLEAN, value, *options)


def between(value: Typed, start: Typed, end: Typed, place: Place | None) -> Typed:
    """The value is evaluated once. Evaluating it twice would double the work at each level of nesting."""
    value, start = comparable(">=", value, start, place)
    value, end = comparable("<", value, end, place)
    get, get_start, get_end = value.evaluate, start.evaluate, end.evaluate

    def evaluate(row: Any) -> Truth:
        found = get(row)
        from_start = _in_order(operator.ge, found, get_start(row))
        before_end = _in_order(operator.lt, found, get_end(row))
        return False if before_end is False else from_start and before_end

    return derived(evaluate, BOOLEAN, value, start, end)


def matches(value: Typed, search: Search, place: Place | None) -> Typed:
    get = require(value, STRING, "matches looks in a string", place).evaluate

    def evaluate(row: Any) -> Truth:
        text = get(row)
        return search(text.encode()) is not None if type(text) is str else None

    return derived(evaluate, BOOLEAN, value)


def _in_order(test: Callable[[Any, Any], bool], a: Value, b: Value) -> Truth:
    kind = type(a)
    if kind is not type(b):
        return test(a, b) if kind in _NUMBERS and type(b) in _NUMBERS else None
    if kind is Version:
        return test(version_key(a), version_key(b))
    return None if a is None or kind is list or kind is dict else test(a, b)


def _against_constant(get: Evaluate, test: Callable[[Any, Any], bool], constant: Value) -> Evaluate:
    types = _NUMBERS if type(constant) in _NUMBERS else (type(constant),)

    def evaluate(row: Any) -> Truth:
        value = get(row)
        return test(value, constant) if type(value) in types else None

    return evaluate


def _in_set(get: Evaluate, types: tuple[type, ...], options: set[Value]) -> Evaluate:
    def evaluate(row: Any) -> Truth:
        value = get(row)
        return value in options if type(value) in types else None

    return evaluate


def comparable(symbol: str, left: Typed, right: Typed, place: Place | None) -> tuple[Typed, Typed]:
    """Return both operands, fitted to each other's types, or raise an error if they can never be compared."""
    left, right = left.fitted(right.kinds), right.fitted(left.kinds)
    shared = left.kinds & right.kinds
    if shared and (symbol in ("=", "!=") or shared & ORDERED):
        return left, right
    if shared:
        raise misfit(f"lists and objects have = and != only, not {symbol}", place, left, right)
    if ONLY_NULL in (left.kinds, right.kinds):
        raise misfit("a comparison with null is never true; write `is null` or `is not null`", place)
    message = f"cannot compare {left.describe()} with {right.describe()}"
    raise misfit(f"{message}{_advice(left, right)}", place, left, right)


def _advice(left: Typed, right: Typed) -> str:
    kinds = {left.kinds, right.kinds}
    if VERSION in kinds:
        return '; put both sides in version(), as in version(FIELD) < version("1.28")'
    if kinds == {TIMESTAMP, JSON}:
        return "; JSON has no timestamps, so write timestamp(FIELD)"
    if kinds == {TIMESTAMP, STRING}:
        return "; write a timestamp without quotes, or use timestamp()"
    if kinds == {DURATION, NUMBER}:
        return "; give the number a unit, as in 90s"
    if STRING in kinds and NUMBER in kinds:
        return "; put the value in quotes, or use number()"
    return "; if the value is text, put it in quotes" if kinds & {STRING, JSON} else ""

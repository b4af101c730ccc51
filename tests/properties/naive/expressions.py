"""The value of an expression. A scope is a dict that holds the fields, nested as their paths are."""

import json
import operator
import re
from fractions import Fraction
from math import ceil

from tailwatch.pipeline.language.syntax import plan
from tests.properties.naive.values import (
    Span,
    Time,
    in_range,
    is_scalar,
    kind,
    order,
    read_release,
    read_span,
    read_time,
    same,
    sorted_by,
)

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def evaluate(node, scope):
    def of(child):
        return evaluate(child, scope)

    match node:
        case plan.Literal(value, "timestamp"):
            return read_time(value)
        case plan.Literal(value, "duration"):
            return read_span(value)
        case plan.Literal(value):
            return value
        case plan.Field(path):
            return follow(scope, path)
        case plan.ListOf(items):
            return [of(item) for item in items]
        case plan.Compare(sign, left, right):
            return _compare(sign, of(left), of(right))
        case plan.In(value, options, negated):
            found = _any([_compare("=", of(value), option) for option in of(options)])
            return _not(found) if negated else found
        case plan.IsNull(value, negated):
            return (of(value) is None) != negated
        case plan.Matches(value, pattern):
            as_in_re2 = re.sub(r"\$\Z", r"\\Z", of(pattern))  # Python's $ also matches before a last newline
            return bool(re.search(as_in_re2, of(value))) if kind(of(value)) == "string" else None
        case plan.Between(value, start, end):
            return _all([_compare(">=", of(value), of(start)), _compare("<", of(value), of(end))])
        case plan.Not(item):
            return _not(of(item))
        case plan.Logic(word, items):
            return (_all if word == "and" else _any)([of(item) for item in items])
        case plan.Arithmetic(signs, items):
            result = of(items[0])
            for sign, item in zip(signs, items[1:], strict=True):
                result = _calculate(sign, result, of(item))
            return result
        case plan.Negate(item):
            return -of(item) if kind(of(item)) == "number" else None
        case plan.Call("changed", (plan.Field(path),)):
            at = path.index("resource")
            event, rest = follow(scope, path[:at]), path[at + 1 :]
            before = event["previous"]
            return before is not None and not same(follow(before, rest), follow(event["resource"], rest))
        case plan.Call(function, arguments):
            return _call(function, [of(argument) for argument in arguments])
    raise NotImplementedError(node)


def holds(node, scope):
    return evaluate(node, scope) is True


def follow(value, path):
    for segment in path:
        if isinstance(segment, int):
            value = value[segment] if isinstance(value, list) and segment < len(value) else None
        else:
            value = value.get(segment) if isinstance(value, dict) else None
    return value


def aggregate(call, scopes):
    if not call.arguments:
        return len(scopes)
    values = [value for scope in scopes if (value := evaluate(call.arguments[0], scope)) is not None]
    scalars = sorted_by(filter(is_scalar, values), lambda value: [value])
    match call.function:
        case "count":
            return len(values)
        case "count_if":
            return sum(value is True for value in values)
        case "count_distinct":
            return sum(at == 0 or not same(value, scalars[at - 1]) for at, value in enumerate(scalars))
        case "min":
            return scalars[0] if scalars else None
        case "max":
            return scalars[-1] if scalars else None
    if spans := [value.ms for value in scalars if kind(value) == "duration"]:
        return Span(_measure(call.function, spans))
    numbers = [value for value in scalars if kind(value) == "number"]
    return _measure(call.function, numbers) if numbers else None


def _measure(function, ascending):
    if function in ("p50", "p95"):
        return ascending[ceil(Fraction(int(function[1:]), 100) * len(ascending)) - 1]
    exact = sum(map(Fraction, ascending)) / (len(ascending) if function == "avg" else 1)
    return _rounded_once(exact, all(isinstance(number, int) for number in ascending))


def _rounded_once(exact, from_integers):
    if in_range(exact) is None:
        return None
    return int(exact) if from_integers and exact.denominator == 1 else float(exact)


def _not(value):
    return not value if isinstance(value, bool) else None


def _any(values):
    if any(value is True for value in values):
        return True
    return False if all(value is False for value in values) else None


def _all(values):
    return _not(_any([_not(value) for value in values]))


def _compare(sign, a, b):
    if a is None or kind(a) != kind(b):
        return None
    if kind(a) == "version":
        return (_ORDERINGS | {"=": operator.eq, "!=": operator.ne})[sign](a.rank(), b.rank())
    if sign in ("=", "!="):
        return same(a, b) == (sign == "=")
    return _ORDERINGS[sign](order(a, b), 0) if is_scalar(a) else None


def _calculate(sign, a, b):
    match kind(a), sign, kind(b):
        case "number", "/", "number" if b == 0:
            return None
        case "number", _, "number" if isinstance(a, int) and isinstance(b, int):
            return _rounded_once(_OPERATIONS[sign](Fraction(a), b), from_integers=True)
        case "number", _, "number":
            return in_range(_OPERATIONS[sign](a, b))
        case "timestamp", "+" | "-", "duration":
            return Time(_OPERATIONS[sign](a.ms, b.ms))
        case "timestamp", "-", "timestamp":
            return Span(a.ms - b.ms)
    return None


def _call(function, arguments):
    match function, *arguments:
        case "version", str(text):
            return read_release(text)
        case "timestamp", str(text):
            return read_time(text)
        case "length", (str() | list()) as value:
            return len(value)
        case "contains", _, None:
            return None
        case "contains", list(items), wanted:
            return any(_compare("=", item, wanted) for item in items)
        case "contains", str(text), wanted:
            return isinstance(wanted, str) and wanted in text
        case "lower", str(text):
            return text.lower()
        case "number", value if kind(value) == "number":
            return value
        case "number", str(text) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?", text, re.ASCII):
            return in_range(json.loads(text))
        case "coalesce", *values:
            return next((value for value in values if value is not None), None)
    return None

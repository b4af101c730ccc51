"""The value of an expression. A scope is a dict that holds the fields, nested as their paths are."""

import json
import operator
import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from math import ceil, floor
from zoneinfo import ZoneInfo

from tailwatch.pipeline.language.syntax import plan
from tests.properties.naive.values import (
    EPOCH,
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
    written,
)

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATIONS["%"] = lambda a, b: Fraction(a) - int(Fraction(a) / Fraction(b)) * Fraction(b)
LAG = object()
"""Under this key, a window's scope has a function that gives an aggregate of an earlier window."""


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
        case plan.Quantified(word, name, elements, condition):
            if kind(of(elements)) != "list":
                return None
            return (any if word == "any" else all)(holds(condition, scope | {name: x}) for x in of(elements))
        case plan.Call("lag", (plan.Field((name,)), distance)):
            return scope[LAG](name, of(distance).ms)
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
    distinct = [value for at, value in enumerate(scalars) if at == 0 or not same(value, scalars[at - 1])]
    function, (constant, *_) = call.function, [*(evaluate(each, {}) for each in call.arguments[1:]), None]
    if function == "percentile":
        function = f"p{constant}"
    match function:
        case "collect":
            return distinct[:constant]
        case "last":
            return values[-1] if values else None
        case "count":
            return len(values)
        case "count_if":
            return sum(value is True for value in values)
        case "count_distinct":
            return len(distinct)
        case "min":
            return scalars[0] if scalars else None
        case "max":
            return scalars[-1] if scalars else None
    if spans := [value.ms for value in scalars if kind(value) == "duration"]:
        return Span(_measure(function, spans))
    numbers = [value for value in scalars if kind(value) == "number"]
    return _measure(function, numbers) if numbers else None


def _measure(function, ascending):
    if function.startswith("p"):
        return ascending[ceil(Fraction(function[1:]) / 100 * len(ascending)) - 1]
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
        case "number", "/" | "%", "number" if b == 0:
            return None
        case "number", "%", "number" if isinstance(a, float) or isinstance(b, float):
            return float(_OPERATIONS[sign](float(a), float(b)))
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
        case "if", condition, then, otherwise:
            return then if condition is True else otherwise
        case "upper", str(text):
            return text.upper()
        case "starts_with", str(text), str(prefix):
            return text[: len(prefix)] == prefix
        case "extract", str(text), pattern:
            return (found := re.search(pattern, text)) and found[1]
        case "concat" | "string", *values if all(value is not None for value in values):
            return "".join(each if isinstance(each, str) else _spelled(each) for each in written(values))
        case "hour" | "weekday", Time(ms), *zone:
            local = (EPOCH + timedelta(milliseconds=ms)).astimezone(ZoneInfo(*zone or ["UTC"]))
            return local.hour if function == "hour" else local.isoweekday()
        case "abs", Span(ms):
            return Span(abs(ms))
        case "abs" | "floor" | "round", *numbers if all(kind(each) == "number" for each in numbers):
            return {"abs": abs, "floor": _floor, "round": _round}[function](*numbers)
    return None


def _floor(number):
    return floor(number) if abs(number) < 1e21 else number


def _round(number, digits=0):
    scale = Fraction(10) ** digits
    exact = floor(abs(Fraction(str(number))) * scale + Fraction(1, 2)) / scale * (-1 if number < 0 else 1)
    return int(exact) if isinstance(number, int) or (digits <= 0 and abs(number) < 1e21) else float(exact)


def _spelled(value):
    """Compact JSON, in which equal values look alike."""
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_spelled(name)}:{_spelled(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e21:
        return str(int(value))
    if isinstance(value, float):
        return re.sub(
            r"e\+?(-?)0*",
            r"e\1",
            format(Decimal(repr(value)), "f") if 1e-5 <= abs(value) < 1 else repr(value),
        )
    return json.dumps(value, ensure_ascii=False)

"""Arithmetic on numbers and on times. An operation that has no answer gives null."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tailwatch.pipeline.basics.errors import Place
from tailwatch.pipeline.basics.times import EARLIEST, LATEST
from tailwatch.pipeline.basics.values import Duration, Timestamp, Value, within_float_range
from tailwatch.pipeline.language.expressions.typed import (
    DURATION,
    NUMBER,
    ONLY_NULL,
    STRING,
    TIMESTAMP,
    Kinds,
    Typed,
    derived,
    misfit,
    require,
)

_NUMBERS = (int, float)
_SIGNATURES = {
    "+": ((NUMBER, NUMBER, NUMBER), (TIMESTAMP, DURATION, TIMESTAMP)),
    "-": ((NUMBER, NUMBER, NUMBER), (TIMESTAMP, DURATION, TIMESTAMP), (TIMESTAMP, TIMESTAMP, DURATION)),
    "*": ((NUMBER, NUMBER, NUMBER),),
    "/": ((NUMBER, NUMBER, NUMBER),),
    "%": ((NUMBER, NUMBER, NUMBER),),
}


def _divide(a: float, b: float) -> float:
    return a // b if type(a) is int and type(b) is int and a % b == 0 else a / b


def _remainder(a: float, b: float) -> float:
    """The result has the sign of `a`, as in SQL. Python's own has the sign of `b`."""
    remainder = abs(a) % abs(b)
    return -remainder if a < 0 and remainder else remainder


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": _remainder,
}


def calculate(symbols: Sequence[str], operands: Sequence[Typed], place: Place | None) -> Typed:
    first = operands[0].fitted(NUMBER | TIMESTAMP)
    so_far = first
    steps = []
    for symbol, operand in zip(symbols, operands[1:], strict=True):
        operand = operand.fitted(NUMBER | TIMESTAMP | DURATION)
        so_far = Typed(first.evaluate, _result_kinds(symbol, so_far, operand, place))
        steps.append((symbol, operand.evaluate))
    get_first = first.evaluate

    def evaluate(row: Any) -> Value:
        result = get_first(row)
        for symbol, get in steps:
            result = _apply(symbol, result, get(row))
        return result

    result = derived(evaluate, so_far.kinds, *operands)
    if so_far.kinds != NUMBER and symbols[-1] == "-":
        result.parameter = operands[-1].parameter  # its type decided the result's type
    return result


def negate(operand: Typed, place: Place | None) -> Typed:
    get = require(operand, NUMBER, "- takes a number", place).evaluate
    return derived(lambda row: _apply("-", 0, get(row)), NUMBER, operand)


def _apply(symbol: str, a: Value, b: Value) -> Value:
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        try:
            result = _OPERATORS[symbol](a, b)
        except (ZeroDivisionError, OverflowError):
            return None
        return result if within_float_range(result) else None
    if type(a) is Timestamp and symbol in "+-":
        if type(b) is Duration:
            time = int(_OPERATORS[symbol](a, b) // 1)
            return Timestamp(time) if EARLIEST <= time <= LATEST else None
        if type(b) is Timestamp and symbol == "-":
            return Duration(a - b)
    return None


def _result_kinds(symbol: str, left: Typed, right: Typed, place: Place | None) -> Kinds:
    kinds = ONLY_NULL
    for left_kinds, right_kinds, result in _SIGNATURES[symbol]:
        if left.kinds & left_kinds and right.kinds & right_kinds:
            kinds |= result
    if kinds:
        return kinds
    message = f"cannot work out {left.describe()} {symbol} {right.describe()}"
    if (left.kinds | right.kinds) & (TIMESTAMP | DURATION):
        message += "; write TIMESTAMP + DURATION, TIMESTAMP - DURATION or TIMESTAMP - TIMESTAMP"
        message += ", and timestamp(FIELD) for a time in JSON"
    elif STRING in (left.kinds, right.kinds):
        message += "; number() reads a number from a string"
    raise misfit(message, place, left, right)

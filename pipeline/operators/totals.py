"""Exact sums. Floats are added as integers, so a sum is rounded once and never drifts as members leave."""

from tailwatch.pipeline.basics.values import Duration, Value, within_float_range
from tailwatch.pipeline.language.programs.program import Aggregate

Total = list[int]
"""Four numbers: the count of values, the sum of the integers, the count of floats, and their sum.

The sum of the floats is an integer, in units of the smallest float, 2 ** -1074.
"""

_SCALE = 1074


def new_total() -> Total:
    return [0, 0, 0, 0]


def add_to_total(total: Total, value: float, times: int = 1) -> Total:
    total[0] += times
    if type(value) is int or (type(value) is Duration and value.is_integer()):
        total[1] += times * int(value)
    else:
        numerator, denominator = value.as_integer_ratio()
        total[2] += times
        total[3] += times * numerator << (_SCALE + 1 - denominator.bit_length())
    return total


def merge_totals(a: Total, b: Total) -> Total:
    return [x + y for x, y in zip(a, b, strict=True)]


def total_result(total: Total, aggregate: Aggregate) -> Value:
    count, integers, floats, scaled = total
    if count == 0:
        return None
    divisor = count if aggregate.function == "avg" else 1
    result: float
    if floats == 0 and integers % divisor == 0:
        result = integers // divisor
    else:
        try:
            result = ((integers << _SCALE) + scaled) / (divisor << _SCALE)
        except OverflowError:
            return None
    if not within_float_range(result):
        return None
    return Duration(result) if aggregate.of_durations else result


def rank_of(aggregate: Aggregate, count: int) -> int:
    """The rank, counted from 1, of the value that is the minimum, maximum or percentile of `count` values."""
    return max(1, -(-count * aggregate.share.numerator // aggregate.share.denominator))

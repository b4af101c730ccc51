"""What the plain functions compute. Each is given values of the types that `functions.py` declares for it."""

import math
import re
from datetime import UTC, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal

import msgspec

from tailwatch.pipeline.basics.times import DAY, HOUR, parse_time
from tailwatch.pipeline.basics.values import Timestamp, Value, to_json, within_float_range
from tailwatch.pipeline.basics.zones import local_time

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][+-]?[0-9]++)?").fullmatch
_MOST_DIGITS = 400
"""No float has a digit this far from the decimal point."""
_ROUNDING = Context(prec=2 * _MOST_DIGITS, rounding=ROUND_HALF_UP)
_LARGE = 1e21
"""A whole float below this is written as an integer."""
_THURSDAY = 3
"""How many days 1 January 1970 came after a Monday."""
_encode = msgspec.json.Encoder(order="sorted").encode


def timestamp(text: str) -> Value:
    time = parse_time(text)
    return None if time is None else Timestamp(time)


def number(value: str | float) -> Value:
    if not isinstance(value, str):
        return value
    match = _JSON_NUMBER(value)
    if match is None or not within_float_range(float(value)):
        return None
    return float(value) if match.lastindex else int(value)


def rounded(value: float, digits: float = 0) -> Value:
    """Round the number as it is written, so that 2.675 gives 2.68 although its float is a little less."""
    if digits % 1 or not within_float_range(value):
        return None
    if type(value) is int and digits >= 0:
        return value
    unit = Decimal(1).scaleb(-int(max(-_MOST_DIGITS, min(digits, _MOST_DIGITS))))
    result = _ROUNDING.quantize(Decimal(repr(value)), unit)
    if type(value) is int or (digits <= 0 and abs(value) < _LARGE):
        return int(result) if within_float_range(int(result)) else None
    return float(result) + 0.0 if math.isfinite(float(result)) else None  # adding turns -0.0 into 0.0


def floor(value: float) -> Value:
    return math.floor(value) if abs(value) < _LARGE else value


def magnitude(value: float) -> Value:
    return type(value)(abs(value))


def joined(*values: Value) -> str:
    return "".join([value if type(value) is str else _as_text(to_json(value)) for value in values])


def _as_text(value: Value) -> str:
    """Equal values give equal text, as 1 and 1.0 do. Otherwise a replay could differ from the live run."""
    return value if type(value) is str else _encode(_canonical(value)).decode()


def _canonical(value: Value) -> Value:
    if type(value) is list:
        return value and [*map(_canonical, value)]
    if type(value) is dict:
        return value and {name: _canonical(each) for name, each in value.items()}
    return int(value) if type(value) is float and value.is_integer() and abs(value) < _LARGE else value


def hour(time: int, zone: tzinfo = UTC) -> int:
    return local_time(time, zone) % DAY // HOUR


def weekday(time: int, zone: tzinfo = UTC) -> int:
    return (local_time(time, zone) // DAY + _THURSDAY) % 7 + 1

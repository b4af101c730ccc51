"""The values that queries compute with: those of JSON, and timestamps, durations and versions."""

import re
import sys
from functools import lru_cache
from typing import Any

import msgspec

from tailwatch.pipeline.basics.times import format_time

Value = Any

_LARGEST_FLOAT = sys.float_info.max


class Timestamp(int):
    """Milliseconds since 1970."""

    __slots__ = ()


class Duration(float):
    """Milliseconds. Only an average has a fraction."""

    __slots__ = ()


class Version(str):
    """A version as normalised text. Versions compare by `ordering.version_key`."""

    __slots__ = ()


_IDENTIFIERS = r"[0-9A-Za-z_-]++(?:\.[0-9A-Za-z_-]++)*+"
_VERSION = re.compile(
    rf"v?([0-9]++(?:\.[0-9]++)*+)(?:-({_IDENTIFIERS}))?(?:\+(?:{_IDENTIFIERS})?)?"
).fullmatch


def parse_version(text: str) -> Version | None:
    """Return None if the text is no version. Results are cached, because a fleet runs few versions."""
    return (_remembered_version if len(text) < 64 else _parse_version)(text)


def _parse_version(text: str) -> Version | None:
    match = _VERSION(text)
    if match is None:
        return None
    numbers = [_trim_zeros(part) for part in match[1].split(".")]
    while len(numbers) > 3 and numbers[-1] == "0":
        numbers.pop()
    release = ".".join(numbers + ["0"] * (3 - len(numbers)))
    if match[2] is None:
        return Version(release)
    return Version(release + "-" + ".".join(map(_trim_zeros, match[2].split("."))))


_remembered_version = lru_cache(1024)(_parse_version)


def _trim_zeros(part: str) -> str:
    return (part.lstrip("0") or "0") if part.isdigit() else part


def to_json(value: Value) -> Any:
    """Convert a value to its delivered form. Objects already hold only JSON."""
    kind = type(value)
    if kind is Timestamp:
        return format_time(value)
    if kind is Duration:
        return int(value) if value.is_integer() else float(value)
    if kind is Version:
        return str(value)
    if kind is list:
        return [to_json(item) for item in value]
    return value


_encode = msgspec.json.Encoder(enc_hook=str).encode


def size_of(value: Value) -> int:
    """Estimate a value's size as JSON. Storing and loading the value does not change the result."""
    return len(value) if type(value) is str else len(_encode(value))


def same_json(a: Any, b: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but not true. Python's `==` takes True for 1."""
    return a is b or (a == b and _booleans_agree(a, b))


def identical(a: Any, b: Any) -> bool:
    """Whether no query can tell two values apart. Even 1 and 1.0 differ, since totals count them apart."""
    return a is b or (a == b and _encode(a) == _encode(b))


def _booleans_agree(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is dict:
        return all(_booleans_agree(value, b[key]) for key, value in a.items())
    if type(a) is list:
        return all(map(_booleans_agree, a, b))
    return (type(a) is bool) == (type(b) is bool)


def within_float_range(number: float) -> bool:
    return -_LARGEST_FLOAT <= number <= _LARGEST_FLOAT

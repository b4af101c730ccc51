"""Check the values of a query's parameters, and find their types."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.basics.values import Duration, Timestamp, Value, within_float_range
from tailwatch.pipeline.language.expressions.typed import LIST, Typed, constant
from tailwatch.pipeline.language.syntax.plan import Parameter

_TAGS = {"timestamp": Timestamp, "duration": Duration, "string": str}


def from_command_line(text: str) -> Any:
    """Convert a `--param` value to a parameter. Its spelling alone decides its type."""
    try:
        value = msgspec.json.decode(text)
    except msgspec.ValidationError:
        return float("inf")
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        moment = _time_or_duration(text)
        return {type(moment).__name__.lower(): text} if moment is not None else text
    return {"string": value} if isinstance(value, str) else value


class Parameters:
    """Binds each `$name` to its given JSON value.

    A plain string is read as a timestamp or duration where the query needs one. The tagged forms
    `{"timestamp": "..."}`, `{"duration": "5m"}` and `{"string": "5m"}` have one type everywhere.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        self._used: dict[str, Typed] = {}

    def bind(self, node: Parameter) -> Typed:
        name = node.name
        if name not in self._used:
            if name not in self._given:
                message = f"the parameter ${name} has no value{did_you_mean(name, self._given, 0.75)}"
                raise TailwatchError("invalid_parameter", message, node.place)
            self._used[name] = _bind(name, self._given[name], node)
        return self._used[name]

    def types(self) -> dict[str, str]:
        return {name: _type_name(typed.chosen or typed) for name, typed in self._used.items()}


def _bind(name: str, given: Any, node: Parameter) -> Typed:
    value = _untag(given) if isinstance(given, dict) else given
    if not (_is_legal(value) or type(value) in (bool, Timestamp, Duration) or _is_legal_list(value)):
        raise TailwatchError(
            "invalid_parameter",
            f"${name} must be a string, a finite number, a boolean, a timestamp, a duration, "
            "or a list of only strings or only numbers",
            node.place,
        )
    typed = constant(value, name)
    if isinstance(given, str) and (moment := _time_or_duration(given)) is not None:
        typed.reading = constant(moment, name)
    return typed


def _untag(given: dict[str, Any]) -> Value:
    if len(given) != 1:
        return None
    ((tag, text),) = given.items()
    if not isinstance(text, str):
        return None
    value = text if tag == "string" else _time_or_duration(text)
    return value if type(value) is _TAGS.get(tag) else None


def _time_or_duration(text: str) -> Timestamp | Duration | None:
    if (time := parse_time(text)) is not None:
        return Timestamp(time)
    duration = parse_duration(text)
    return None if duration is None else Duration(duration)


def _is_legal(value: Value) -> bool:
    if type(value) is str:
        return not any("\ud800" <= character <= "\udfff" for character in value)
    return type(value) in (int, float) and within_float_range(value)


def _is_legal_list(value: Value) -> bool:
    return type(value) is list and all(map(_is_legal, value)) and len({type(v) is str for v in value}) <= 1


def _type_name(typed: Typed) -> str:
    if typed.kinds == LIST:
        return "number[]" if typed.value and type(typed.value[0]) is not str else "string[]"
    (kind,) = typed.kinds
    return kind

"""Turn the values that Kafka Connect and Debezium encode, such as decimals and dates, into plain JSON.

A schema, whether Connect's or Avro's, is compiled once into a function that converts a value of it. A value
that is not of the form that its schema promises is left as it is.
"""

from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from tailwatch.pipeline.basics.values import within_float_range
from tailwatch.pipeline.decoding.records import JSON_ERRORS, UnreadableError
from tailwatch.pipeline.decoding.wrapping import check_nesting

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_CONNECT, _TIME = "org.apache.kafka.connect.data.", "io.debezium.time."
_LARGEST_DECIMAL_BYTES = 1024

PLACEHOLDER = "__debezium_unavailable_value"
"""What Debezium writes for a large value that did not change. An array of numbers has its bytes instead."""
_PLACEHOLDER_NUMBERS = list(PLACEHOLDER.encode())


def decimal_number(number: Decimal) -> int | float | str:
    """A whole number stays exact. One that is too large for any query to compute with becomes text."""
    if not within_float_range(float(number)):
        return str(number)
    return int(number) if number == number.to_integral_value() else float(number)


def timestamp_text(nanoseconds: int) -> str:
    """RFC 3339 in UTC, with 3, 6 or 9 digits. PostgreSQL's infinities arrive as times out of range."""
    seconds, fraction = divmod(nanoseconds, _SECOND)
    try:
        moment = _EPOCH + timedelta(seconds=seconds)
    except OverflowError:
        return "infinity" if seconds > 0 else "-infinity"
    return f"{moment.isoformat()[:19]}{_fraction(fraction)}Z"


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000").removesuffix("000")


def _date_text(nanoseconds: int) -> str:
    return timestamp_text(nanoseconds).partition("T")[0]


def _time_text(nanoseconds: int) -> str:
    """The hours are not limited to a day, since MySQL's TIME is also a signed duration."""
    seconds, fraction = divmod(abs(nanoseconds), _SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (nanoseconds < 0) + clock + (_fraction(fraction) if fraction else "")


def _counted(write: Callable[[int], str], unit: int) -> Convert:
    return lambda value: write(value * unit) if type(value) is int else value


def _decimal(scale: Any, unscaled: Any) -> Any:
    """Connect writes a decimal's digits as a big-endian signed integer, which JSON has in base64."""
    if not isinstance(unscaled, str | bytes):
        return unscaled
    try:
        digits = b64decode(unscaled, validate=True) if isinstance(unscaled, str) else unscaled
        if len(digits) > _LARGEST_DECIMAL_BYTES:
            return unscaled
        return decimal_number(Decimal(f"{int.from_bytes(digits, signed=True)}e{-int(scale)}"))
    except (ValueError, TypeError, ArithmeticError):
        return unscaled


def _variable_decimal(value: Any) -> Any:
    return _decimal(value.get("scale"), value.get("value")) if type(value) is dict else value


def _json(value: Any) -> Any:
    if type(value) is not str:
        return value
    try:
        check_nesting(value.encode())
        return msgspec.json.decode(value)
    except (UnreadableError, *JSON_ERRORS):
        return value


_BY_NAME: dict[str, Convert] = {
    f"{_CONNECT}Date": _counted(_date_text, _DAY),
    f"{_CONNECT}Time": _counted(_time_text, 10**6),
    f"{_CONNECT}Timestamp": _counted(timestamp_text, 10**6),
    f"{_TIME}Date": _counted(_date_text, _DAY),
    f"{_TIME}Time": _counted(_time_text, 10**6),
    f"{_TIME}MicroTime": _counted(_time_text, 1000),
    f"{_TIME}NanoTime": _counted(_time_text, 1),
    f"{_TIME}Timestamp": _counted(timestamp_text, 10**6),
    f"{_TIME}MicroTimestamp": _counted(timestamp_text, 1000),
    f"{_TIME}NanoTimestamp": _counted(timestamp_text, 1),
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
    "io.debezium.data.Json": _json,
}


def for_connect(schema: Any) -> Convert | None:
    """Compile the `schema` that Connect's JSON converter writes. None means that nothing needs converting."""
    if type(schema) is not dict:
        return None
    if logical := _logical(schema.get("name"), schema.get("parameters")):
        return logical
    fields = {str(field.get("field")): for_connect(field) for field in _fields(schema)}
    return _struct(fields) or _elements(for_connect(schema.get("items") or schema.get("values")))


def for_avro(schema: Any, named: dict[str, Convert | None]) -> Convert | None:
    """Compile a schema that fastavro has parsed. `named` collects its records, for later mentions by name."""
    if isinstance(schema, str):
        return named.get(schema)
    if isinstance(schema, list):
        branches = [for_avro(branch, named) for branch in schema if branch != "null"]
        return branches[0] if len(branches) == 1 else None
    convert = _logical(schema.get("connect.name") or schema.get("name"), schema.get("connect.parameters"))
    if convert is None:
        fields = {field["name"]: for_avro(field["type"], named) for field in _fields(schema)}
        inner = schema.get("items") or schema.get("values")
        convert = _struct(fields) or _elements(inner and for_avro(inner, named))
    if "name" in schema:
        named[schema["name"]] = convert
    return convert


def _logical(name: Any, parameters: Any) -> Convert | None:
    if name == f"{_CONNECT}Decimal":
        return partial(_decimal, parameters.get("scale") if type(parameters) is dict else 0)
    return _BY_NAME.get(str(name))


def _fields(schema: dict[str, Any]) -> list[dict[str, Any]]:
    fields = schema.get("fields")
    return [field for field in fields if type(field) is dict] if type(fields) is list else []


def _struct(fields: dict[str, Convert | None]) -> Convert | None:
    converted = [(name, convert) for name, convert in fields.items() if convert]

    def struct(value: Any) -> Any:
        for name, convert in converted if type(value) is dict else ():
            if value.get(name) is not None:
                value[name] = convert(value[name])
        return value

    return struct if converted else None


def _elements(convert: Convert | None) -> Convert | None:
    if convert is None:
        return None

    def elements(value: Any) -> Any:
        if type(value) is dict:
            return {name: convert(each) for name, each in value.items()}
        return list(map(convert, value)) if type(value) is list and value != _PLACEHOLDER_NUMBERS else value

    return elements

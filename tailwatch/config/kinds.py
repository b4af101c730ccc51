"""The types of the configuration's values, such as durations, sizes and secrets, with their validators."""

import os
import re
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
)

from tailwatch.config.absent import AbsentSecret, are_secrets_optional, is_excused
from tailwatch.config.text import read_text
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time, from_datetime, parse_duration, parse_time

MAX_NAME = 128
_TIME_FORM = "a timestamp has a time and a zone, such as 2026-05-14T15:30:00Z"
_SIZE = r"([1-9][0-9]{0,15}) ?(?:([KMGT])(i?))?B?"
_TIMESTAMP = r"[0-9]{4}-[0-9]{2}-[0-9]{2}.+"
_TOPIC = r"[A-Za-z0-9._-]{1,200}"
_ADDRESS = r"(?:\[[0-9A-Fa-f:.]+\]|[^\s:/@\[\]]+):([0-9]{1,5})"
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def _duration(value: Any) -> int:
    duration = parse_duration(value) if isinstance(value, str) else None
    if not duration or duration > 2**53:
        raise ValueError('write a duration as a whole number above 0 with ms, s, m, h or d, such as "7d"')
    return duration


def _size(value: Any) -> int:
    match = re.fullmatch(_SIZE, str(value))
    if match is None:
        raise ValueError('write a size as a whole number of bytes, or with a unit, such as "20GiB"')
    size: int = int(match[1]) * (1024 if match[3] else 1000) ** " KMGT".index(match[2] or " ")
    return size


def _local_path(value: Path, info: ValidationInfo) -> Path:
    base: Path = info.context or Path()
    if re.search(r"[\x00-\x1f]", str(value)):
        raise ValueError("the path has a control character; put a path with backslashes in 'single quotes'")
    try:
        return base / value.expanduser()
    except RuntimeError:
        raise ValueError("the path begins with ~, but there is no such home directory") from None


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a whole number")
    return value


def _secret(value: Any, info: ValidationInfo) -> Any:
    match value:
        case {"env": str(name), **rest} if not rest:
            # CI services set a secret that a job may not have to the empty string.
            if are_secrets_optional() and not os.environ.get(name):
                return AbsentSecret(f"the variable {name} is not set")
            if name not in os.environ:
                raise ValueError(f"the variable {name} is not set")
            return os.environ[name]
        case {"file": str(name), **rest} if not rest:
            if is_excused(path := _local_path(Path(name), info)):
                return AbsentSecret(f"the file {path} cannot be read")
            try:
                return read_text(path, "secret file").rstrip("\n")
            except TailwatchError as error:
                raise ValueError(error.message) from None
        case str():
            return value
    raise ValueError('write a secret as "text", { env = "NAME" } or { file = "PATH" }')


def _time(value: date) -> int:
    if not isinstance(value, datetime) or value.tzinfo is None:
        raise ValueError(_TIME_FORM)
    return from_datetime(value)


def _read_time(value: Any) -> int | None:
    if isinstance(value, str):
        return parse_time(value.replace(" ", "T", 1))  # TOML allows the space where there are no quotes
    return _time(value) if isinstance(value, date) else None


def _timestamp(value: Any) -> int:
    if (time := _read_time(value)) is None:
        raise ValueError(_TIME_FORM)
    return time


def _start(value: Any) -> Any:
    if value in ("earliest", "now"):
        return value
    if (time := _read_time(value)) is None:
        raise ValueError(f'write "earliest", "now" or a timestamp; {_TIME_FORM}')
    return time


def _parameter(value: Any) -> Any:
    return {"timestamp": format_time(_time(value))} if isinstance(value, date) else value


def switch(value: Any) -> bool | None:
    """Read a boolean in words such as "true", "yes" or "off". Return None for anything else."""
    return _SWITCH.get(str(value).lower())


def split_list(value: Any) -> Any:
    """Split a string at its commas, so that an environment variable can give a list."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def topic_name(name: str) -> str:
    if not re.fullmatch(_TOPIC, name) or name in (".", ".."):
        raise ValueError("a topic's name has up to 200 letters, digits, dots, dashes and underscores")
    return name


def _address(value: str) -> str:
    match = re.fullmatch(_ADDRESS, value)
    if not match or int(match[1]) > 65535:
        raise ValueError('write an address as "host:port", without a scheme')
    return value


def _name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise ValueError(f"a name has 1 to {MAX_NAME} printable characters")
    return name


@dataclass(frozen=True)
class Shorthand(BeforeValidator):
    """A validator that accepts a shorter form of a value, and adds that form to the JSON Schema."""

    form: str = "string"
    """The JSON type of the shorter form, or `item` for one element of the list, or `names` for a list."""

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        whole = handler(core)
        if self.form == "names":
            names = {"type": "array", "items": {"type": "string"}, "minItems": 1}
            return {"anyOf": [whole, names, {"type": "string"}]}
        return {"anyOf": [whole, whole["items"] if self.form == "item" else {"type": self.form}]}


def _text(pattern: str) -> dict[str, Any]:
    return {"type": "string", "pattern": f"^({pattern})$"}


def _table_of(key: str) -> dict[str, Any]:
    properties = {key: {"type": "string"}}
    return {"type": "object", "properties": properties, "required": [key], "additionalProperties": False}


Listed = Shorthand(split_list)
DurationText = WithJsonSchema(_text("[0-9]+(ms|s|m|h|d)"))
Duration = Annotated[int, BeforeValidator(_duration), DurationText]
Size = Annotated[
    int, BeforeValidator(_size), WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, _text(_SIZE)]})
]
LocalPath = Annotated[Path, AfterValidator(_local_path), WithJsonSchema({"type": "string"})]
Secret = Annotated[
    SecretStr,
    BeforeValidator(_secret),
    WithJsonSchema({"anyOf": [{"type": "string"}, _table_of("env"), _table_of("file")]}),
]
Timestamp = Annotated[int, BeforeValidator(_timestamp), WithJsonSchema(_text(_TIMESTAMP))]
Start = Annotated[
    Literal["earliest", "now"] | int,
    BeforeValidator(_start),
    WithJsonSchema({"anyOf": [{"enum": ["earliest", "now"]}, _text(_TIMESTAMP)]}),
]
ParameterValue = Annotated[Any, BeforeValidator(_parameter)]
Topic = Annotated[str, AfterValidator(topic_name), WithJsonSchema(_text(_TOPIC))]
Address = Annotated[str, AfterValidator(_address), WithJsonSchema(_text(_ADDRESS))]
Name = Annotated[str, AfterValidator(_name)]
Whole = BeforeValidator(_not_a_boolean)
Positive = Annotated[int, Field(gt=0), Whole]

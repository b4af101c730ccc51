"""The kinds of value that the configuration holds."""

import os
import re
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, WithJsonSchema

from agents.files.text import read_text
from pipeline.errors import TailwatchError
from pipeline.times import format_time, from_datetime, parse_duration, parse_time

_TIME_FORM = "a timestamp has a time and a zone, such as 2026-05-14T15:30:00Z"
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def _duration(value: Any) -> int:
    duration = parse_duration(value) if isinstance(value, str) else None
    if not duration or duration > 2**53:
        raise ValueError('write a duration as a whole number above 0 with ms, s, m, h or d, such as "7d"')
    return duration


def _size(value: Any) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,15}) ?(?:([KMGT])(i?))?B?", str(value))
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
            if name not in os.environ:
                raise ValueError(f"the variable {name} is not set")
            return os.environ[name]
        case {"file": str(name), **rest} if not rest:
            try:
                return read_text(_local_path(Path(name), info), "secret file").rstrip("\n")
            except TailwatchError as error:
                raise ValueError(error.message) from None
        case str():
            return value
    raise ValueError('write a secret as "text", { env = "NAME" } or { file = "PATH" }')


def _time(value: date) -> int:
    if not isinstance(value, datetime) or value.tzinfo is None:
        raise ValueError(_TIME_FORM)
    return from_datetime(value)


def _start(value: Any) -> Any:
    if value in ("earliest", "now"):
        return value
    if isinstance(value, str):
        value = value.replace(" ", "T", 1)  # as TOML allows where the timestamp is not in quotes
    time = _time(value) if isinstance(value, date) else parse_time(value) if isinstance(value, str) else None
    if time is None:
        raise ValueError(f'write "earliest", "now" or a timestamp; {_TIME_FORM}')
    return time


def _parameter(value: Any) -> Any:
    return {"timestamp": format_time(_time(value))} if isinstance(value, date) else value


def switch(value: Any) -> bool | None:
    """On or off, in the words that pydantic takes for any other boolean. None for anything else."""
    return _SWITCH.get(str(value).lower())


def _listed(value: Any) -> Any:
    """One string stands for a list, as it must in a variable."""
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def topic_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) or name in (".", ".."):
        raise ValueError("a topic's name has up to 200 letters, digits, dots, dashes and underscores")
    return name


def _address(value: str) -> str:
    match = re.fullmatch(r"(?:\[[0-9A-Fa-f:.]+\]|[^\s:/@\[\]]+):([0-9]{1,5})", value)
    if not match or int(match[1]) > 65535:
        raise ValueError('write an address as "host:port", without a scheme')
    return value


def _name(name: str) -> str:
    if not (0 < len(name) <= 128 and name.isprintable()):
        raise ValueError("a name has 1 to 128 printable characters")
    return name


Listed = BeforeValidator(_listed)
Duration = Annotated[
    int, BeforeValidator(_duration), WithJsonSchema({"type": "string", "pattern": "^[0-9]+(ms|s|m|h|d)$"})
]
Size = Annotated[int, BeforeValidator(_size)]
LocalPath = Annotated[Path, AfterValidator(_local_path)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]
Start = Annotated[Literal["earliest", "now"] | int, BeforeValidator(_start)]
ParameterValue = Annotated[Any, BeforeValidator(_parameter)]
Topic = Annotated[str, AfterValidator(topic_name)]
Address = Annotated[str, AfterValidator(_address)]
Name = Annotated[str, AfterValidator(_name)]
Positive = Annotated[int, Field(gt=0), BeforeValidator(_not_a_boolean)]

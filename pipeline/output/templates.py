"""Fill a message's `{field}`s from a row. Values are written exactly: escaping is up to each sink."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.printer import print_path

OWN_FIELDS = ("subscription", "kind", "key", "row")
LONGEST = 65_536
"""The greatest length of a filled template, in characters."""
_BRACES = re.compile(r"\{((?:`[^`]*`|[^{}`])+)\}")
_ONLY_IN_TEXT = frozenset("\"':=,")
_MISSING = object()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\u2026"


def fill(template: str, fields: Mapping[str, Any]) -> str:
    """Fill a template for people. A null is written as `null`, and an unknown field stays as it is."""
    return shortened(_fill(template, fields, as_text)[0], LONGEST)


def fill_whole(template: str, fields: Mapping[str, Any], write: Callable[[Any], str] = as_text) -> str | None:
    """Fill a template for programs to read, such as a label.

    Return None if a field has no value, or if the result is empty or too long.
    """
    text, is_whole = _fill(template, fields, write)
    return text if is_whole and 0 < len(text) <= LONGEST else None


def with_fields_as(template: str, sample: str) -> str:
    """Replace every field with a sample, so that the text around the fields can be validated."""
    return _BRACES.sub(lambda match: match[0] if _is_text(match[1]) else sample, template)


def split_template(template: str) -> tuple[list[str], list[str]]:
    """Return the pieces of plain text, and the fields between them."""
    texts, names, end = [], [], 0
    for match in _BRACES.finditer(template):
        if not _is_text(match[1]):
            texts.append(template[end : match.start()])
            names.append(match[1])
            end = match.end()
    return [*texts, template[end:]], names


def value_at(fields: Mapping[str, Any], name: str) -> Any:
    """The value that `{name}` stands for, or None if there is none."""
    value = _look_up(fields, name)
    return None if value is _MISSING else value


def check_template(template: str, columns: Collection[str], where: str) -> None:
    known = dict.fromkeys([*columns, *OWN_FIELDS])
    for name in _BRACES.findall(template):
        if _look_up(known, name) is _MISSING and not _is_text(name):
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            message = f"{where}: the query's rows have no field {name[:100]!r}{hint}"
            raise TailwatchError("invalid_parameter", message)


def _fill(template: str, fields: Mapping[str, Any], write: Callable[[Any], str]) -> tuple[str, bool]:
    """Return the text, and whether every field had a value. Braces within a value are not filled again."""
    is_whole, room = True, LONGEST + 1

    def written(match: re.Match[str]) -> str:
        nonlocal is_whole, room
        value = _look_up(fields, match[1])
        if value is _MISSING:
            is_whole &= _is_text(match[1])
            return match[0]
        is_whole &= value is not None
        text = write(value)[:room] if room else ""
        room -= len(text)
        return text

    return _BRACES.sub(written, template), is_whole


def _look_up(fields: Mapping[str, Any], name: str) -> Any:
    for key, below in _readings(name):
        if key in fields:
            value = fields[key]
            for step in below:
                if isinstance(step, int):
                    value = value[step] if isinstance(value, list) and step < len(value) else None
                else:
                    value = value.get(step) if isinstance(value, dict) else None
            return value
    return _MISSING


@lru_cache(4096)
def _readings(name: str) -> tuple[tuple[str, plan.Path], ...]:
    """Each way to read a name as a key of the row and a path below it, longest key first.

    A projected path is a key as the language prints it, and an alias is a key as it is, dots and all.
    """
    path = _path(name) or tuple(name.split("."))
    readings = []
    for length in range(len(path), 0, -1):
        key, below = path[:length], path[length:]
        readings.append((print_path(key), below))
        if all(isinstance(step, str) for step in key):
            readings.append((".".join(map(str, key)), below))
    return tuple(dict.fromkeys(readings))


@lru_cache(4096)
def _path(name: str) -> plan.Path | None:
    try:
        stages = parse(f"from events | project {name} as field").stages
    except TailwatchError:
        return None
    match stages:
        case [plan.Project(columns=[plan.Column(expression=plan.Field(path=path), alias="field")])]:
            return path
    return None


def _is_text(name: str) -> bool:
    """Whether the braces hold JSON or a selector, as in `up{job="db"}`, and not a mistyped field."""
    return _path(name) is None and not _ONLY_IN_TEXT.isdisjoint(name)

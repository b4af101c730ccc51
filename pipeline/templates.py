"""Fill a message's `{field}`s from a row, so that what comes from data stays text."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from pipeline.errors import TailwatchError, did_you_mean

OWN_FIELDS = ("subscription", "kind", "key", "row")
_FIELD = re.compile(r"\{([^{}]+)\}")
_MISSING = object()
_VALUE_LENGTH = 500
# Each chat has its own escapes, and some have none, so a sign that one of them acts on becomes a look-alike.
_LOOK_ALIKES = str.maketrans("<>@*`~|\\", "\u2039\u203a\uff20\u2217\u02cb\u223c\u2223\u2216")
_BY_CONTEXT = {
    re.compile(r"(?<![^\W_])_|_(?![^\W_])"): "\uff3f",
    re.compile(r"&(?=#?\w+;)"): "\uff06",
    re.compile(r"(?<!\w)#"): "\uff03",
    re.compile(r"\](?=[(\[])"): "] ",
}
_UNSEEN = frozenset(("Cc", "Cf", "Cs", "Zl", "Zp"))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def inert(value: Any) -> str:
    """One short line, with nothing in it that a chat or mail client takes for markup or a mention."""
    text = as_text(value)
    if len(text) > _VALUE_LENGTH:
        text = text[: _VALUE_LENGTH - 1] + "\u2026"
    if not text.isprintable():
        text = "".join(" " if unicodedata.category(each) in _UNSEEN else each for each in text)
    for pattern, replacement in _BY_CONTEXT.items():
        text = pattern.sub(replacement, text)
    return text.translate(_LOOK_ALIKES)


def fill(template: str, fields: Mapping[str, Any], write: Callable[[Any], str] = inert) -> str:
    """One pass, so that a brace in a resource's own text stays text. An unknown field is left as it is."""

    def written(match: re.Match[str]) -> str:
        value = _look_up(fields, match[1])
        return match[0] if value is _MISSING else write(value)

    return _FIELD.sub(written, template)


def check_template(template: str, columns: Collection[str], where: str) -> None:
    known = dict.fromkeys([*columns, *OWN_FIELDS])
    for name in _FIELD.findall(template):
        if _look_up(known, name) is _MISSING:
            hint = did_you_mean(name, known) or f"; it has {', '.join(known)}"
            message = f"{where}: the query's rows have no field {name[:100]!r}{hint}"
            raise TailwatchError("invalid_parameter", message)


def _look_up(fields: Mapping[str, Any], name: str) -> Any:
    """A row's key may hold dots itself. What follows the longest such key is a path below it."""
    key, path = name, list[str]()
    while key not in fields:
        key, dot, last = key.rpartition(".")
        if not dot:
            return _MISSING
        path.append(last)
    value = fields[key]
    for segment in reversed(path):
        value = value.get(segment) if isinstance(value, dict) else None
    return value

"""Guess which field was meant by an unknown path."""

from collections.abc import Collection

from tailwatch.pipeline.language.expressions.fields import OPEN_PATHS
from tailwatch.pipeline.language.syntax.plan import Path

# Names from Kessel's records, and the fields that they become. None marks a level that is dropped.
_WIRE_NAMES: dict[str | int, str | None] = {
    "metadata": None,
    "resource_data": "data",
    "reporter_data": "reporter",
    "resource_type": "type",
    "reporter_type": "type",
    "reporter_instance_id": "instance_id",
    "reporter_version": "version",
    "timestamp": "time",
}
_RECORD_PARTS = (("metadata",), ("resource_data",), ("reporter_data",))
_TYPO_SIMILARITY = 0.75


def nearest_field(path: Path, known: Collection[Path]) -> Path:
    """Return the likeliest path. `known` holds the fields of an event or of a resource."""
    for field in known:
        if _letters(*field) == _letters(*path):
            return field
    path = _without_wire_names(path)
    roots: list[Path] = [(), ("resource",), ("event",)]
    for root in roots:
        if (*root, *path) in known:
            return (*root, *path)
    for root in roots:
        found, rest = _descend(root, path, known)
        if found != root:
            return _complete(found, rest, known)
    if path[1:] in known:
        return path[1:]
    return ("resource", "data", *path)


def _without_wire_names(path: Path) -> Path:
    if path[0] == "data" and path[1:2] in _RECORD_PARTS:
        path = path[1:]
    if path[:1] in _RECORD_PARTS:
        return ("resource", *path)
    return ("previous", *path[2:]) if path[:2] == ("previous", "resource") else path


def _descend(found: Path, rest: Path, known: Collection[Path]) -> tuple[Path, Path]:
    """Correct one segment after another, for as long as each is close to a known one."""
    while rest and found not in OPEN_PATHS:
        written = _WIRE_NAMES.get(rest[0], rest[0])
        if written is not None:
            name = _closest(written, _names_below(found, known), _TYPO_SIMILARITY)
            if name is None:
                break
            found = (*found, name)
        rest = rest[1:]
    return found, rest


def _complete(found: Path, rest: Path, known: Collection[Path]) -> Path:
    if not rest or found in OPEN_PATHS:
        return (*found, *rest)
    if (*found, "data") in known:
        return (*found, "data", *rest)
    name = _closest(rest[0], _names_below(found, known), 0)
    return found if name is None else (*found, name)


def _names_below(prefix: Path, known: Collection[Path]) -> list[str]:
    return [str(field[-1]) for field in known if field[:-1] == prefix]


def _closest(written: str | int, names: list[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    word, by_letters = _letters(written)[:200], {_letters(name): name for name in names}
    begun = sorted((name for name in by_letters if len(word) > 1 and name.startswith(word)), key=len)
    close = begun or get_close_matches(word, by_letters, 1, cutoff)
    return by_letters[close[0]] if close else None


def _letters(*parts: str | int) -> str:
    return "".join(map(str, parts)).lower().replace("_", "")

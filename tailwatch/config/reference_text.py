"""Parse the text of a reference file, in JSON or YAML, to plain JSON values.

PyYAML follows YAML 1.1, where the id `0123` is 83, the country `NO` is false, and `12:30` is 750. So plain
values are resolved by rules of our own: what JSON would not read as a number, a boolean or null stays text.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec

from tailwatch.pipeline.decoding.records import MAX_NESTING, UnreadableError, excerpt

_LARGEST_EXPANSION = 128 * 1024 * 1024
"""The most characters that a file may stand for, once its aliases are written out."""
_TAG = "tag:yaml.org,2002:"
_PLAIN_VALUES = {
    "null": r"|~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]+)?",  # without a dot, 12e34 is more often a hash
    "merge": r"<<",
}


def parse_reference(text: str, must_be_json: bool) -> Any:
    """Raise UnreadableError if the text is broken."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        if must_be_json:
            raise UnreadableError(f"it is not valid JSON: {error}") from None
    import yaml

    try:
        _check(text)
        return msgspec.json.decode(msgspec.json.encode(yaml.load(text, _loader())))  # keys become text
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UnreadableError(f"it is not valid YAML: {' '.join(str(error).split())[:300]}") from None


@dataclass
class _Collection:
    """A list or an object whose end has not been reached."""

    anchor: str | None
    start: int
    keys: set[str] | None
    """None for a list."""
    nodes: int = 0


def _check(text: str) -> None:
    """Refuse what is not safe to load.

    Deep nesting would overflow libyaml's stack, and aliases of aliases would fill the memory. A repeated key
    is what a forgotten dash leaves, and would silently delete the item before it.
    """
    import yaml

    size, sizes, opened = 0, dict[str | None, int](), [_Collection(None, 0, None)]
    for event in yaml.parse(text, _loader()):
        parent = opened[-1]
        parent.nodes += isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
            if parent.keys is not None and parent.nodes % 2:
                if event.value in parent.keys:
                    line, key = event.start_mark.line + 1, excerpt(event.value)
                    raise UnreadableError(f"line {line} repeats the key {key}; is a dash missing?")
                parent.keys.add(event.value)
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            keys = set[str]() if isinstance(event, yaml.MappingStartEvent) else None
            opened.append(_Collection(event.anchor, size, keys))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            sizes[parent.anchor] = size - opened.pop().start
        if len(opened) > MAX_NESTING + 1:
            raise UnreadableError(f"it nests deeper than {MAX_NESTING} levels")
        if size > _LARGEST_EXPANSION:
            raise UnreadableError(f"its aliases stand for more than {_LARGEST_EXPANSION >> 20} MiB")


@cache
def _loader() -> Any:
    import yaml

    loader: Any = type(
        "Loader", (getattr(yaml, "CSafeLoader", yaml.SafeLoader),), {"yaml_implicit_resolvers": {}}
    )
    for name, pattern in _PLAIN_VALUES.items():
        loader.add_implicit_resolver(_TAG + name, re.compile(rf"(?:{pattern})\Z"), None)
    return loader

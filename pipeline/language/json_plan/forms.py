"""A form says how a value looks in JSON. From that alone it reads the value, writes it and gives its JSON
Schema.

A `Template` is the form of a plan's node. It is given as a node with `Key` objects in place of some parts:

    Template("SortByField", SortKey(Field(key("field", PATH)), key("direction", DIRECTION)))

Reading fills in the keys from a JSON object. Writing matches a node against the template, and collects what
stands where the keys are.

The forms call each other once for each level of a plan. They use loops, because a comprehension is one more
stack frame, and the deepest legal plan must fit in Python's stack.
"""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from msgspec import NODEFAULT

from tailwatch.pipeline.basics.errors import Code, TailwatchError, did_you_mean
from tailwatch.pipeline.language.syntax.plan import Node
from tailwatch.pipeline.log.entries import JsonObject

_TAGS = ("kind", "op")
_has_surrogate = re.compile("[\ud800-\udfff]").search


def fault(code: Code, at: str, message: str) -> TailwatchError:
    return TailwatchError(code, f"in the plan at {at}: {message}")


class Form(Protocol):
    """The JSON form of one sort of value."""

    def takes(self, data: Any) -> bool:
        """Whether the JSON seems meant for this form, judged without looking deeper."""

    def read(self, data: Any, at: str) -> Any:
        """Return the value, or raise a `parse_error` at the JSON path `at` or below it."""

    def write(self, value: Any) -> Any: ...

    def schema(self, definitions: JsonObject) -> JsonObject:
        """Return the JSON Schema, and add the named schemas that it refers to to `definitions`."""


@dataclass
class Scalar:
    """A JSON value without parts. `words` describes it in an error."""

    words: str
    json_schema: JsonObject
    takes: Callable[[Any], Any]
    parse: Callable[[Any], Any] = lambda data: data
    write: Callable[[Any], Any] = lambda value: value

    def read(self, data: Any, at: str) -> Any:
        if not self.takes(data):
            raise fault("parse_error", at, f"expected {self.words}")
        if type(data) is str and _has_surrogate(data):
            raise fault("parse_error", at, "this is not valid Unicode")
        return self.parse(data)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return self.json_schema


def one_of(meanings: Mapping[str, Any]) -> Scalar:
    """Return the form of a string from a fixed set, given the value that each stands for."""
    return Scalar(
        ("one of " if len(meanings) > 1 else "") + ", ".join(map(json.dumps, meanings)),
        {"enum": list(meanings)},
        lambda data: type(data) is str and data in meanings,
        meanings.__getitem__,
        {value: word for word, value in meanings.items()}.__getitem__,
    )


@dataclass
class Array:
    """A JSON list, which is a tuple in the plan."""

    item: Form
    may_be_empty: bool = True

    def takes(self, data: Any) -> bool:
        return type(data) is list

    def read(self, data: Any, at: str) -> tuple[Any, ...]:
        if not (self.takes(data) and (data or self.may_be_empty)):
            raise fault(
                "parse_error", at, "expected a list" + ("" if self.may_be_empty else " that is not empty")
            )
        items = []
        for index, item in enumerate(data):
            items.append(self.item.read(item, f"{at}[{index}]"))
        return tuple(items)

    def write(self, value: Any) -> list[Any]:
        return list(map(self.item.write, value))

    def schema(self, definitions: JsonObject) -> JsonObject:
        least = {} if self.may_be_empty else {"minItems": 1}
        return {"type": "array", "items": self.item.schema(definitions), **least}


@dataclass(eq=False)
class Key:
    """A JSON key that holds a part of a node. With a default, it is optional. Dots in its name nest it."""

    name: str
    form: Form
    default: Any


def key(name: str, form: Form, default: Any = NODEFAULT) -> Any:
    """Return a Key, typed so that it can stand for any part of a node."""
    return Key(name, form, default)


Layout = dict[str, "Key | Layout"]
"""The keys of a JSON object, and of the objects nested in it."""


class Template:
    """A JSON object that stands for a node. `constants` are keys with fixed values, such as `kind`."""

    def __init__(self, name: str, pattern: Node, description: str = "", **constants: str) -> None:
        self.name, self.node_type = name, type(pattern)
        self._pattern, self._description = pattern, description
        self._constants = {
            Key(each, one_of({word: word}), NODEFAULT): word for each, word in constants.items()
        }
        self._layout: Layout = {}
        for each in (*self._constants, *_keys_in(pattern)):
            *outer, last = each.name.split(".")
            layout: Any = self._layout
            for part in outer:
                layout = layout.setdefault(part, {})
            layout[last] = each
        self.tags = {
            name: tag.form for name, tag in self._layout.items() if name in _TAGS and type(tag) is Key
        }

    def takes(self, data: Any) -> bool:
        return type(data) is dict and all(form.takes(data.get(name)) for name, form in self.tags.items())

    def misfits(self, data: JsonObject) -> int:
        """Count the keys of `data` that this template cannot take, and the required ones that it lacks."""
        unfit = sum(
            not each.form.takes(data[name]) if name in data else _is_required(each)
            for name, each in self._layout.items()
            if isinstance(each, Key)
        )
        return unfit + len(data.keys() - self._layout.keys())

    def read(self, data: Any, at: str) -> Any:
        values = {}
        for each, member, member_at in _members(self._layout, data, at):
            values[each] = each.form.read(member, member_at)
        try:
            return self.build(values)
        except ValueError as error:
            raise fault("parse_error", at, str(error)) from None

    def build(self, values: dict[Key, Any]) -> Any:
        return _fill(self._pattern, values)

    def match(self, node: Any) -> dict[Key, Any] | None:
        """Return the value of each key, or None if the node cannot be written in this form."""
        values = dict(self._constants)
        return values if _match(self._pattern, node, values) else None

    def write(self, value: Any) -> Any:
        """Return the node's JSON, or None if it does not match."""
        if (values := self.match(value)) is None:
            return None
        data: JsonObject = {}
        for each, part in values.items():
            if part is not each.default:
                *outer, last = each.name.split(".")
                holder = data
                for name in outer:
                    holder = holder.setdefault(name, {})
                holder[last] = each.form.write(part)
        return data

    def schema(self, definitions: JsonObject) -> JsonObject:
        if self.name not in definitions:
            described = {"description": inspect.cleandoc(self._description)} if self._description else {}
            definitions[self.name] = described  # entered first, because the keys may refer back to it
            described |= _object_schema(self._layout, definitions)
        return {"$ref": f"#/$defs/{self.name}"}


class Shorthand:
    """A string or number that stands for a whole node, as "5m" does. Its pattern has exactly one key."""

    def __init__(self, pattern: Node) -> None:
        self.node_type, self._pattern = type(pattern), pattern
        (self._key,) = _keys_in(pattern)
        self.schema = self._key.form.schema

    def takes(self, data: Any) -> bool:
        return type(data) is not dict

    def read(self, data: Any, at: str) -> Any:
        return _fill(self._pattern, {self._key: self._key.form.read(data, at)})

    def write(self, value: Any) -> Any:
        values: dict[Key, Any] = {}
        return self._key.form.write(values[self._key]) if _match(self._pattern, value, values) else None


class Choice:
    """Several forms for one sort of node. A node is written in the first form that it matches."""

    def __init__(self, *options: Template | Shorthand, name: str | None = None) -> None:
        self.options, self._name = list(options), name

    def takes(self, data: Any) -> bool:
        return any(option.takes(data) for option in self.options)

    def read(self, data: Any, at: str) -> Any:
        fitting: list[Any] = [option for option in self.options if option.takes(data)]
        if not fitting:
            raise (
                self._unknown_tag(at)
                if type(data) is dict
                else fault("parse_error", at, "expected an object")
            )
        closest = fitting[0] if len(fitting) == 1 else min(fitting, key=lambda each: each.misfits(data))
        return closest.read(data, at)

    def _unknown_tag(self, at: str) -> TailwatchError:
        tags = [tag for each in self.options if isinstance(each, Template) for tag in each.tags.items()]
        words = {word: word for _, form in tags for word in form.schema({})["enum"]}
        return fault("parse_error", f"{at}.{tags[0][0]}", f"expected {one_of(words).words}")

    def write(self, value: Any) -> Any:
        for option in self.options:
            if option.node_type is type(value) and (data := option.write(value)) is not None:
                return data
        raise AssertionError(value)

    def schema(self, definitions: JsonObject) -> JsonObject:
        if self._name is None:
            return {"anyOf": [option.schema(definitions) for option in self.options]}
        if self._name not in definitions:
            definitions[self._name] = {}
            definitions[self._name]["anyOf"] = [option.schema(definitions) for option in self.options]
        return {"$ref": f"#/$defs/{self._name}"}


def _parts(pattern: Any) -> tuple[Any, ...]:
    return pattern.parts() if isinstance(pattern, Node) else pattern if type(pattern) is tuple else ()


def _keys_in(pattern: Any) -> list[Key]:
    return (
        [pattern] if type(pattern) is Key else [each for part in _parts(pattern) for each in _keys_in(part)]
    )


def _fill(pattern: Any, values: dict[Key, Any]) -> Any:
    if type(pattern) is Key:
        return values.get(pattern, pattern.default)
    parts = [_fill(part, values) for part in _parts(pattern)]
    if isinstance(pattern, Node):
        return type(pattern)(*parts).canonical()
    return tuple(parts) if parts else pattern


def _match(pattern: Any, value: Any, values: dict[Key, Any]) -> bool:
    """Whether `value` fits the pattern. What stands at each key is added to `values`."""
    if type(pattern) is Key:
        values[pattern] = value
        return value is not None or pattern.default is None or pattern.form.takes(None)
    expected, found = _parts(pattern), _parts(value)
    if type(value) is not type(pattern) or len(expected) != len(found):
        return False
    return all(map(_match, expected, found, [values] * len(found))) if expected else bool(value == pattern)


def _is_required(member: Key | Layout) -> bool:
    return not isinstance(member, Key) or member.default is NODEFAULT


def _members(layout: Layout, data: Any, at: str) -> Iterator[tuple[Key, Any, str]]:
    """Check an object's keys, and yield each that is present with its JSON and its path."""
    if type(data) is not dict:
        raise fault("parse_error", at, "expected an object")
    for name in data:
        if name not in layout:
            hint = did_you_mean(name, layout) or f"; the keys here are {', '.join(layout)}"
            raise fault("parse_error", at, f"unexpected key {name[:40]!r}{hint}")
    for name, member in layout.items():
        if name not in data:
            if _is_required(member):
                raise fault("parse_error", at, f"the key {name!r} is missing")
        elif isinstance(member, Key):
            yield member, data[name], f"{at}.{name}"
        else:
            yield from _members(member, data[name], f"{at}.{name}")


def _object_schema(layout: Layout, definitions: JsonObject) -> JsonObject:
    return {
        "type": "object",
        "properties": {
            name: each.form.schema(definitions)
            if isinstance(each, Key)
            else _object_schema(each, definitions)
            for name, each in layout.items()
        },
        "required": [name for name, each in layout.items() if _is_required(each)],
        "additionalProperties": False,
    }

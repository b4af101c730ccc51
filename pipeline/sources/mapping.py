"""The templates, paths and condition with which a declared source finds a resource in an object."""

from collections.abc import Callable
from typing import Any

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import UnreadableError
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.fields import below
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.scopes import unknown_field
from tailwatch.pipeline.language.expressions.typed import JSON, Typed
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.parser import parse
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.log.entries import JsonObject, Resource
from tailwatch.pipeline.output.templates import as_text, split_template, value_at

LONGEST_NAME = 4096
"""The most characters in an id, a type or a workspace. They become parts of stored keys."""


class Template:
    """The value of one of a source's keys, such as `id = "{data.service}"`."""

    def __init__(self, key: str, text: str) -> None:
        self._key = key
        self._texts, self._paths = split_template(text)

    def fill(self, content: JsonObject) -> str:
        """Raise UnreadableError, with the key and the path, unless every field has a usable value."""
        filled = self._texts[0]
        for path, text in zip(self._paths, self._texts[1:], strict=True):
            value = value_at(content, path)
            if value is None or value == "" or isinstance(value, dict | list):
                fault = (
                    "empty" if value == "" else "missing or null" if value is None else "a list or an object"
                )
                raise UnreadableError(f"`{self._key}` needs the field {path}, which is {fault}")
            filled += as_text(value) + text
        return checked_name(self._key, filled)

    def try_fill(self, content: JsonObject) -> str | None:
        try:
            return self.fill(content) or None
        except UnreadableError:
            return None


class Mapping:
    """Makes the resources of one declared source."""

    def __init__(self, name: str, type: str, id: str | None, workspace: str | None) -> None:
        self.name = name
        self.type = Template("type", type)
        self.id = None if id is None else Template("id", id)
        self._workspace = Template("workspace", workspace or "")

    def resource(self, own_id: str) -> Resource:
        """A resource with no state yet. Its id and origin keep it apart from every other source's."""
        return Resource(f"{self.name}:{own_id}", origin=self.name)

    def describe(self, resource: Resource, content: JsonObject) -> None:
        resource.type, resource.workspace_id = self.type.fill(content), self._workspace.try_fill(content)


def checked_name(key: str, text: str) -> str:
    if len(text) > LONGEST_NAME:
        raise UnreadableError(f"`{key}` has {len(text):,} characters; the limit is {LONGEST_NAME:,}")
    return text


class _RecordScope(Scope):
    """The fields of a source's `deleted` condition, which are all below `record`."""

    def field(self, node: plan.Field) -> Typed:
        if node.path[0] != "record":
            raise unknown_field(node, f"; did you mean {print_path(('record', *node.path))[:200]}?")
        return Typed(below(lambda content: content, node.path[1:]), JSON)

    def changed(self, node: plan.Field) -> Typed:
        raise TailwatchError("type_error", "changed works on events, not on a source's record", node.place)


def compile_condition(text: str) -> Callable[[JsonObject], Any]:
    """Compile a condition over `record`. Raise TailwatchError if it is not one."""
    match parse(f"from events | where {text}").stages:
        case [plan.Where(condition=condition)]:
            return ExpressionCompiler(_RecordScope(), Parameters({})).condition(condition).evaluate
    raise TailwatchError("parse_error", "write one condition, with no further stages")

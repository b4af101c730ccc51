"""The scopes say which fields exist at each point of a query, and how a row at that point holds them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.language.expressions.fields import (
    EVENT_FIELDS,
    RESOURCE_FIELDS,
    below,
    event_row,
    find,
)
from tailwatch.pipeline.language.expressions.insight_fields import INSIGHT_FIELDS, insight_row
from tailwatch.pipeline.language.expressions.nearest import nearest_field
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.typed import BOOLEAN, JSON, LIST, OBJECT, Evaluate, Kinds, Typed
from tailwatch.pipeline.language.syntax.plan import Call, Field, Path
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.log.entries import Event, JsonObject


class EventScope(Scope):
    """The fields of `from events` or `from insights`. A row is an Event or an InsightEvent."""

    def __init__(self, sees_everything: bool, source: str = "events") -> None:
        self._sees_everything = sees_everything
        self.fields = INSIGHT_FIELDS if source == "insights" else EVENT_FIELDS

    def has(self, path: Path) -> bool:
        return find(self.fields, path) is not None

    def whole_row(self) -> Callable[[Any], JsonObject]:
        """Return the function that makes a row where there is no `project`."""
        return insight_row if self.fields is INSIGHT_FIELDS else event_row

    def field(self, node: Field) -> Typed:
        found = find(self.fields, node.path)
        if found is None:
            if node.path[0] == "insight" and self.fields is EVENT_FIELDS:
                raise unknown_field(
                    node, " in from events: an insight is never an event; write from insights"
                )
            raise unknown_field(node, _suggest(node.path, self.fields))
        if node.path in (("globalSeq",), ("insight", "globalSeq")) and not self._sees_everything:
            message = (
                "globalSeq is only for principals who see everything: its gaps would count hidden events"
            )
            raise TailwatchError("permission_denied", message, node.place)
        return found

    def changed(self, node: Field) -> Typed:
        if node.path[0] != "resource":
            message = f"changed takes a path that begins with resource, not {print_path(node.path)}"
            raise TailwatchError("type_error", message, node.place)
        now = self.field(node).evaluate
        before = self.field(Field(("previous", *node.path[1:]))).evaluate

        def evaluate(event: Event) -> bool:
            return event.previous is not None and not same_json(now(event), before(event))

        return Typed(evaluate, BOOLEAN)


class ResourceScope(Scope):
    """The fields of `from resources`, whose row is a Resource."""

    def field(self, node: Field) -> Typed:
        found = find(RESOURCE_FIELDS, node.path)
        if found is None:
            if find(EVENT_FIELDS, node.path) is not None:
                raise unknown_field(node, " in from resources, which has resource.* alone; write from events")
            raise unknown_field(node, _suggest(node.path, RESOURCE_FIELDS))
        return found

    def changed(self, node: Field) -> Typed:
        raise TailwatchError("type_error", "changed works on events only: write from events", node.place)


class SummaryScope(Scope):
    """The fields after `summarize`. A row lists the window's bounds, the group keys and the aggregates."""

    def __init__(self, columns: Sequence[tuple[Path, Kinds]], grouped_by: Mapping[Path, Path | None]) -> None:
        """`grouped_by` maps each group key to the field that it reads, or to None if it is computed."""
        self._fields = {
            path: Typed(itemgetter(slot), kinds, path=grouped_by.get(path))
            for slot, (path, kinds) in enumerate(columns)
        }

    def field(self, node: Field) -> Typed:
        if node.path not in self._fields:
            names = ", ".join(print_path(path) for path in list(self._fields)[:20])
            hint = did_you_mean(print_path(node.path), map(print_path, self._fields))
            raise unknown_field(node, f" after summarize, where the fields are {names}{hint}")
        return self._fields[node.path]

    def changed(self, node: Field) -> Typed:
        message = "changed works on events only: use it before summarize, or in count_if"
        raise TailwatchError("type_error", message, node.place)


class AliasScope(Scope):
    """The fields of a `sort by` after `project`: the aliases, and then the fields that existed before."""

    def __init__(self, outer: Scope, aliases: Mapping[str, Typed]) -> None:
        self._outer = outer
        self._aliases = aliases

    def field(self, node: Field) -> Typed:
        alias = self._aliases.get(str(node.path[0]))
        if alias is None:
            try:
                return self._outer.field(node)
            except TailwatchError as error:
                if error.code == "type_error" and (
                    hint := did_you_mean(print_path(node.path), self._aliases)
                ):
                    raise unknown_field(node, hint) from None
                raise
        if len(node.path) == 1:
            return alias
        if alias.kinds & (OBJECT | LIST):
            return Typed(below(alias.as_json(), node.path[1:]), JSON)
        return self._outer.field(node)

    def changed(self, node: Field) -> Typed:
        return self._outer.changed(node)

    def lag(self, node: Call, distance: Typed) -> Typed:
        return self._outer.lag(node, distance)


class Captures:
    """The values that a pattern stores from each step's event: only the fields that are read later."""

    def __init__(self, steps: int) -> None:
        self.by_step: list[list[Evaluate]] = [[] for _ in range(steps)]
        self._slots: dict[tuple[int, object], int] = {}

    def keep(self, step: int, identity: object, typed: Typed) -> Typed:
        slot = self._slots.setdefault((step, identity), len(self.by_step[step]))
        if slot == len(self.by_step[step]):
            self.by_step[step].append(typed.evaluate)
        return Typed(lambda row: row[0][step][slot], typed.kinds, path=typed.path)


class PatternScope(Scope):
    """The fields in and after `match`. A row is a pair: the captures of the steps so far, and the current
    event.

    After the pattern there is no current event, and a field without a step's name reads the step `last`.
    """

    def __init__(
        self, events: EventScope, captures: Captures, names: Mapping[str, int], last: int | None = None
    ) -> None:
        self._events = events
        self._captures = captures
        self._names = names
        self._last = last

    def field(self, node: Field) -> Typed:
        step, inner = self._split(node)
        if not inner.path:
            return self._read(step, (), Typed(self._events.whole_row(), OBJECT))
        if not self._events.has(inner.path):
            raise unknown_field(node, self._advise(node.path, inner.path))
        return self._read(step, inner.path, self._events.field(inner))

    def changed(self, node: Field) -> Typed:
        step, inner = self._split(node)
        return self._read(step, ("changed", inner.path), self._events.changed(inner if inner.path else node))

    def _advise(self, path: Path, inner: Path) -> str:
        if inner != path:
            return _suggest(inner, self._events.fields, step=path[:1])
        if not self._events.has(path[1:]) or path[0] == "previous":
            return _suggest(path, self._events.fields)
        meant = path[1:]
        if self._last is not None and self._names:
            hint = did_you_mean(print_path(path), [print_path((name, *meant)) for name in self._names], 0)
            return f"; the steps are {', '.join(self._names)}{hint}"
        return f" (a step can read only the steps before it); did you mean {print_path(meant)}?"

    def _split(self, node: Field) -> tuple[int | None, Field]:
        step = self._names.get(str(node.path[0]))
        return (self._last, node) if step is None else (step, replace(node, path=node.path[1:]))

    def _read(self, step: int | None, identity: object, typed: Typed) -> Typed:
        if step is not None:
            return self._captures.keep(step, identity, typed)
        get = typed.evaluate
        return Typed(lambda row: get(row[1]), typed.kinds, path=typed.path)


def unknown_field(node: Field, advice: str) -> TailwatchError:
    return TailwatchError(
        "type_error", f"there is no field {print_path(node.path)[:200]}{advice}", node.place
    )


def _suggest(path: Path, known: Collection[Path], step: Path = ()) -> str:
    """Return advice for an unknown field. `step` is the step's name, if one came before `path`."""
    word = str(path[0]).lower() if len(path) == 1 and not step else None
    if word in ("true", "false", "null"):
        return f"; keywords are lower case: write {word}"
    if known is INSIGHT_FIELDS:
        under_insight = print_path(path if path[0] == "insight" else ("insight", *path))
        return did_you_mean(under_insight, map(print_path, known), 0)
    nearest = nearest_field(path, known)
    advice = f"; did you mean {print_path((*step, *nearest))[:200]}?"
    if word is not None and (nearest not in known or nearest[-1] != word):
        advice += " Text goes in double quotes, and a name with - or / in back quotes"
    return advice

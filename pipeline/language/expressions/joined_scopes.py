"""The scopes of queries that store resources: those with `lookup` or `age`, and plain views that hold rows.

Such a query does not store a whole resource. Each field that it reads is given a slot as it is compiled, and
only those values are kept (`Captured`). The row of a view is a list of its resource's values, the clock
(`ages.py`), and each partner's values or None. The row of an event is a `JoinedEvent`.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.language.expressions.ages import CLOCK
from tailwatch.pipeline.language.expressions.fields import RESOURCE_FIELDS, find
from tailwatch.pipeline.language.expressions.nearest import nearest_field
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.scopes import EventScope, ResourceScope, unknown_field
from tailwatch.pipeline.language.expressions.typed import LIST, TIMESTAMP, Evaluate, Typed
from tailwatch.pipeline.language.syntax.plan import Field, Path
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.log.entries import JsonObject, Resource

_ALWAYS_KEPT = ("workspace_id", "type", "id")


class Side(Scope):
    """A resource under a name: `resource`, or a lookup's. As a scope, its row is the Resource itself."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.captures: list[Evaluate] = [attrgetter(each) for each in _ALWAYS_KEPT]
        self.reads: dict[str, Evaluate] = {}
        """Every field that the query reads of it, for the index."""
        self._slots: dict[Path, int] = {("resource", each): slot for slot, each in enumerate(_ALWAYS_KEPT)}

    def field(self, node: Field) -> Typed:
        path = ("resource", *node.path[1:])
        found = find(RESOURCE_FIELDS, path)
        if found is None:
            meant = (self.name, *nearest_field(path, RESOURCE_FIELDS)[1:])
            raise unknown_field(node, f"; did you mean {print_path(meant)[:200]}?")
        self.reads[print_path(path)] = found.evaluate
        return found

    def changed(self, node: Field) -> Typed:
        raise TailwatchError("type_error", "changed works on an event's own resource only", node.place)

    def kept(self, node: Field, get_values: Evaluate) -> Typed:
        """Read a field from the values that are kept of the resource, which `get_values` finds in a row."""
        if node.path[0] == CLOCK:
            found = Typed(attrgetter("last_time"), TIMESTAMP)
            self.reads[CLOCK] = _last_time_or_new
        else:
            found = self.field(node)
        slot = self._slots.setdefault(found.path or (CLOCK,), len(self.captures))
        if slot == len(self.captures):
            self.captures.append(found.evaluate)
        return replace(found, evaluate=lambda row: (values := get_values(row)) and values[slot])


def _last_time_or_new(resource: Resource) -> object:
    """Format 1 stored no time, and then each event counts as a change."""
    return object() if (time := resource.last_time) is None else time


class _Sides:
    """The resources that a row can name, each with the function that finds its values in the row."""

    def __init__(self) -> None:
        self.by_name: dict[object, tuple[Side, Evaluate]] = {}

    def find(self, node: Field) -> Typed | None:
        name = node.path[-1] if node.path[0] == CLOCK else node.path[0]
        side, get_values = self.by_name.get(name, (None, None))
        return side.kept(node, get_values) if side and get_values else None

    def refuse_a_slip(self, node: Field) -> None:
        """Raise an error if an unknown field looks like a slip in a name."""
        meant = [print_path((str(name), *node.path[1:])) for name in self.by_name]
        if len(node.path) > 1 and did_you_mean(str(node.path[0]), map(str, self.by_name)):
            raise unknown_field(node, did_you_mean(print_path(node.path), meant, 0))

    def whole(self) -> Callable[[Any], JsonObject]:
        """Return the function that gives each resource under its name."""
        columns = [
            (side.name, side.kept(Field((side.name,)), get).evaluate) for side, get in self.by_name.values()
        ]
        return lambda row: {name: get(row) for name, get in columns}


class TrackedScope(ResourceScope):
    """The fields of a view that stores its rows."""

    def __init__(self) -> None:
        self.own, self._sides = Side("resource"), _Sides()
        self._sides.by_name["resource"] = self.own, lambda row: row[0]

    def has(self, path: Path) -> bool:
        return path[0] in self._sides.by_name

    def add(self, partner: Side) -> None:
        at = len(self._sides.by_name) + 1
        self._sides.by_name[partner.name] = partner, lambda row: row[at]

    def field(self, node: Field) -> Typed:
        if node.path == (CLOCK,):
            return Typed(lambda row: row[1], LIST)
        if found := self._sides.find(node):
            return found
        self._sides.refuse_a_slip(node)
        return super().field(node)  # which raises the error

    def whole_row(self) -> Callable[[Any], JsonObject]:
        return self._sides.whole()


class JoinedEventScope(EventScope):
    """The fields of `from events` with lookups."""

    def __init__(self, sees_everything: bool) -> None:
        super().__init__(sees_everything)
        self._sides = _Sides()

    def has(self, path: Path) -> bool:
        return path[0] in self._sides.by_name or super().has(path)

    def add(self, partner: Side) -> None:
        at = len(self._sides.by_name)
        self._sides.by_name[partner.name] = partner, lambda event: event.partners[at]

    def field(self, node: Field) -> Typed:
        if not self.has(node.path[:1]):
            self._sides.refuse_a_slip(node)
        return self._sides.find(node) or super().field(node)

    def whole_row(self) -> Callable[[Any], JsonObject]:
        of_event, of_partners = super().whole_row(), self._sides.whole()
        return lambda event: of_event(event) | of_partners(event)

"""A query as a tree: one node for each thing that its text says, and nothing else."""

import typing
from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import astuple

from tailwatch.pipeline.basics.errors import Place

Path = tuple[str | int, ...]
Relation = typing.Literal["first", "then", "next"]


class Node(Struct, kw_only=True, eq=False):
    place: Place | None = None

    def parts(self) -> tuple[object, ...]:
        return astuple(self)[:-1]  # `place` is keyword-only, so it comes last

    def children(self) -> Iterator["Node"]:
        for part in self.parts():
            for item in part if isinstance(part, tuple) else (part,):
                if isinstance(item, Node):
                    yield item

    def __eq__(self, other: object) -> bool:
        """Nodes are equal wherever they stood in the text. The types tell `true` from `1`."""
        if type(other) is not type(self):
            return False
        assert isinstance(other, Node)
        return all(type(a) is type(b) and a == b for a, b in zip(self.parts(), other.parts(), strict=True))

    def __ne__(self, other: object) -> bool:
        return not self == other


class Expression(Node):
    pass


class Literal(Expression):
    """A timestamp or a duration is kept as it was written."""

    value: str | float | bool | None
    value_type: typing.Literal["timestamp", "duration"] | None = None


class Parameter(Expression):
    name: str


class Field(Expression):
    path: Path


class ListOf(Expression):
    items: tuple[Expression, ...]


class Compare(Expression):
    operator: str
    left: Expression
    right: Expression


class In(Expression):
    value: Expression
    options: Expression
    negated: bool


class IsNull(Expression):
    value: Expression
    negated: bool


class Matches(Expression):
    value: Expression
    pattern: Expression


class Between(Expression):
    value: Expression
    start: Expression
    end: Expression


class Not(Expression):
    item: Expression


class Logic(Expression):
    operator: typing.Literal["and", "or"]
    items: tuple[Expression, ...]


class Arithmetic(Expression):
    """A chain of `+ -`, or of `* /`, from left to right. It is flat, so that length is not depth."""

    operators: tuple[str, ...]
    items: tuple[Expression, ...]


class Negate(Expression):
    item: Expression


class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]


class Column(Node):
    expression: Expression
    alias: str | None


class SortKey(Node):
    expression: Expression
    descending: bool


class Step(Node):
    """`unless` is the X of `then not X`. A step with no condition is the silence that ends a pattern."""

    relation: Relation
    name: str | None
    condition: Expression | None
    unless: Expression | None = None


class Stage(Node):
    op: ClassVar[str]


class Where(Stage):
    op = "where"
    condition: Expression


class Project(Stage):
    op = "project"
    columns: tuple[Column, ...]


class Window(Stage):
    op = "window"
    size: Expression
    step: Expression | None
    grace: Expression | None


class Group(Stage):
    op = "group"
    columns: tuple[Column, ...]


class Summarize(Stage):
    op = "summarize"
    columns: tuple[Column, ...]


class Sort(Stage):
    op = "sort"
    keys: tuple[SortKey, ...]


class Limit(Stage):
    op = "limit"
    count: Expression


class Hold(Stage):
    op = "for"
    duration: Expression


class Match(Stage):
    op = "match"
    partition: tuple[Expression, ...]
    steps: tuple[Step, ...]
    within: Expression | None
    grace: Expression | None


class Plan(Node):
    source: str
    stages: tuple[Stage, ...]


DEFAULT_PARTITION: tuple[Expression, ...] = (Field(("resource", "id")),)


def first_conditions(query: Plan) -> list[Expression]:
    """Of the `where` stages that come before any other."""
    conditions = []
    for stage in query.stages:
        if not isinstance(stage, Where):
            break
        conditions.append(stage.condition)
    return conditions


def partition_of(stage: Match, source: str) -> tuple[Expression, ...]:
    """An insight has no resource, so there the default stands for its id."""
    if source == "insights" and stage.partition == DEFAULT_PARTITION:
        return (Field(("insight", "insightId")),)
    return stage.partition


# These give the one form of what can be written in several ways, so that text and JSON make equal plans.


def logic(
    operator: typing.Literal["and", "or"], operands: Sequence[Expression], place: Place | None = None
) -> Expression:
    items: list[Expression] = []
    for item in operands:
        items += item.items if isinstance(item, Logic) and item.operator == operator else [item]
    return Logic(operator, tuple(items), place=place) if len(items) > 1 else items[0]


def arithmetic(
    operators: tuple[str, ...], items: tuple[Expression, ...], place: Place | None = None
) -> Expression:
    first = items[0]
    if isinstance(first, Arithmetic) and (first.operators[0] in "+-") == (operators[0] in "+-"):
        operators, items = first.operators + operators, first.items + items[1:]
    return Arithmetic(operators, items, place=place)


def negation(item: Expression, place: Place | None = None) -> Expression:
    if isinstance(item, Literal) and type(item.value) in (int, float):
        return Literal(-typing.cast(float, item.value), place=place)
    return Negate(item, place=place)


def nodes(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node.children()


def depth(root: Node) -> int:
    level, levels = [root], 0
    while level:
        level = [child for node in level for child in node.children()]
        levels += 1
    return levels

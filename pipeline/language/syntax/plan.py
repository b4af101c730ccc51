"""The plan: a query as a tree. Query text and JSON plans are both read into these nodes and written from
them.

A node's class also declares its JSON form, which `json_plan/query_ir.py` derives from it:

- `kind` tags an expression, and `op` tags a stage. The docstring becomes the description in the JSON Schema.
- Each attribute is a JSON key, under its own name or the one in `field(name=...)`. A dot in that name nests
it.
- An attribute with a default is optional, and is left out while it has that value.

Query hashes are computed from the JSON and are stored, so an existing key must never change, and an attribute
that is added to an existing node needs a default.
"""

import typing
from collections.abc import Iterator
from itertools import takewhile
from typing import Annotated, ClassVar, TypeVar

from msgspec import Struct, field
from msgspec.structs import astuple

from tailwatch.pipeline.basics.errors import Place
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.basics.values import within_float_range

Path = tuple[str | int, ...]
T = TypeVar("T")


class Node(Struct, kw_only=True, eq=False):
    """Any part of a plan. `place` says where it stands in the query's text."""

    place: Place | None = None

    def parts(self) -> tuple[object, ...]:
        return astuple(self)[:-1]  # `place` is keyword-only, so it comes last

    def children(self) -> Iterator["Node"]:
        for part in self.parts():
            for item in part if isinstance(part, tuple) else (part,):
                if isinstance(item, Node):
                    yield item

    def canonical(self) -> "Node":
        """Return the one node that stands for all the ways to write this one.

        This raises ValueError if the node breaks a rule that the types of its attributes cannot state.
        """
        return self

    def __eq__(self, other: object) -> bool:
        """Places are ignored. The types of values are compared too, since Python takes True for 1."""
        if type(other) is not type(self):
            return False
        assert isinstance(other, Node)
        return all(type(a) is type(b) and a == b for a, b in zip(self.parts(), other.parts(), strict=True))

    def __ne__(self, other: object) -> bool:
        return not self == other


class Expression(Node):
    """A node that has a value."""

    kind: ClassVar[str]


# Each of these annotations names a JSON form in `json_plan/query_ir.py`.
Some = Annotated[tuple[T, ...], "at least one"]
Word = Annotated[str, "word"]
Amount = Annotated[Expression, "amount"]
Zone = Annotated[Expression, "zone"]
Count = Annotated[Expression, "count"]
PartitionKey = Annotated[Expression, "partition key"]


class Literal(Expression):
    """A value. A timestamp or a duration is a string, spelled as in a query."""

    kind = "literal"
    value: str | float | bool | None
    value_type: typing.Literal["timestamp", "duration"] | None = field(default=None, name="valueType")

    def canonical(self) -> "Literal":
        read = parse_time if self.value_type == "timestamp" else parse_duration
        if self.value_type and (not isinstance(self.value, str) or read(self.value) is None):
            example = "2026-05-14T15:30:00Z" if self.value_type == "timestamp" else "90s"
            raise ValueError(f'expected a {self.value_type} such as "{example}"')
        if isinstance(self.value, int | float) and not within_float_range(self.value):
            raise ValueError("expected a number within a 64-bit float")
        return self


class Parameter(Expression):
    """`$name`."""

    kind = "parameter"
    name: Word


class Field(Expression):
    """A path such as `resource.data.nodes[0]`."""

    kind = "field"
    path: Path


class ListOf(Expression):
    """`[a, b]`. This is an extension; a list of literals of one valueType is written as a literal."""

    kind = "list"
    items: tuple[Expression, ...]


class Compare(Expression):
    """`left = right`, or another comparison."""

    kind = "compare"
    operator: typing.Literal["=", "!=", "<", "<=", ">", ">="]
    left: Expression
    right: Expression


class In(Expression):
    """`x in [a, b]` or `x not in [a, b]`."""

    kind = "in"
    value: Expression = field(name="left")
    options: ListOf | Parameter = field(name="right")
    negated: bool = False


class IsNull(Expression):
    """`value is null` or `value is not null`."""

    kind = "null"
    value: Expression
    negated: bool = False


class Matches(Expression):
    """`value matches pattern`."""

    kind = "matches"
    value: Expression
    pattern: Literal | Parameter


class Between(Expression):
    """`value between start and end`."""

    kind = "between"
    value: Expression
    start: Expression
    end: Expression


class Not(Expression):
    """`not item`."""

    kind = "not"
    item: Expression


class Logic(Expression):
    """Conditions joined by `and`, or by `or`. In JSON the operator is the `kind`."""

    operator: typing.Literal["and", "or"] = field(name="kind")
    items: Some[Expression]

    def canonical(self) -> Expression:
        items: list[Expression] = []
        for item in self.items:
            items += item.items if isinstance(item, Logic) and item.operator == self.operator else [item]
        return Logic(self.operator, tuple(items), place=self.place) if len(items) > 1 else items[0]


class Arithmetic(Expression):
    """A chain of `+ -`, or of `* / %`, applied from left to right. This is an extension.

    The chain is one node, so that a long sum does not make the tree deep.
    """

    kind = "arithmetic"
    operators: Some[typing.Literal["+", "-", "*", "/", "%"]]
    items: Some[Expression]

    def canonical(self) -> Expression:
        operators, first = self.operators, self.items[0]
        if len(self.items) != len(operators) + 1:
            raise ValueError("expected one more of `items` than of `operators`")
        if len({operator in "+-" for operator in operators}) > 1:
            raise ValueError("expected only + and -, or only *, / and %, in one chain; nest the others")
        if isinstance(first, Arithmetic) and (first.operators[0] in "+-") == (operators[0] in "+-"):
            return Arithmetic(first.operators + operators, first.items + self.items[1:], place=self.place)
        return self


class Negate(Expression):
    """`-item`. This is an extension."""

    kind = "negate"
    item: Expression

    def canonical(self) -> Expression:
        if isinstance(self.item, Literal) and type(self.item.value) in (int, float):
            return Literal(-typing.cast(float, self.item.value), place=self.place)
        return self


class Call(Expression):
    """`function(a, b)`. This is an extension."""

    kind = "call"
    function: str
    arguments: tuple[Expression, ...]


class Quantified(Expression):
    """`any(name in list where condition)`, or the same with `all`. This is an extension.

    In the condition, a path that begins with the name reads an element of the list.
    """

    kind = "quantified"
    quantifier: typing.Literal["any", "all"]
    name: str
    elements: Expression = field(name="list")
    condition: Expression = field(name="predicate")


class Column(Node):
    """`expression as alias`, in `project`, `group by` or `summarize`. Only a field may lack the alias."""

    expression: Expression
    alias: str | None

    @property
    def path(self) -> Path:
        """The path by which later stages read the column."""
        if self.alias is not None:
            return (self.alias,)
        assert isinstance(self.expression, Field)
        return self.expression.path


class SortKey(Node):
    """One key of `sort by`, with its direction."""

    expression: Expression
    descending: bool


class Step(Node):
    """One step of a pattern. `unless` is the X of `not X`. A last `then not X` has no condition."""

    relation: typing.Literal["first", "then", "next"]
    name: str | None
    condition: Expression | None
    unless: Expression | None = None


class Stage(Node):
    """The part of a query between one `|` and the next."""

    op: ClassVar[str]


class Where(Stage):
    """`where CONDITION`."""

    op = "where"
    condition: Expression = field(name="expression")


class Lookup(Stage):
    """`lookup NAME where CONDITION`. This is an extension."""

    op = "lookup"
    name: str
    condition: Expression = field(name="expression")


class Project(Stage):
    """`project COLUMN, ...`."""

    op = "project"
    columns: Some[Annotated[Column, "projection"]] = field(name="fields")


class Window(Stage):
    """`window SIZE in ZONE every STEP grace GRACE`. This is an extension."""

    op = "window"
    size: Amount
    step: Amount | None = field(default=None, name="every")
    grace: Amount | None = None
    zone: Zone | None = None


class Group(Stage):
    """`group by KEY, ...`. A key with a name is an extension."""

    op = "group"
    columns: Some[Annotated[Column, "group key"]] = field(name="keys")


class Summarize(Stage):
    """`summarize AGGREGATE as NAME, ...`."""

    op = "summarize"
    columns: Some[Annotated[Column, "aggregate"]] = field(name="values")


class Sort(Stage):
    """`sort by KEY, ...`."""

    op = "sort"
    keys: Some[SortKey]


class Limit(Stage):
    """`limit COUNT`. A parameter as the count is an extension."""

    op = "limit"
    count: Count


class Hold(Stage):
    """`for DURATION`. This is an extension."""

    op = "for"
    duration: Amount


class Until(Stage):
    """`until CONDITION`. This is an extension."""

    op = "until"
    condition: Expression = field(name="expression")


class Keep(Stage):
    """`keep DURATION`. This is an extension."""

    op = "keep"
    duration: Amount


class Match(Stage):
    """`match ... within DURATION`. `grace`, a computed key and a parameter as `within` are extensions."""

    op = "match"
    partition: Some[PartitionKey] = field(name="pattern.partitionBy")
    steps: Some[Step] = field(name="pattern.terms")
    within: Amount | None = field(default=None, name="pattern.within")
    grace: Amount | None = field(default=None, name="pattern.grace")

    def canonical(self) -> Stage:
        for at, step in enumerate(self.steps):
            if (step.relation == "first") != (at == 0):
                raise ValueError(f'expected the relation "first" in terms[0] and no other; see terms[{at}]')
            if step.condition is None and at + 1 < len(self.steps):
                raise ValueError(f"expected an absence only as the last term; give terms[{at}] an `until`")
        return self


class Plan(Node):
    """A whole query: its source, and its stages in order."""

    source: str
    stages: tuple[Stage, ...]


DEFAULT_PARTITION: tuple[Expression, ...] = (Field(("resource", "id")),)


def leading_stages(query: Plan) -> list[Stage]:
    """Return the `where` and `lookup` stages that come before any other."""
    return list(takewhile(lambda stage: isinstance(stage, Where | Lookup), query.stages))


def lookup_names(query: Plan) -> list[str]:
    return [stage.name for stage in query.stages if isinstance(stage, Lookup)]


def partition_of(stage: Match, source: str) -> tuple[Expression, ...]:
    """Return a pattern's partition keys. An insight has no resource, so there the default is its own id."""
    if source == "insights" and stage.partition == DEFAULT_PARTITION:
        return (Field(("insight", "insightId")),)
    return stage.partition


def parameter_uses(query: Plan) -> Iterator[str]:
    """Yield the name of each parameter, once for each place where it stands."""
    return (node.name for node in nodes(query) if isinstance(node, Parameter))


def nodes(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node.children()


def free_fields(root: Node) -> Iterator[Field]:
    """Yield the paths that read the row. A path to an element, in `any` or `all`, is left out."""
    pending: list[tuple[Node, frozenset[object]]] = [(root, frozenset())]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, Quantified):
            pending += [(node.elements, bound), (node.condition, bound | {node.name})]
        elif not isinstance(node, Field):
            pending += ((child, bound) for child in node.children())
        elif node.path[0] not in bound:
            yield node


def depth(root: Node) -> int:
    level, levels = [root], 0
    while level:
        level = [child for node in level for child in node.children()]
        levels += 1
    return levels

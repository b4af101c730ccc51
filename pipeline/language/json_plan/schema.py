"""The shape of a plan's JSON. It checks the plans that come in, and docs/plan.schema.json is made from it.

A rule that types cannot state raises ValueError in `__post_init__`, to which msgspec adds the JSON path.
"""

import typing
from typing import Annotated, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.basics.values import within_float_range
from tailwatch.pipeline.language.json_plan.query_ir import Mode
from tailwatch.pipeline.language.syntax.plan import Relation
from tailwatch.pipeline.language.syntax.tokens import WORD
from tailwatch.pipeline.log.entries import JsonObject

NAME = rf"(?:{WORD}|`(?:[^`]|``)*`)"
INDEX = r"\[(?:0|[1-9][0-9]{0,308})\]"


PATTERN_WORDS: dict[str, str] = {}
"""What each regular expression stands for, to say in its place when a string does not fit."""


def _whole(pattern: str, words: str) -> Meta:
    anchored = rf"^{pattern}$(?!\n)"  # Python's $ also matches before a last newline
    PATTERN_WORDS[anchored] = words
    return Meta(pattern=anchored)


T = TypeVar("T")
Some = Annotated[list[T], Meta(min_length=1)]
Word = Annotated[str, _whole(WORD, "a name of letters, digits and _, without $")]
PathText = Annotated[
    str, _whole(rf"{NAME}(?:\.{NAME}|{INDEX})*", "a path such as resource.data.nodes[0].`a b`")
]
DurationText = Annotated[str, _whole("[0-9]{1,30}(?:ms|s|m|h|d)", 'a duration such as "5m"')]
VersionText = Annotated[str, _whole(r"1\.[0-9]+", 'a version such as "1.0"')]
Scalar = str | int | float | bool | None


class _Object(Struct, forbid_unknown_fields=True, rename="camel"):
    pass


class _Kind(_Object, tag_field="kind"):
    pass


class Literal(_Kind, tag="literal"):
    """A value or a list of values. With valueType, each is a string as it is written in a query."""

    value: Scalar | list[Scalar]
    value_type: typing.Literal["timestamp", "duration"] | UnsetType = UNSET

    def __post_init__(self) -> None:
        read = parse_time if self.value_type == "timestamp" else parse_duration
        for value in self.value if isinstance(self.value, list) else [self.value]:
            if self.value_type is not UNSET and (not isinstance(value, str) or read(value) is None):
                example = "2026-05-14T15:30:00Z" if self.value_type == "timestamp" else "90s"
                raise ValueError(f'Expected a {self.value_type} such as "{example}"')
            if isinstance(value, int | float) and not within_float_range(value):
                raise ValueError("Expected a number within a 64-bit float")


class Parameter(_Kind, tag="parameter"):
    name: Word


class Field(_Kind, tag="field"):
    path: PathText


class List(_Kind, tag="list"):
    """Extension: a list that is not one literal."""

    items: "list[Expression]"


class Compare(_Kind, tag="compare"):
    operator: typing.Literal["=", "!=", "<", "<=", ">", ">="]
    left: "Expression"
    right: "Expression"


class In(_Kind, tag="in"):
    left: "Expression"
    right: Literal | List | Parameter
    negated: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.right, Literal) and not isinstance(self.right.value, list):
            raise ValueError("Expected a list or a parameter as `right`")


class IsNull(_Kind, tag="null"):
    value: "Expression"
    negated: bool = False


class Matches(_Kind, tag="matches"):
    value: "Expression"
    pattern: Literal | Parameter

    def __post_init__(self) -> None:
        if isinstance(self.pattern, Literal) and isinstance(self.pattern.value, list):
            raise ValueError("Expected a string or a parameter as `pattern`")


class Between(_Kind, tag="between"):
    value: "Expression"
    start: "Expression"
    end: "Expression"


class Not(_Kind, tag="not"):
    item: "Expression"


class And(_Kind, tag="and"):
    items: "Some[Expression]"


class Or(_Kind, tag="or"):
    items: "Some[Expression]"


class Arithmetic(_Kind, tag="arithmetic"):
    """Extension: a chain from left to right, with one operator between each two items."""

    operators: Some[typing.Literal["+", "-", "*", "/"]]
    items: "Some[Expression]"

    def __post_init__(self) -> None:
        if len(self.items) != len(self.operators) + 1:
            raise ValueError("Expected one more of `items` than of `operators`")
        if len({operator in "+-" for operator in self.operators}) > 1:
            raise ValueError("Expected only + and -, or only * and /, in one chain; nest the others")


class Negate(_Kind, tag="negate"):
    """Extension: -x."""

    item: "Expression"


class Call(_Kind, tag="call"):
    """Extension: a function."""

    function: str
    arguments: "list[Expression]"


Value = Literal | Parameter | Field | List | Arithmetic | Negate | Call
Expression = Value | Compare | In | IsNull | Matches | Between | Not | And | Or
Amount = DurationText | Parameter | Literal


def _check_amounts(*amounts: Amount | UnsetType) -> None:
    for value in (amount.value for amount in amounts if isinstance(amount, Literal)):
        if isinstance(value, list) or (isinstance(value, int | float) and str(value).startswith("-")):
            raise ValueError('Expected a duration such as "5m", or a parameter')


class FieldColumn(_Kind, tag="field"):
    path: PathText
    alias: str | UnsetType = field(default=UNSET, name="as")


class AggregateColumn(_Kind, tag="aggregate"):
    """An aggregate of the summarize stage, by its name."""

    name: str
    alias: str | UnsetType = field(default=UNSET, name="as")


class ExpressionColumn(_Kind, tag="expression"):
    """Extension: a computed column."""

    expression: Expression
    alias: str = field(name="as")


class Aggregate(_Object):
    """`arguments` is an extension, for what is not a path. With neither it nor `field`, this is count()."""

    function: str
    alias: str = field(name="as")
    path: PathText | UnsetType = field(default=UNSET, name="field")
    arguments: list[Expression] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.path is not UNSET and self.arguments is not UNSET:
            raise ValueError("Expected `field` or `arguments`, not both")


class SortKey(_Object):
    """It has one of `field` and, as an extension, `expression`."""

    direction: typing.Literal["asc", "desc"]
    path: PathText | UnsetType = field(default=UNSET, name="field")
    expression: Expression | UnsetType = UNSET

    def __post_init__(self) -> None:
        if (self.path is UNSET) == (self.expression is UNSET):
            raise ValueError("Expected one of `field` and `expression`")


class EventTerm(_Kind, tag="event"):
    relation: Relation
    predicate: Expression
    bind: str | UnsetType = UNSET


class Until(_Object):
    predicate: Expression
    bind: str | UnsetType = UNSET


class AbsenceUntilTerm(_Kind, tag="absenceUntil"):
    relation: typing.Literal["then"]
    predicate: Expression
    until: Until


class AbsenceTerm(_Kind, tag="absence"):
    """Extension: the silence that ends a pattern."""

    relation: typing.Literal["then"]
    predicate: Expression


Term = EventTerm | AbsenceUntilTerm | AbsenceTerm


class Pattern(_Object):
    """`grace`, a computed partition key and a parameter as `within` are extensions."""

    partition_by: Some[PathText | Expression]
    terms: Some[Term]
    within: Amount | UnsetType = UNSET
    grace: Amount | UnsetType = UNSET

    def __post_init__(self) -> None:
        _check_amounts(self.within, self.grace)
        for at, term in enumerate(self.terms):
            if (term.relation == "first") != (at == 0):
                raise ValueError(f'Expected the relation "first" in terms[0] and no other; see terms[{at}]')
            if isinstance(term, AbsenceTerm) and at + 1 < len(self.terms):
                raise ValueError(f"Expected an absence only as the last term; give terms[{at}] an `until`")


class _Stage(_Object, tag_field="op"):
    pass


class Where(_Stage, tag="where"):
    expression: Expression


class Project(_Stage, tag="project"):
    fields: Some[FieldColumn | AggregateColumn | ExpressionColumn]


class Window(_Stage, tag="window"):
    """Extension."""

    size: Amount
    every: Amount | UnsetType = UNSET
    grace: Amount | UnsetType = UNSET

    def __post_init__(self) -> None:
        _check_amounts(self.size, self.every, self.grace)


class Group(_Stage, tag="group"):
    """A key with a name, which is an object, is an extension."""

    keys: Some[PathText | FieldColumn | ExpressionColumn]


class Summarize(_Stage, tag="summarize"):
    values: Some[Aggregate]


class Sort(_Stage, tag="sort"):
    keys: Some[SortKey]


class Limit(_Stage, tag="limit"):
    """A parameter as `count` is an extension."""

    count: Annotated[int, Meta(ge=0)] | Parameter


class For(_Stage, tag="for"):
    """Extension."""

    duration: Amount

    def __post_init__(self) -> None:
        _check_amounts(self.duration)


class Match(_Stage, tag="match"):
    pattern: Pattern


Stage = Where | Project | Window | Group | Summarize | Sort | Limit | For | Match
OPS = tuple(str(stage.__struct_config__.tag) for stage in typing.get_args(Stage))


class Asp(_Object):
    """The versions of the Agent Session Protocol whose fields the plan names."""

    event_schema: VersionText
    projection: VersionText


class Declaration(_Object):
    """Parameters have no defaults, so `required` must be true."""

    name: Word
    type: typing.Literal["string", "number", "boolean", "timestamp", "duration", "string[]", "number[]"]
    required: bool


class QueryPlan(_Object):
    """A Tailwatch query: SessionQL's Query IR 1.0, with extensions."""

    ir_version: VersionText
    asp: Asp
    source: typing.Literal["events", "resources", "insights"]
    stages: list[Stage]
    parameters: list[Declaration]
    mode: Mode


def plan_schema() -> JsonObject:
    schema = msgspec.json.schema(QueryPlan)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_with_expression_named(schema)}


def _with_expression_named(schema: JsonObject) -> JsonObject:
    """msgspec spells a union out wherever it stands, which makes the schema several times as long."""
    expression = schema["$defs"]["Not"]["properties"]["item"]

    def shorten(part: typing.Any) -> typing.Any:
        if part == expression:
            return {"$ref": "#/$defs/Expression"}
        if isinstance(part, dict):
            return {name: shorten(value) for name, value in part.items()}
        return list(map(shorten, part)) if isinstance(part, list) else part

    shortened: JsonObject = shorten(schema)
    shortened["$defs"]["Expression"] = expression
    return shortened

"""The JSON form of a plan, which is SessionQL's Query IR 1.0 with extensions.

The form of each expression and stage is derived from its class in `syntax/plan.py`, so new syntax needs
nothing here. This module lists the forms of plain values, and the places where Query IR has several forms for
one node.
"""

import re
import typing
from collections.abc import Mapping
from dataclasses import replace
from types import NoneType
from typing import Annotated, Any

from msgspec import field
from msgspec.structs import fields

from tailwatch.pipeline.language.json_plan.forms import (
    Array,
    Choice,
    Form,
    Key,
    Scalar,
    Shorthand,
    Template,
    key,
    one_of,
)
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.parser import SOURCES
from tailwatch.pipeline.language.syntax.plan import Call, Column, Field, ListOf, Literal, SortKey, Step
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.language.syntax.tokens import WORD, unquote
from tailwatch.pipeline.log.entries import JsonObject

Mode = typing.Literal["batch", "subscription"]

IR_VERSION = "1.0"
ASP_VERSIONS = {"eventSchema": "1.0", "projection": "1.1"}

_NAME = rf"(?:{WORD}|`(?:[^`]|``)*`)"
_INDEX = r"\[(?:0|[1-9][0-9]{0,308})\]"


class Declaration(plan.Node):
    """The type of one parameter. Parameters have no defaults, so `required` must be true."""

    name: plan.Word
    type: typing.Literal["string", "number", "boolean", "timestamp", "duration", "string[]", "number[]"]
    required: bool


class QueryPlan(plan.Node):
    """A Tailwatch query: SessionQL's Query IR 1.0, with extensions.

    `asp` gives the versions of the Agent Session Protocol whose fields the plan names.
    """

    ir_version: Annotated[str, "version"] = field(name="irVersion")
    event_schema: Annotated[str, "version"] = field(name="asp.eventSchema")
    projection: Annotated[str, "version"] = field(name="asp.projection")
    source: Annotated[str, "source"]
    stages: tuple[plan.Stage, ...]
    parameters: tuple[Declaration, ...]
    mode: Mode


def _text(words: str, pattern: str, **conversions: Any) -> Scalar:
    fits = re.compile(pattern).fullmatch
    schema = {
        "type": "string",
        "pattern": rf"^{pattern}$(?!\n)",
    }  # Python's $ also matches before a last newline
    return Scalar(words, schema, lambda data: type(data) is str and fits(data), **conversions)


def _read_path(text: str) -> plan.Path:
    parts = re.findall(f"{_NAME}|{_INDEX}", text)
    return tuple(int(part[1:-1]) if part[0] == "[" else unquote(part) for part in parts)


_STRING = Scalar("a string", {"type": "string"}, lambda data: type(data) is str)
_VALUE = Scalar(
    "a string, a number, a boolean or null",
    {"type": ["string", "number", "boolean", "null"]},
    lambda data: type(data) in (str, int, float, bool, NoneType),
)
_COUNT = Scalar(
    "a whole number, 0 or more",
    {"type": "integer", "minimum": 0},
    lambda data: type(data) is int and data >= 0,
)
_DURATION = _text('a duration such as "5m"', "[0-9]{1,30}(?:ms|s|m|h|d)")
_PATH = _text(
    "a path such as resource.data.nodes[0].`a b`",
    rf"{_NAME}(?:\.{_NAME}|{_INDEX})*",
    parse=_read_path,
    write=print_path,
)
_EXPRESSION = Choice(name="Expression")  # its options are added below, since they contain expressions

_FORMS: dict[Any, Form] = {
    str: _STRING,
    bool: Scalar("true or false", {"type": "boolean"}, lambda data: type(data) is bool),
    str | float | bool | None: _VALUE,
    plan.Path: _PATH,
    plan.Expression: _EXPRESSION,
    "word": _text("a name of letters, digits and _, without $", WORD),
    "version": _text('a version such as "1.0"', r"1\.[0-9]+"),
    "source": one_of({source: source for source in SOURCES}),
}
"""The form of each type, or of the name that `Annotated` gives a type. `_form_of` derives the others."""


def _form_of(annotation: Any) -> Form:
    if annotation in _FORMS:
        return _FORMS[annotation]
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None:
        return _template_of(annotation)
    if origin is tuple:
        return Array(_form_of(arguments[0]))
    if origin is typing.Literal:
        return one_of({word: word for word in arguments})
    if origin is Annotated and arguments[1] == "at least one":
        return Array(_form_of(typing.get_args(arguments[0])[0]), may_be_empty=False)
    if origin is Annotated:
        return _FORMS[arguments[1]]
    if NoneType in arguments:
        return _form_of(arguments[0])
    return Choice(*(option for option in _EXPRESSION.options if option.node_type in arguments))


def _template_of(node_type: type[plan.Node]) -> Template:
    keys = [key(each.encode_name, _form_of(each.type), each.default) for each in fields(node_type)[:-1]]
    tag = {name: getattr(node_type, name) for name in ("kind", "op") if name in vars(node_type)}
    return Template(node_type.__name__, node_type(*keys), node_type.__doc__ or "", **tag)


_VALUE_TYPE = key("valueType", _form_of(typing.Literal["timestamp", "duration"]), None)


class _LiteralList(Template):
    """Query IR writes a list of literals that share a valueType as one literal, whose value is a list."""

    def __init__(self) -> None:
        self._values = key("value", Array(_VALUE))
        super().__init__(
            "LiteralList", Literal(self._values, _VALUE_TYPE), "A list of values.", kind="literal"
        )
        self.node_type = ListOf

    def build(self, values: dict[Key, Any]) -> ListOf:
        return ListOf(
            tuple(Literal(each, values.get(_VALUE_TYPE)).canonical() for each in values[self._values])
        )

    def match(self, node: ListOf) -> dict[Key, Any] | None:
        literals = [item for item in node.items if isinstance(item, Literal)]
        value_types = {literal.value_type for literal in literals}
        if len(literals) < len(node.items) or len(value_types) > 1:
            return None
        values: Any = [literal.value for literal in literals]
        return super().match(Literal(values, next(iter(value_types), None)))


_EXPRESSION.options.append(_LiteralList())
for _node_type in plan.Expression.__subclasses__():
    _EXPRESSION.options.append(_template_of(_node_type))

_path, _field = key("path", _PATH), key("field", _PATH)
_alias, _optional_alias = key("as", _STRING), key("as", _STRING, None)
_expression, _function = key("expression", _EXPRESSION), key("function", _STRING)
_direction = key("direction", one_of({"asc": False, "desc": True}))
_predicate = key("predicate", _EXPRESSION)
_relation = key("relation", _form_of(typing.Literal["first", "then", "next"]))

_FIELD_COLUMN = Template("FieldColumn", Column(Field(_path), _optional_alias), kind="field")
_AGGREGATE_COLUMN = Template(
    "AggregateColumn",
    Column(Field((key("name", _STRING),)), _optional_alias),
    "An aggregate of the summarize stage, by its name.",
    kind="aggregate",
)
_COMPUTED_COLUMN = Template(
    "ExpressionColumn", Column(_expression, _alias), "An extension.", kind="expression"
)
# `window 5` parses, and is refused when it is compiled. No text can put a negative number there.
_AMOUNT_VALUE = replace(
    _VALUE,
    words=_DURATION.words,
    takes=lambda data: _VALUE.takes(data) and (type(data) is str or str(data)[0] != "-"),
)
_FORMS |= {
    "amount": Choice(
        Shorthand(Literal(key("", _DURATION), "duration")),
        _template_of(plan.Parameter),
        Template("AmountLiteral", Literal(key("value", _AMOUNT_VALUE), _VALUE_TYPE), kind="literal"),
        name="Amount",
    ),
    "zone": Choice(Shorthand(Literal(key("", _STRING))), _template_of(plan.Parameter)),
    "count": Choice(Shorthand(Literal(key("", _COUNT))), _template_of(plan.Parameter)),
    "partition key": Choice(Shorthand(Field(_path)), *_EXPRESSION.options),
    "projection": Choice(_FIELD_COLUMN, _AGGREGATE_COLUMN, _COMPUTED_COLUMN),
    "group key": Choice(Shorthand(Column(Field(_path), None)), _FIELD_COLUMN, _COMPUTED_COLUMN),
    "aggregate": Choice(
        Template("AggregateOfRows", Column(Call(_function, ()), _alias), "count()."),
        Template("AggregateOfField", Column(Call(_function, (Field(_field),)), _alias)),
        Template(
            "AggregateOfExpression",
            Column(Call(_function, key("arguments", Array(_EXPRESSION))), _alias),
            "An extension.",
        ),
    ),
    SortKey: Choice(
        Template("SortByField", SortKey(Field(_field), _direction)),
        Template("SortByExpression", SortKey(_expression, _direction), "An extension."),
    ),
    Step: Choice(
        Template("EventTerm", Step(_relation, key("bind", _STRING, None), _predicate), kind="event"),
        Template(
            "AbsenceUntilTerm",
            Step(
                key("relation", _form_of(typing.Literal["first", "then"])),
                key("until.bind", _STRING, None),
                key("until.predicate", _EXPRESSION),
                _predicate,
            ),
            "`not X until STEP`. As the first term, it is an extension.",
            kind="absenceUntil",
        ),
        Template(
            "AbsenceTerm",
            Step("then", None, None, _predicate),
            "A last `then not X`. This is an extension.",
            kind="absence",
            relation="then",
        ),
    ),
}
_FORMS[plan.Stage] = Choice(*map(_template_of, plan.Stage.__subclasses__()))
QUERY_PLAN = _template_of(QueryPlan)


def plan_to_json(
    query: plan.Plan, parameter_types: Mapping[str, Any], mode: Mode = "subscription"
) -> JsonObject:
    """Write a plan in its canonical form. `parameter_types` must cover the parameters that it uses."""
    names = sorted(set(plan.parameter_uses(query)))
    declarations = tuple(Declaration(name, parameter_types[name], True) for name in names)
    versions = IR_VERSION, ASP_VERSIONS["eventSchema"], ASP_VERSIONS["projection"]
    document: JsonObject = QUERY_PLAN.write(
        QueryPlan(*versions, query.source, query.stages, declarations, mode)
    )
    # One form depends on an earlier stage: in `project`, the name of an aggregate is not written as a field.
    aggregates: set[plan.Path] = set()
    for stage, written in zip(query.stages, document["stages"], strict=True):
        if isinstance(stage, plan.Summarize):
            aggregates = {column.path for column in stage.columns}
        elif isinstance(stage, plan.Project):
            for at, column in enumerate(stage.columns):
                if isinstance(column.expression, Field) and column.expression.path in aggregates:
                    written["fields"][at] = _AGGREGATE_COLUMN.write(column)
    return document


def plan_schema() -> JsonObject:
    """Return the JSON Schema that is published as docs/plan.schema.json."""
    definitions: JsonObject = {}
    root = QUERY_PLAN.schema(definitions)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}

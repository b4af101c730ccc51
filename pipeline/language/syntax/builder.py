"""Make a plan's nodes as the parser recognises each rule of the grammar."""

from collections.abc import Callable
from typing import Any

from lark import Token, Transformer, v_args

from tailwatch.pipeline.basics.errors import Place, TailwatchError
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Column, Expression, Node, Step

Columns = tuple[Column, ...]


def place_of(child: Any) -> Place:
    """Return the place of a token, of a node, or of a sequence of these from its first to its last."""
    if isinstance(child, Token):
        return child.start_pos or 0, child.end_pos or 0
    if isinstance(child, Node):
        return child.place or (0, 0)
    present = [each for each in child if each is not None]
    return place_of(present[0])[0], place_of(present[-1])[1]


def _build(method: Callable[..., Any], _rule: str, children: list[Any], _meta: object) -> Any:
    built = method(*children)
    if isinstance(built, Node) and built.place is None:
        built.place = place_of(children)
        return built.canonical()
    return built


def _require(is_legal: bool, message: str, at_fault: Any) -> None:
    if not is_legal:
        raise TailwatchError("parse_error", message, place_of(at_fault))


def _named(columns: Columns) -> Columns:
    for column in columns:
        has_name = column.alias is not None or isinstance(column.expression, plan.Field)
        _require(has_name, "this needs a name: add `as NAME`", column)
    return columns


@v_args(wrapper=_build)
class PlanBuilder(Transformer[Token, plan.Plan]):
    """Lark calls the method that is named after each rule, with the rule's children. A part that is absent is
    None.

    `_build` then gives the new node the place of those children, and makes it canonical.
    """

    def query(self, _: Token, source: Token, *piped: Any) -> Node:
        return plan.Plan(source.value, piped[1::2], place=place_of(source))

    def where(self, _: Token, condition: Expression) -> Node:
        return plan.Where(condition)

    def lookup(self, _: Token, name: Token, _where: Token, condition: Expression) -> Node:
        return plan.Lookup(name.value, condition)

    def project(self, _: Token, columns: Columns) -> Node:
        return plan.Project(_named(columns))

    def window(self, *words_and_amounts: Any) -> Node:
        size, zone, step, grace = words_and_amounts[1::2]
        is_name = not isinstance(zone, plan.Literal) or (type(zone.value) is str and not zone.value_type)
        _require(is_name, 'a time zone is a string, such as "Europe/Berlin"', zone)
        return plan.Window(size, step, grace, zone)

    def group(self, _: Token, _by: Token, columns: Columns) -> Node:
        return plan.Group(_named(columns))

    def summarize(self, _: Token, columns: Columns) -> Node:
        message = "each entry of summarize is one aggregate, such as count() as n; combine them in project"
        for column in columns:
            _require(isinstance(column.expression, plan.Call), message, column)
        return plan.Summarize(_named(columns))

    def sort(self, _: Token, _by: Token, *keys: plan.SortKey) -> Node:
        return plan.Sort(keys)

    def limit(self, _: Token, count: plan.Literal | plan.Parameter) -> Node:
        _require(
            isinstance(count, plan.Parameter) or type(count.value) is int, "limit takes a whole number", count
        )
        return plan.Limit(count)

    def hold(self, _: Token, duration: Expression) -> Node:
        return plan.Hold(duration)

    def until(self, _: Token, condition: Expression) -> Node:
        return plan.Until(condition)

    def keep(self, _: Token, duration: Expression) -> Node:
        return plan.Keep(duration)

    def match(self, _: Token, partition: Any, steps: tuple[Step, ...], *words_and_amounts: Any) -> Node:
        return plan.Match(partition or plan.DEFAULT_PARTITION, steps, *words_and_amounts[1::2])

    def columns(self, *items: Node) -> tuple[Node, ...]:
        return items

    arguments = columns

    def column(self, expression: Expression, _: Token | None, alias: Token | None) -> Node:
        return Column(expression, None if alias is None else alias.value)

    def sort_key(self, expression: Expression, direction: Token | None) -> Node:
        return plan.SortKey(expression, direction == "desc")

    def partition(self, _: Token, _by: Token, *keys: Expression) -> tuple[Node, ...]:
        return keys

    def steps(self, *steps: Step) -> tuple[Node, ...]:
        message = "`then not X` can only end a pattern; before that, write `then not X until STEP`"
        for step in steps[:-1]:
            _require(step.condition is not None, message, step)
        return steps

    def step(self, name: Token, _: Token, condition: Expression) -> Node:
        return Step("first", name.value, condition)

    def unnamed_step(self, condition: Expression) -> Node:
        return Step("first", None, condition)

    def first_absence(self, _: Token, unless: Expression, _until: Token, step: Step) -> Node:
        return Step("first", step.name, step.condition, unless)

    def later_step(self, relation: Token, step: Step) -> Node:
        return Step(relation.value, step.name, step.condition)

    def absence(self, _: Token, unless: Expression, _until: Token | None, step: Step | None) -> Node:
        return Step("then", step.name, step.condition, unless) if step else Step("then", None, None, unless)

    def expression(self, *items: Expression) -> Node:
        return plan.Logic("or", items)

    def conjunction(self, *items: Expression) -> Node:
        return plan.Logic("and", items)

    def not_(self, _: Token, item: Expression) -> Node:
        return plan.Not(item)

    def compare(self, left: Expression, operator: Token, right: Expression) -> Node:
        return plan.Compare(operator.value, left, right)

    def in_(self, value: Expression, negation: Token | None, _: Token, options: Any) -> Node:
        message = 'in takes a list like ["a", "b"] or a parameter; for a field, use contains(LIST, X)'
        _require(isinstance(options, plan.ListOf | plan.Parameter), message, options)
        return plan.In(value, options, negation is not None)

    def is_null(self, value: Expression, _: Token, negation: Token | None, _null: Token) -> Node:
        return plan.IsNull(value, negation is not None)

    def between(self, value: Expression, _: Token, start: Expression, end: Expression) -> Node:
        return plan.Between(value, start, end)

    def matches(self, value: Expression, _: Token, pattern: Any) -> Node:
        message = "matches takes a string or a parameter"
        _require(isinstance(pattern, plan.Literal | plan.Parameter), message, pattern)
        return plan.Matches(value, pattern)

    def sum(self, *chain: Any) -> Node:
        return plan.Arithmetic(tuple(operator.value for operator in chain[1::2]), chain[::2])

    product = sum

    def negate(self, _: Token, item: Expression) -> Node:
        return plan.Negate(item)

    def field(self, *parts: Any) -> Node:
        return plan.Field(tuple(part.value for part in parts))

    def index(self, *tokens: Token) -> Node:
        message = "[n] takes a whole number; put an odd name in back quotes, as in labels.`a b`"
        _require(type(tokens[1].value.value) is int, message, tokens)
        return plan.Literal(tokens[1].value.value)

    def call(self, name: Token, _: Token, arguments: Any, _close: Token) -> Node:
        _require(arguments != "*" or name.value == "count", "only count takes *", arguments)
        return plan.Call(name.value, arguments if type(arguments) is tuple else ())

    def quantified(self, quantifier: Token, *parts: Any) -> Node:
        name, elements, condition = parts[1::2]
        return plan.Quantified(quantifier.value, name.value, elements, condition)

    def list_of(self, _: Token, items: tuple[Expression, ...] | None, _close: Token) -> Node:
        return plan.ListOf(items or ())

    def bracketed(self, opening: Token, inner: Expression, closing: Token) -> Node:
        inner.place = place_of((opening, closing))
        return inner

    def literal(self, token: Token) -> Node:
        return plan.Literal(None) if token.type == "NULL" else token.value

    def parameter(self, name: Token) -> Node:
        return plan.Parameter(name.value)

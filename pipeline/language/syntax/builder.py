"""Make a plan's nodes as the parser recognises each rule of the grammar."""

from typing import Any

from lark import Token, Transformer

from tailwatch.pipeline.basics.errors import Place, TailwatchError
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Column, Expression, Node, Step

Children = list[Any]


def _place(*children: Any) -> Place:
    """Return the place that reaches from the first token or node among the children to the last."""
    present = [child for child in children if child is not None]
    first, last = present[0], present[-1]
    start, _ = _place_of(first[0] if type(first) is tuple else first)
    _, end = _place_of(last[-1] if type(last) is tuple else last)
    return start, end


def _place_of(child: Token | Node) -> Place:
    if isinstance(child, Node):
        return child.place or (0, 0)
    return child.start_pos or 0, child.end_pos or 0


def _require_aliases(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    for column in columns:
        if column.alias is None and not isinstance(column.expression, plan.Field):
            raise TailwatchError("parse_error", "this needs a name: add `as NAME`", column.place)
    return columns


class PlanBuilder(Transformer[Token, plan.Plan]):
    """Lark calls the method that is named after each rule, with the rule's children."""

    def query(self, children: Children) -> plan.Plan:
        return plan.Plan(children[1].value, tuple(children[3::2]), place=_place(children[1]))

    def where(self, children: Children) -> plan.Stage:
        return plan.Where(children[1], place=_place(*children))

    def project(self, children: Children) -> plan.Stage:
        return plan.Project(_require_aliases(children[1]), place=_place(*children))

    def window(self, children: Children) -> plan.Stage:
        return plan.Window(children[1], children[3], children[5], place=_place(*children))

    def group(self, children: Children) -> plan.Stage:
        return plan.Group(_require_aliases(children[2]), place=_place(*children))

    def summarize(self, children: Children) -> plan.Stage:
        for column in children[1]:
            if not isinstance(column.expression, plan.Call):
                message = (
                    "each entry of summarize is one aggregate, such as count() as n; combine them in project"
                )
                raise TailwatchError("parse_error", message, column.place)
        return plan.Summarize(_require_aliases(children[1]), place=_place(*children))

    def sort(self, children: Children) -> plan.Stage:
        return plan.Sort(tuple(children[2:]), place=_place(*children))

    def limit(self, children: Children) -> plan.Stage:
        count = children[1]
        if isinstance(count, plan.Literal) and type(count.value) is not int:
            raise TailwatchError("parse_error", "limit takes a whole number", count.place)
        return plan.Limit(count, place=_place(*children))

    def hold(self, children: Children) -> plan.Stage:
        return plan.Hold(children[1], place=_place(*children))

    def match(self, children: Children) -> plan.Stage:
        _, partition, steps, _, within, _, grace = children
        return plan.Match(partition or plan.DEFAULT_PARTITION, steps, within, grace, place=_place(*children))

    def columns(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    arguments = columns

    def column(self, children: Children) -> Column:
        expression, _, alias = children
        return Column(expression, None if alias is None else alias.value, place=_place(*children))

    def sort_key(self, children: Children) -> plan.SortKey:
        return plan.SortKey(children[0], children[1] == "desc", place=_place(*children))

    def partition(self, children: Children) -> tuple[Expression, ...]:
        return tuple(children[2:])

    def steps(self, children: Children) -> tuple[Step, ...]:
        for step in children[:-1]:
            if step.condition is None:
                message = "`then not X` can only end a pattern; before that, write `then not X until STEP`"
                raise TailwatchError("parse_error", message, step.place)
        return tuple(children)

    def step(self, children: Children) -> Step:
        return Step("first", children[0].value, children[2], place=_place(*children))

    def unnamed_step(self, children: Children) -> Step:
        return Step("first", None, children[0], place=_place(*children))

    def later_step(self, children: Children) -> Step:
        word, step = children
        return Step("then" if word == "then" else "next", step.name, step.condition, place=_place(*children))

    def absence(self, children: Children) -> Step:
        _, unless, _, step = children
        name, condition = (step.name, step.condition) if step else (None, None)
        return Step("then", name, condition, unless, place=_place(*children))

    def expression(self, children: Children) -> Expression:
        return plan.Logic("or", tuple(children), place=_place(*children)).canonical()

    def conjunction(self, children: Children) -> Expression:
        return plan.Logic("and", tuple(children), place=_place(*children)).canonical()

    def not_(self, children: Children) -> Expression:
        return plan.Not(children[1], place=_place(*children))

    def compare(self, children: Children) -> Expression:
        left, operator, right = children
        return plan.Compare(operator.value, left, right, place=_place(*children))

    def in_(self, children: Children) -> Expression:
        value, negation, _, options = children
        if not isinstance(options, plan.ListOf | plan.Parameter):
            message = 'in takes a list like ["a", "b"] or a parameter; for a field, use contains(LIST, X)'
            raise TailwatchError("parse_error", message, options.place)
        return plan.In(value, options, negation is not None, place=_place(*children))

    def is_null(self, children: Children) -> Expression:
        return plan.IsNull(children[0], children[2] is not None, place=_place(*children))

    def between(self, children: Children) -> Expression:
        return plan.Between(children[0], children[2], children[3], place=_place(*children))

    def matches(self, children: Children) -> Expression:
        value, _, pattern = children
        if not isinstance(pattern, plan.Literal | plan.Parameter):
            raise TailwatchError("parse_error", "matches takes a string or a parameter", pattern.place)
        return plan.Matches(value, pattern, place=_place(*children))

    def sum(self, children: Children) -> Expression:
        operators = tuple(token.value for token in children[1::2])
        return plan.Arithmetic(operators, tuple(children[::2]), place=_place(*children)).canonical()

    product = sum

    def negate(self, children: Children) -> Expression:
        return plan.Negate(children[1], place=_place(*children)).canonical()

    def field(self, children: Children) -> Expression:
        return plan.Field(tuple(child.value for child in children), place=_place(*children))

    def index(self, children: Children) -> plan.Literal:
        position = children[1].value.value
        if type(position) is not int:
            message = "[n] takes a whole number; put an odd name in back quotes, as in labels.`a b`"
            raise TailwatchError("parse_error", message, _place(*children))
        return plan.Literal(position, place=_place(*children))

    def call(self, children: Children) -> Expression:
        name, _, arguments, _ = children
        if arguments == "*" and name.value != "count":
            raise TailwatchError("parse_error", "only count takes *", _place(arguments))
        return plan.Call(name.value, arguments if type(arguments) is tuple else (), place=_place(*children))

    def list_of(self, children: Children) -> Expression:
        return plan.ListOf(children[1] or (), place=_place(*children))

    def bracketed(self, children: Children) -> Expression:
        inner: Expression = children[1]
        inner.place = _place(*children)
        return inner

    def literal(self, children: Children) -> Expression:
        token = children[0]
        return plan.Literal(None, place=_place(token)) if token.type == "NULL" else token.value

    def parameter(self, children: Children) -> Expression:
        return plan.Parameter(children[0].value, place=_place(*children))

"""Extract a query's *term*: the part of its conditions that an index can test for many subscriptions at once.

A term is an `or` of `and`s of simple tests. Whatever does not fit that form is left out. So a term may accept
a row that the conditions refuse, but it never refuses one that they accept.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tailwatch.pipeline.basics.ordering import version_key
from tailwatch.pipeline.basics.values import Duration, Timestamp, Value, Version
from tailwatch.pipeline.language.expressions.comparisons import comparable
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler
from tailwatch.pipeline.language.expressions.fields import RESOURCE_FIELDS, find
from tailwatch.pipeline.language.expressions.typed import Evaluate, Typed
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression
from tailwatch.pipeline.language.syntax.printer import print_expression, print_path

_MOST_ALTERNATIVES = 16
_MOST_TESTS = 32
_MOST_VALUES = 256
_MIRRORED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
FAMILIES: dict[type, type] = {int: float} | {
    each: each for each in (float, str, bool, Timestamp, Duration, Version)
}
"""The family of each type. Two values can be compared only if they are of one family."""


class Span(NamedTuple):
    """An interval of values. None stands for no bound, and `has_low` and `has_high` say if a bound is
    included.
    """

    low: Value
    has_low: bool
    high: Value
    has_high: bool


class Test(Struct):
    """A test that an expression's value is in one of `spans`, or matches or contains `sought`."""

    kind: Literal["equality", "range", "condition", "regex", "contains"]
    text: str
    """The expression's text. It has no parameter, so tests with the same text read the same value."""
    get: Evaluate
    family: type = str
    spans: Sequence[Span] = ()
    """These do not overlap."""
    sought: str = ""


Alternatives = list[list[Test]]
"""A row can matter to the query only if it passes all the tests of at least one alternative."""
_ANYTHING: Alternatives = [[]]


class Term(Struct):
    """What the index needs to know to decide which events reach a query."""

    alternatives: Alternatives
    reads: dict[str, Evaluate] | None = None
    """For a view or a lookup: the fields that it reads. An event that changes none of them cannot matter."""

    def may_equal(self, text: str, value: str) -> bool:
        """Whether a row can pass the term if the expression `text` has this value."""

        def excludes(test: Test) -> bool:
            is_about_it = test.kind == "equality" and test.text == text
            return is_about_it and all(span.low != value for span in test.spans)

        return not all(any(map(excludes, tests)) for tests in self.alternatives)


def term_of(query: plan.Plan, conditions: Sequence[Expression], compiler: ExpressionCompiler) -> Term:
    parts = [alternatives_of(condition, compiler) for condition in conditions]
    for stage in query.stages:
        # With `next`, any event of the partition can end an attempt, so none may be filtered out.
        if isinstance(stage, plan.Match) and all(step.relation != "next" for step in stage.steps):
            names = {*(step.name for step in stage.steps), *plan.lookup_names(query)}
            tried = (each for step in stage.steps for each in (step.condition, step.unless) if each)
            parts.append(_either([alternatives_of(each, compiler, names) for each in tried]))
    return Term(_all(parts), _reads(query) if query.source == "resources" else None)


def term_of_tracked(term: Term, reads: dict[str, Evaluate], lingers: bool) -> Term:
    """Adapt the term of a view that stores its rows, and reads these fields of their own resources.

    If a row can stay although it fails the `where`, only the tests of its id are sure to hold.
    """
    kept = [
        [test for test in tests if not lingers or test.text == "resource.id"] for tests in term.alternatives
    ]
    return Term(_either([kept]), reads)


def alternatives_of(
    condition: Expression, compiler: ExpressionCompiler, steps: Collection[object] = ()
) -> Alternatives:
    if isinstance(condition, plan.Logic):
        parts = [alternatives_of(item, compiler, steps) for item in condition.items]
        return _all(parts) if condition.operator == "and" else _either(parts)
    if any(isinstance(node, plan.Field) and node.path[0] in steps for node in plan.nodes(condition)):
        return _ANYTHING
    test = _against_constants(condition, compiler)
    if test is None and _is_of_the_row(condition):
        evaluate = compiler.compile(condition).evaluate
        test = Test("condition", print_expression(condition), evaluate, bool, [_point(True)])
    return [[test]] if test else _ANYTHING


def _all(parts: Iterable[Alternatives]) -> Alternatives:
    """Join parts by `and`. A part that would make too many alternatives is left out."""
    product = _ANYTHING
    for part in parts:
        if len(product) * len(part) <= _MOST_ALTERNATIVES:
            product = [(first + second)[:_MOST_TESTS] for first in product for second in part]
    return product


def _either(parts: Iterable[Alternatives]) -> Alternatives:
    joined = [tests for part in parts for tests in part]
    return joined if all(joined) and len(joined) <= _MOST_ALTERNATIVES else _ANYTHING


def _against_constants(condition: Expression, compiler: ExpressionCompiler) -> Test | None:
    """Return the test for a condition that compares an expression with constants, or else None."""
    symbol: str
    others: Sequence[Expression]
    match condition:
        case plan.Compare(symbol, subject, other):
            if not _is_of_the_row(subject):
                symbol, subject, other = _MIRRORED[symbol], other, subject
            others = [other]
        case plan.Between(subject, start, end):
            symbol, others = "between", [start, end]
        case plan.In(subject, options, negated):
            symbol, others = "!=" if negated else "=", [options]
        case plan.Matches(subject, other):
            symbol, others = "regex", [other]
        case plan.Call("contains", (subject, other)):
            symbol, others = "contains", [other]
        case _:
            return None
    if not _is_of_the_row(subject):
        return None
    found, text = compiler.compile(subject), print_expression(subject)
    operands = (
        compiler.options(others[0]) if isinstance(condition, plan.In) else [*map(compiler.compile, others)]
    )
    if not (0 < len(operands) <= _MOST_VALUES and all(each.is_constant for each in operands)):
        return None
    if symbol in ("regex", "contains"):
        sought = operands[0].value
        kind: Any = symbol
        return Test(kind, text, found.evaluate, sought=sought) if type(sought) is str else None
    return _ranged(symbol, text, found, [comparable("=", found, each, None)[1].value for each in operands])


def _ranged(symbol: str, text: str, found: Typed, values: list[Value]) -> Test | None:
    family, *more = {FAMILIES.get(type(value)) for value in values}
    if family is None or more:
        return None
    points = [version_key(value) if family is Version else value for value in values]
    first, ordered = points[0], sorted(set(points))
    spans = {
        "=": [*map(_point, ordered)],
        "!=": [Span(low, False, high, False) for low, high in pairwise([None, *ordered, None])],
        "<": [Span(None, False, first, False)],
        "<=": [Span(None, False, first, True)],
        ">": [Span(first, False, None, False)],
        ">=": [Span(first, True, None, False)],
        "between": [Span(first, True, points[-1], False)] if first < points[-1] else [],
    }[symbol]
    return Test("equality" if symbol == "=" else "range", text, found.evaluate, family, spans)


def _point(value: Value) -> Span:
    return Span(value, True, value, True)


def _is_of_the_row(expression: Expression) -> bool:
    """Whether the expression reads a field and no parameter, so that all queries can share its value."""
    kinds = set(map(type, plan.nodes(expression)))
    return plan.Field in kinds and plan.Parameter not in kinds


def _reads(query: plan.Plan) -> dict[str, Evaluate]:
    paths = {node.path for node in plan.free_fields(query)}
    if not any(isinstance(stage, plan.Project | plan.Summarize) for stage in query.stages):
        paths = {("resource",)}
    # A path that is not a field is an alias, and the fields that the alias reads are in `paths` too.
    return {print_path(path): typed.evaluate for path in paths if (typed := find(RESOURCE_FIELDS, path))}

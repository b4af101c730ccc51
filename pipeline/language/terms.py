"""Find the equality in a `where` by which its subscription is best indexed."""

from collections.abc import Iterator, Sequence

from pipeline.language import plan
from pipeline.language.expressions import ExpressionCompiler
from pipeline.language.plan import Expression
from pipeline.language.program import Term

# Fields with few values tell events apart poorly, so any other is preferred.
_BROAD: dict[plan.Path, int] = {
    ("event", "operation"): 3,
    ("resource", "type"): 2,
    ("event", "type"): 1,
    ("resource", "id"): -1,
}


def all_terms(conditions: Sequence[Expression], compiler: ExpressionCompiler) -> list[Term]:
    return [term for condition in conditions for term in _terms(condition, compiler)]


def best_of(terms: Sequence[Term]) -> Term | None:
    return min(terms, key=lambda term: (_BROAD.get(term.path, 0), len(term.values)), default=None)


def _terms(condition: Expression, compiler: ExpressionCompiler) -> Iterator[Term]:
    match condition:
        case plan.Logic("and", items):
            for item in items:
                yield from _terms(item, compiler)
            return
        case plan.Compare("=", plan.Field() as field, other) | plan.Compare(
            "=", other, plan.Field() as field
        ):
            wanted = compiler.compile(plan.ListOf((other,)))
        case plan.In(plan.Field() as field, options, False):
            wanted = compiler.compile(options)
        case _:
            return
    found = compiler.compile(field)
    if "string" in found.kinds and wanted.is_constant and all(type(value) is str for value in wanted.value):
        yield Term(field.path, found.evaluate, frozenset(wanted.value))

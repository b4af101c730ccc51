"""Compile the leading `where` and `lookup` stages of a query that stores resources.

Wherever it is written, a term that reads only the event or resource itself is tested first. It can then be
indexed, and what fails it is neither joined nor stored. The other terms are tested after all the lookups.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.expressions.ages import has_age
from tailwatch.pipeline.language.expressions.comparisons import comparable
from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler, all_of
from tailwatch.pipeline.language.expressions.fields import EVENT_FIELDS, RESOURCE_FIELDS, find
from tailwatch.pipeline.language.expressions.joined_scopes import JoinedEventScope, Side, TrackedScope
from tailwatch.pipeline.language.expressions.scope import Scope
from tailwatch.pipeline.language.expressions.scopes import ResourceScope
from tailwatch.pipeline.language.programs.program import Lookup
from tailwatch.pipeline.language.programs.terms import Term, alternatives_of
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression, Field

_MOST_LOOKUPS = 4
Within = Callable[[Scope], ExpressionCompiler]
N = TypeVar("N", bound=plan.Node)


def stores_rows(query: plan.Plan) -> bool:
    """Whether it is a view whose rows can change, or stay, without an event that passes its `where`."""
    stages = {stage.op for stage in query.stages}
    lingers = "summarize" not in stages and not stages.isdisjoint(("until", "keep"))
    return query.source == "resources" and (lingers or "lookup" in stages or has_age(query))


def split(condition: Expression, source: str) -> tuple[list[Expression], list[Expression]]:
    """Return the terms that read only the event or resource itself, and the others."""
    fields = RESOURCE_FIELDS if source == "resources" else EVENT_FIELDS
    own, others = list[Expression](), list[Expression]()
    for term in _terms(condition):
        is_own = not has_age(term) and all(find(fields, each.path) for each in plan.free_fields(term))
        (own if is_own else others).append(term)
    return own, others


def asking_for_ids(term: N, names: Collection[str]) -> N:
    """Write `NAME is null` as `NAME.id is null`, so that the whole partner need not be kept for it."""
    free = {id(each) for each in plan.free_fields(term)}
    tested = (node.value for node in plan.nodes(term) if isinstance(node, plan.IsNull))
    whole = (each for each in tested if isinstance(each, Field) and id(each) in free and len(each.path) == 1)
    return _with_paths(term, {id(each): (*each.path, "id") for each in whole if each.path[0] in names})


def compile_lookup(
    stage: plan.Lookup, earlier: Sequence[Lookup], scope: TrackedScope | JoinedEventScope, within: Within
) -> Lookup:
    """Compile a lookup in the scope of the row, and add its name to that scope."""
    name = stage.name
    if len(earlier) == _MOST_LOOKUPS:
        raise TailwatchError(
            "unsupported_capability", f"a query has at most {_MOST_LOOKUPS} lookups", stage.place
        )
    if scope.has((name,)) or name.startswith("\0"):
        raise TailwatchError("type_error", f"the name {name} is taken; give this lookup another", stage.place)
    partner = Side(name)
    of_partner, of_row = within(partner), within(scope)
    filters, equalities, has_equality = list[Expression](), list[tuple[Expression, Expression]](), False
    for term in _terms(stage.condition):
        sides = _sides_of(term, name)
        has_equality |= sides is not None
        if _roots(term) <= {name}:
            filters.append(term)
        elif sides:
            equalities.append(sides)
        else:
            for field in plan.free_fields(term):  # a slip in a name is the likelier fault
                (of_partner if field.path[0] == name else of_row).compile(field)
            message = (
                f"each term of this lookup must read only {name}, or be an equality such as {name}.id = "
                "resource.data.parent; put any other condition in a where after the lookup"
            )
            raise TailwatchError("unsupported_capability", message, term.place)
    conditions = [of_partner.condition(term) for term in filters]
    if not has_equality:
        message = (
            f"a lookup needs an equality to find its resource by, such as {name}.id = resource.data.parent"
        )
        raise TailwatchError("unsupported_capability", message, stage.place)
    tested = plan.Logic("and", tuple(_of_resource(term) for term in filters if not _has_quantifier(term)))
    indexed = Term(alternatives_of(tested, within(ResourceScope()).without_uses()), partner.reads)
    lookup = Lookup(
        name, all_of(conditions).evaluate if conditions else None, [], [], partner.captures, indexed
    )
    for own, other in equalities:
        first, second = of_partner.compile(own), of_row.compile(other)
        of_row.uses.compared("=", own, first, other, [second])
        of_row.uses.compared("=", other, second, own, [first])
        first, second = comparable("=", first, second, own.place)
        lookup.of_resource.append(first.evaluate)
        lookup.of_row.append(second.evaluate)
    scope.add(partner)
    return lookup


def _terms(condition: Expression) -> Sequence[Expression]:
    return (
        condition.items if isinstance(condition, plan.Logic) and condition.operator == "and" else [condition]
    )


def _roots(expression: Expression) -> set[object]:
    return {field.path[0] for field in plan.free_fields(expression)}


def _sides_of(term: Expression, name: str) -> tuple[Expression, Expression] | None:
    """If the term equates something of the partner with something else, return the two in that order."""
    if isinstance(term, plan.Compare) and term.operator == "=":
        for own, other in ((term.left, term.right), (term.right, term.left)):
            if _roots(own) == {name} and name not in _roots(other):
                return own, other
    return None


def _has_quantifier(term: Expression) -> bool:
    return any(isinstance(node, plan.Quantified) for node in plan.nodes(term))


def _of_resource(term: Expression) -> Expression:
    """Write a partner's term as one of `resource`, which is how the index knows it from all other queries."""
    return _with_paths(term, {id(each): ("resource", *each.path[1:]) for each in plan.free_fields(term)})


def _with_paths(term: N, paths: dict[int, plan.Path]) -> N:
    """Copy a term, with other paths in some of its fields, which are given by their identity."""

    def copied(part: Any) -> Any:
        if isinstance(part, Field):
            return replace(part, path=paths.get(id(part), part.path))
        if isinstance(part, plan.Node):
            return type(part)(*copied(part.parts()), place=part.place)
        return tuple(map(copied, part)) if isinstance(part, tuple) else part

    return cast(N, copied(term))

"""How a pattern finds the attempts that an event could affect, without trying them all.

A step's condition is terms joined by `and`. Those that read only the event are tried once for all attempts.
Those of the form `event's value = an earlier step's value` become the key under which an attempt is listed.
"""

from collections.abc import Collection, Iterator

from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler, all_of
from tailwatch.pipeline.language.expressions.typed import VERSION
from tailwatch.pipeline.language.programs.program import Join
from tailwatch.pipeline.language.syntax import plan


def join_of(condition: plan.Expression, steps: Collection[str], compiler: ExpressionCompiler) -> Join:
    """The condition has been checked. `steps` are the names of those that come before it."""
    join, of_the_event = Join(), []
    is_conjunction = isinstance(condition, plan.Logic) and condition.operator == "and"
    for term in condition.children() if is_conjunction else [condition]:
        assert isinstance(term, plan.Expression)
        if True not in _sides(term, steps):
            of_the_event.append(compiler.compile(term))
        elif isinstance(term, plan.Compare) and term.operator == "=":
            for of_event, of_attempt in ((term.left, term.right), (term.right, term.left)):
                if set(_sides(of_event, steps)) == {False} and set(_sides(of_attempt, steps)) == {True}:
                    first, second = compiler.compile(of_event), compiler.compile(of_attempt)
                    # Two versions can be equal and yet have different keys.
                    if not VERSION & (first.kinds | second.kinds):
                        join.of_event.append(first.evaluate)
                        join.of_attempt.append(second.evaluate)
    join.may_fit = all_of(of_the_event).evaluate if of_the_event else None
    return join


def _sides(expression: plan.Expression, steps: Collection[str]) -> Iterator[bool]:
    """For each field that it reads, whether that is an earlier step's."""
    return (node.path[0] in steps for node in plan.nodes(expression) if isinstance(node, plan.Field))

"""Split a step's condition, so that a pattern finds the attempts that an event affects without trying them
all.

A condition is terms joined by `and`. Terms that read only the event are tried once for all attempts. Terms of
the form `the event's value = an earlier step's value` make the key under which an attempt is listed.
"""

from collections.abc import Collection, Iterator

from tailwatch.pipeline.language.expressions.compiler import ExpressionCompiler, all_of
from tailwatch.pipeline.language.expressions.typed import VERSION
from tailwatch.pipeline.language.programs.program import Join
from tailwatch.pipeline.language.syntax import plan


def join_of(condition: plan.Expression, steps: Collection[str], compiler: ExpressionCompiler) -> Join:
    """`condition` must have passed the type check. `steps` are the names of the earlier steps."""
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
    """Yield, for each field in the expression, whether it belongs to an earlier step."""
    return (node.path[0] in steps for node in plan.nodes(expression) if isinstance(node, plan.Field))

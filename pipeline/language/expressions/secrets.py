"""A secret parameter may be compared, but its value must not appear in a row, a state bound or an error."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Node, Parameter, Plan

_TESTS = (plan.Compare, plan.In, plan.Matches, plan.Between, plan.IsNull)


@contextmanager
def keeping_secret(query: Plan, secrets: Collection[str]) -> Iterator[None]:
    """Refuse a plan that would show a secret, and reword any error in compiling it that might quote one."""
    for use in _exposed(query) if secrets else ():
        if use.name in secrets:
            message = (
                f"${use.name} is secret: it may be compared, but not delivered or used as a duration or limit"
            )
            raise TailwatchError("invalid_parameter", message, use.place)
    try:
        yield
    except TailwatchError as error:
        for node in plan.nodes(query) if secrets else ():
            if isinstance(node, Parameter) and node.name in secrets and node.place == error.place:
                message = f"the value of the secret parameter ${node.name} cannot be used here"
                raise TailwatchError(error.code, message, error.place) from None
        raise


def _exposed(root: Node) -> Iterator[Parameter]:
    """Yield the parameters whose own value can leave the query, as opposed to the result of a comparison."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, Parameter):
            yield node
        elif not (isinstance(node, (*_TESTS, plan.Where, plan.Step)) or _is_contains(node)):
            pending += node.children()


def _is_contains(node: Node) -> bool:
    return isinstance(node, plan.Call) and node.function == "contains"

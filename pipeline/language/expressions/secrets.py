"""A secret parameter may be compared, but its value must not appear in a row, a state bound or an error."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Node, Parameter, Plan

_TESTS = (
    *(plan.Compare, plan.In, plan.Matches, plan.Between, plan.IsNull, plan.Quantified),
    *(plan.Where, plan.Lookup, plan.Until, plan.Step),
)
_TESTING_FUNCTIONS = ("contains", "starts_with")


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
    pending = [(root, False)]
    while pending:
        node, is_tested = pending.pop()
        if isinstance(node, Parameter) and not is_tested:
            yield node
        function = node.function if isinstance(node, plan.Call) else None
        is_tested = is_tested or isinstance(node, _TESTS) or function in _TESTING_FUNCTIONS
        # The duration of a lag shows in the bound on the state, wherever the lag stands.
        pending += ((child, is_tested and function != "lag") for child in node.children())

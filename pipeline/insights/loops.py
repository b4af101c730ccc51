"""Refuse subscriptions whose insight sinks would feed themselves or each other."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.program import Program

_NAMESPACE = "insight.namespace"


def refuse_loops(subscriptions: Mapping[str, tuple[Program, Collection[str]]]) -> None:
    """`subscriptions` has, by name, each program and the namespaces that its sinks write to."""
    readers = {
        name: pair for name, pair in subscriptions.items() if pair[0].plan.source == "insights" and pair[1]
    }
    fed_by = {
        name: [
            other
            for other, (_, written) in readers.items()
            if any(_may_read(program, each) for each in written)
        ]
        for name, (program, _) in readers.items()
    }
    try:
        TopologicalSorter(fed_by).prepare()
    except CycleError as error:
        raise TailwatchError(
            "invalid_insight",
            f"insights would go round in a loop: {' -> '.join(error.args[1])}; "
            'have each read only other namespaces, with where insight.namespace = "..."',
        ) from None


def _may_read(program: Program, namespace: str) -> bool:
    return program.term is None or program.term.may_equal(_NAMESPACE, namespace)

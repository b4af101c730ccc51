"""Look for rules that cannot fire while a backtest runs, each under its subscription's grants."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.warnings.inspection import Inspection
from tailwatch.pipeline.log.entries import Definition, Event

_ByWorkspace = dict[str | None, list[Event]]


class Inspections:
    """One inspection for each distinct set of grants, which sees only the events within them."""

    def __init__(self, subscriptions: Iterable[tuple[Definition, Program]]) -> None:
        alike: dict[bytes, tuple[Grants, list[Program]]] = {}
        for definition, program in subscriptions:
            alike.setdefault(definition.grants.digest(), (definition.grants, []))[1].append(program)
        self._by_grants = {key: (grants, Inspection(programs)) for key, (grants, programs) in alike.items()}

    def take(self, events: Sequence[Event]) -> None:
        """Inspect new events. Their previous states are skipped, as earlier events have shown those."""
        by_workspace: _ByWorkspace = {}
        for grants, inspection in self._by_grants.values():
            if inspection.is_over:
                continue
            if not (grants.everything or by_workspace):
                for event in events:
                    by_workspace.setdefault(event.resource.workspace_id, []).append(event)
            if seen := events if grants.everything else _visible(by_workspace, grants):
                inspection.take([event.resource for event in seen], seen)

    def warnings(self, definition: Definition, program: Program) -> list[QueryWarning]:
        return self._by_grants[definition.grants.digest()][1].warnings(program)


def _visible(by_workspace: _ByWorkspace, grants: Grants) -> list[Event]:
    near = (event for name in by_workspace.keys() & grants.workspaces.keys() for event in by_workspace[name])
    seen = (event for event in near if grants.allow(event.resource.workspace_id, event.resource.type))
    return sorted(seen, key=attrgetter("global_seq"))

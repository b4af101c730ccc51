"""Find rules that cannot fire, by checking what queries assume (their uses) against the data.

Each use starts unconfirmed, and one row that fits confirms it for good. So a correct query soon costs nothing
more, and a warning is true of every row that was seen. The caller must pass only rows that the principal may
see.
"""

from collections.abc import Iterable, Sequence

from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.expressions.typed import Kinds
from tailwatch.pipeline.language.expressions.uses import TYPE, Equality, Operand, Read, Use
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.plan import Path
from tailwatch.pipeline.language.warnings import advice
from tailwatch.pipeline.language.warnings.evidence import Evidence
from tailwatch.pipeline.log.entries import Event, Resource

_MOST_WARNINGS = 20


class Inspection:
    """The unconfirmed uses. Queries with the same grants share an inspection, to read each path once."""

    def __init__(self, programs: Iterable[Program]) -> None:
        self._unconfirmed = list(dict.fromkeys(use for program in programs for use in program.uses))
        self._evidence = {path: Evidence(path) for path in self.open_paths}
        for use in self._unconfirmed:
            if isinstance(use, Equality):
                self._evidence[use.path].seek(use.text)

    @property
    def is_over(self) -> bool:
        """Whether no further data could lead to a warning."""
        return not self._unconfirmed

    @property
    def open_paths(self) -> set[Path]:
        """The paths that still have to be read from each row."""
        others = {use.other for use in self._unconfirmed if isinstance(use, Operand) and use.other}
        return others | {use.path for use in self._unconfirmed}

    @property
    def has_findings(self) -> bool:
        return any(map(self._fails, self._unconfirmed))

    def take(self, resources: Sequence[Resource], events: Sequence[Event]) -> None:
        """Inspect more rows. `resources` must include the states that the events hold."""
        for path in self.open_paths:
            evidence = self._evidence[path]
            evidence.take(resources if evidence.is_of_resources else events)
        self._unconfirmed = [use for use in self._unconfirmed if not self._is_confirmed(use)]

    def warnings(self, program: Program) -> list[QueryWarning]:
        failed = [use for use in program.uses if self._fails(use)]
        # When two open paths cannot be compared, both sides fail, but one warning is enough.
        told: set[frozenset[Path]] = set()
        warnings = []
        for use in failed[:_MOST_WARNINGS]:
            if isinstance(use, Operand) and use.other:
                if (pair := frozenset((use.path, use.other))) in told:
                    continue
                told.add(pair)
            warnings.append(QueryWarning(*self._describe(use), use.place, program.text))
        return warnings

    def _is_confirmed(self, use: Use) -> bool:
        evidence = self._evidence[use.path]
        if isinstance(use, Read):
            return evidence.exists
        if isinstance(use, Operand):
            return bool(evidence.kinds & self._wanted(use))
        return use.text in evidence.found

    def _fails(self, use: Use) -> bool:
        evidence = self._evidence[use.path]
        if not evidence.has_rows or self._is_confirmed(use):
            return False
        if isinstance(use, Read):
            return True
        if isinstance(use, Operand):
            return bool(evidence.kinds and (use.other is None or self._evidence[use.other].kinds))
        folded = use.text.casefold()
        if any(text.casefold() == folded for text in use.alternatives & evidence.found):
            return False  # a list such as ["failed", "FAILED"] allows for both on purpose
        return use.path == TYPE or folded in evidence.spellings

    def _wanted(self, use: Operand) -> Kinds:
        return use.wanted & self._evidence[use.other].kinds if use.other else use.wanted

    def _describe(self, use: Use) -> tuple[str, str]:
        evidence = self._evidence[use.path]
        if isinstance(use, Read):
            return "unknown_field", advice.on_unknown_field(use, evidence)
        if isinstance(use, Operand):
            wanted = self._evidence[use.other].kinds if use.other else use.wanted
            return "type_mismatch", advice.on_type_mismatch(use, evidence.kinds, wanted)
        return "unknown_value", advice.on_unknown_value(use, evidence)

"""Warnings that come from the log: a rule that cannot fire, or a start that retention has removed."""

from collections.abc import Iterator, Sequence

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.times import HOUR, format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.warnings.inspection import Inspection
from tailwatch.pipeline.log.entries import Event, Resource
from tailwatch.pipeline.log.reading import Log, clock_after, workspaces_to_read
from tailwatch.pipeline.subscriptions.subscription import as_seen_by

# A rule on a value that has not occurred yet stays in doubt for ever. So a search stops early, unless it has
# found a likely mistake to confirm.
_ROWS_TO_SUSPECT = 20_000
_HOURS_TO_SUSPECT = 6
_ROWS_TO_CONFIRM = 250_000
_ROWS_AT_ONCE = 200
_PATHS_AT_ONCE = 16
"""With more field paths in doubt than this, a row counts several times towards the limits above."""


def beyond_retention(log: Log, program: Program, start: int | None) -> list[QueryWarning]:
    """Warn if `start` or the query's time range begins before the retained log.

    The warning reveals only the log's clock, which is public.
    """
    asked = [time for time in (start, program.since) if time is not None]
    if not (asked and log.earliest) or program.plan.source == "insights":
        return []
    is_empty = log.earliest == log.head.global_seq
    kept_since = clock_after(log, log.earliest) + is_empty
    if max(asked) >= kept_since:
        return []
    time = format_time(kept_since)
    message = f"retention has removed the log before {time}, so any earlier events are left out"
    return [QueryWarning("beyond_retention", f"{message}; ask from that time on, or raise retention.log")]


class LogInspection:
    """Checks queries against what one principal can see: the live resources, then the retained events.

    Its limits count only visible rows and hours of the clock, which is public. So neither the warnings nor
    the point where a run stops depend on hidden data. The next run continues from that point.
    """

    def __init__(self, log: Log, grants: Grants, programs: Sequence[Program]) -> None:
        self._log, self._grants = log, grants
        self._inspection = Inspection(programs)
        self._next_key: bytes | None = b""
        """The key of the next resource to check, or None once all have been checked."""
        self._position = 0
        self._hour_ends = 1
        """When the hour of the log that is being read ends."""
        self._shown = self._rows = self._hours = 0
        """`_shown` counts the rows of all runs. `_rows` and `_hours` count those of the present run."""
        self._is_complete = False

    def run(self) -> Iterator[None]:
        """Check more data, up to the limits. The generator yields wherever the caller may pause."""
        self._rows = self._hours = 0
        self._is_complete = False
        if self._next_key is not None and self._goes_on():
            yield from self._show(self._resources(self._next_key))
            if not self._goes_on():
                return
            self._next_key = None
        log, end = self._log, self._log.head.global_seq
        while self._goes_on():
            goal = min(log.position_at(self._hour_ends), end)
            yield from self._show(self._events(goal))
            if not self._goes_on():
                return
            self._position = max(self._position, goal, log.earliest)
            if self._position >= min(end, log.head.global_seq):
                self._is_complete = True
                return
            self._hour_ends = clock_after(log, self._position) + HOUR
            self._hours += 1

    def warnings(self, program: Program) -> list[QueryWarning]:
        """Return a query's warnings. If some data has not been checked, each warning says so."""
        warnings = self._inspection.warnings(program)
        if self._is_complete:
            return warnings
        scope = f"only {self._shown:,} resources and events were checked, not all; as far as they show"
        return [each._replace(code="partly_checked", message=f"{scope}, {each.message}") for each in warnings]

    def _goes_on(self) -> bool:
        if self._inspection.has_findings:
            return self._rows < _ROWS_TO_CONFIRM
        return (
            not self._inspection.is_over
            and self._rows < _ROWS_TO_SUSPECT
            and self._hours <= _HOURS_TO_SUSPECT
        )

    def _show(self, reads: Iterator[Sequence[Resource | Event]]) -> Iterator[None]:
        """Pass rows to the inspection in chunks.

        The chunks ignore the size of each read, which depends on hidden data. The first are small, because a
        few rows settle most queries.
        """
        weight = max(1, -(-len(self._inspection.open_paths) // _PATHS_AT_ONCE))
        waiting: list[Resource | Event] = []
        for rows in reads:
            waiting += rows
            while len(waiting) >= (size := max(1, min(self._shown, _ROWS_AT_ONCE // weight))):
                self._take(waiting[:size], weight)
                del waiting[:size]
                if not self._goes_on():
                    return
                if weight > 1:
                    yield
            yield
        self._take(waiting, weight)

    def _take(self, share: Sequence[Resource | Event], weight: int) -> None:
        """Check one chunk, and move past only that, so that an abandoned run skips nothing."""
        resources = [row for row in share if isinstance(row, Resource)]
        events = [row for row in share if isinstance(row, Event)]
        if resources:
            self._next_key = resources[-1].key() + b"\0"
        if events:
            self._position = events[-1].global_seq
        resources += (state for event in events for state in (event.resource, event.previous) if state)
        self._inspection.take(resources, [event for event in events if not event.seeded])
        self._shown += len(share)
        self._rows += len(share) * weight

    def _resources(self, key: bytes | None) -> Iterator[Sequence[Resource]]:
        """Yield the resources as of the run's start. Later changes are checked among the events."""
        log, position = self._log, self._log.head.global_seq
        while key is not None:
            page, key = log.snapshot(min(max(position, log.floor), log.head.global_seq), key, self._grants)
            yield page

    def _events(self, goal: int) -> Iterator[list[Event]]:
        log, position, workspaces = self._log, self._position, workspaces_to_read("events", self._grants)
        while (position := max(position, log.earliest)) < min(goal, log.head.global_seq):
            entries = log.read_in(position, min(goal, log.head.global_seq), workspaces)
            position = entries[-1].global_seq
            seen = (as_seen_by(self._grants, each) for each in entries if type(each) is Event)
            yield [event for event in seen if event]

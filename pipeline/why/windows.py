"""Explain a window rule by the group and the window of the resource's last event.

If the event falls in several windows, the one that is explained is the last that delivered the group's row,
else the last that has closed, else the next to close.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.times import EARLIEST, LATEST, format_time
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event, JsonObject
from tailwatch.pipeline.operators.grids import grid_of
from tailwatch.pipeline.operators.window import WindowOperator
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.warm_up import bounds_at
from tailwatch.pipeline.why.events import history_before, pass_time, run_operator
from tailwatch.pipeline.why.findings import Finding, Timer, Window
from tailwatch.pipeline.why.groups import described_group, name_of
from tailwatch.pipeline.why.inquiry import Inquiry
from tailwatch.pipeline.why.terms import Report

_BOUNDS = 2
"""A window's row begins with its start and its end."""


class _Watcher:
    """Notes one group's rows, by the start of their window, as the operator tests and delivers them."""

    def __init__(self, program: Program, keys: list[Any]) -> None:
        self.rows: dict[int, list[Any]] = {}
        self.delivered: set[int] = set()
        self._having, self._keys = program.having, list(map(order_key, keys))
        self.program = replace(program, having=self._test if program.having else None, project=self._project)

    def is_its_own(self, keys: list[Any]) -> bool:
        return list(map(order_key, keys)) == self._keys

    def _note(self, row: list[Any]) -> bool:
        is_its_own = row[0] is not None and self.is_its_own(row[_BOUNDS : _BOUNDS + len(self._keys)])
        if is_its_own:
            self.rows[row[0]] = row
        return is_its_own

    def _test(self, row: list[Any]) -> Any:
        self._note(row)
        return self._having and self._having(row)

    def _project(self, row: list[Any]) -> JsonObject:
        if self._note(row):
            self.delivered.add(row[0])
        return {}


def explain_window(
    inquiry: Inquiry, program: Program, event: Event, passes: bool, finding: Finding, report: Report
) -> Iterator[None]:
    assert program.windowing is not None and program.summary is not None
    grid, grace, now = grid_of(program.windowing), program.windowing.grace, inquiry.moment.clock
    time, get_keys = min(event.time, event.stamp), program.summary.keys
    keys = [get(event) for get in get_keys]
    yield from report.add(("count_if",), event)
    starts, start = list[int](), grid.first_ending_after(max(time, event.stamp - grace))
    while start <= time:  # those that had not closed when it came
        starts.append(start)
        start = grid.first_starting_after(start)
    if not starts:
        yield from report.add(("having",), None)
        finding.group = described_group(program, keys, None, member=False)
        if passes:
            finding.state = "late"
            finding.verdict = (
                f"Its last event passes the conditions, but it came at {format_time(event.stamp)}, when its "
                "window had closed, so it was not counted. With a longer grace it would have been."
            )
        return

    watcher = _Watcher(program, keys)
    operator = WindowOperator(watcher.program, inquiry.new_space(program), _discard)
    history = history_before(inquiry, event, operator.horizon)
    operator.set_bounds(bounds_at(inquiry.log, time, history.reach))

    def is_wanted(row: Event) -> bool:
        return program.limit is not None or watcher.is_its_own([get(row) for get in get_keys])

    last_close = grid.end_of(starts[-1]) + grace
    yield from run_operator(inquiry, operator, history.position, min(now, last_close), is_wanted)
    closed = [start for start in starts if grid.end_of(start) + grace <= now]
    start = ([each for each in closed if each in watcher.delivered] or closed or starts[:1])[-1]
    end = grid.end_of(start)
    yield from pass_time(operator, end + grace)  # an open window is closed as it stands

    row, is_delivered = watcher.rows.get(start), start in watcher.delivered
    is_passing = yield from report.add(("having",), row)
    group = finding.group = described_group(program, keys, row and row[_BOUNDS:], member=passes)
    is_partial = history.reach is not None and start - program.windowing.longest_lag <= history.reach
    group.window = Window(start=_text(start), end=_text(end), closed=bool(closed), partial=is_partial)
    for each in dict.fromkeys([start, *starts[len(closed) :][:1]]):
        due = grid.end_of(each) + grace
        finding.timers.append(Timer(kind="window", since=_text(each), due=_text(due), elapsed=due <= now))
    if not passes:
        return
    where = f"the window from {_text(start)} to {_text(end)}" + (
        f", in the group {name_of(group.key)}" * bool(keys)
    )
    if is_delivered:
        outcome = "the group passes the conditions"
    elif is_passing:
        outcome = f"the group passes the conditions, but is not among the first {program.limit}"
    else:
        outcome = report.failures("having")
    if closed:
        ending = f"That window has closed, and delivered {'a' if is_delivered else 'no'} row: {outcome}."
    else:
        ending = f"That window closes at {_text(end + grace)}. So far, {outcome}."
    is_over = len(closed) == len(starts)
    finding.state = "matched" if closed and is_delivered else "inactive" if is_over else "pending"
    finding.verdict = f"Its last event counts in {where}. {ending}"
    if closed and not (is_delivered or is_over):
        finding.verdict += " The event also counts in a window that is still open."


def _discard(*_: Any, **__: Any) -> Delivery:
    return Delivery("", 0, None, "replay", "row")


def _text(time: int) -> str:
    return format_time(min(max(time, EARLIEST), LATEST))

"""Explain a pattern by the attempts in the partition of the resource's last event.

The attempts that are listed began shortly before that event, or with it. The conditions are shown for the
most telling of them.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tailwatch.pipeline.basics.ordering import NULL_KEY, order_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.language.programs import program as programs
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.pattern import Pattern, Taken
from tailwatch.pipeline.output.deliveries import Shown
from tailwatch.pipeline.why.events import happening, history_before, run_operator
from tailwatch.pipeline.why.findings import Attempt, Finding, Timer
from tailwatch.pipeline.why.inquiry import Inquiry
from tailwatch.pipeline.why.terms import Report

_MOST_KEPT, _MOST_SHOWN = 200, 10
_STATES = {"matched": "matched", "waiting": "pending"}


class _Record(Struct):
    """What has become of one attempt."""

    deadline: int
    events: list[Event] = []
    outcome: str = "waiting"
    ended_by: Event | None = None


class _RecordingPattern(Pattern):
    """A pattern that delivers nothing, and records the attempts that began by the resource's last event."""

    def __init__(self, program: programs.Program, space: Space, last: Event, trusted_from: int) -> None:
        """An attempt from before `trusted_from` may have been ruled out by an event that was not read."""
        super().__init__(program, space, emit=None)  # type: ignore[arg-type]
        self.records: dict[bytes, _Record] = {}
        self.is_late = False
        self.sighting: Event | None = None
        """Of the events before the last that fit a first `not X`, the one with the latest time."""
        self._last, self._trusted_from = last, trusted_from
        self._event: Event | None = None
        self._record: _Record | None = None

    def on_event(self, event: Event) -> None:
        self._event = event
        super().on_event(event)

    def on_clock(self, clock: int) -> None:
        self._event = None
        super().on_clock(clock)

    def emit_late(self, event: Event) -> None:
        self.is_late |= event.global_seq == self._last.global_seq

    def _note_sighting(self, partition: bytes, time: int, clock: int) -> None:
        event, before = self._event, self.sighting
        is_earlier = event is not None and event.global_seq < self._last.global_seq
        if is_earlier and (before is None or time >= min(before.time, before.stamp)):
            self.sighting = event
        super()._note_sighting(partition, time, clock)

    def _take(self, key: bytes, attempt: list[Any], event: Event) -> bool:
        _, deadline, taken, *_ = attempt
        if not taken and self._trusted_from <= event.stamp and event.global_seq <= self._last.global_seq:
            self.records[key] = _Record(deadline)
            if len(self.records) > _MOST_KEPT:
                over = (each for each, record in self.records.items() if record.outcome != "waiting")
                del self.records[next(over, next(iter(self.records)))]
        if record := self.records.get(key):
            record.events.append(event)
            record.outcome, record.ended_by = "waiting", None
        self._record = record
        return super()._take(key, attempt, event)

    def _end(self, key: bytes, attempt: list[Any]) -> None:
        if record := self.records.get(key):
            record.outcome, record.ended_by = "ended" if self._event else "expired", self._event
        self._record = record
        super()._end(key, attempt)

    def _match(self, taken: Taken, sources: Shown | None, deadline: int) -> None:
        if self._record:
            having = self.program.having
            self._record.outcome = (
                "matched" if having is None or having((taken, None)) is True else "filtered"
            )


def explain_pattern(
    inquiry: Inquiry, program: programs.Program, event: Event, passes: bool, finding: Finding, report: Report
) -> Iterator[None]:
    pattern = program.pattern
    assert pattern is not None

    def partition_of(row: Event) -> list[bytes]:
        return [order_key(get(row)) for get in pattern.partition]

    partition, life = partition_of(event), pattern.within + pattern.grace + 1
    # Attempts that expired up to one life before the event are shown, since it may just have missed them.
    trusted_from = event.stamp - 2 * life
    operator = _RecordingPattern(program, inquiry.new_space(program), event, trusted_from)
    history = history_before(inquiry, event, 2 * life + (operator.horizon if pattern.steps[0].unless else 0))
    end = min(inquiry.moment.clock, event.stamp + life)
    yield from run_operator(
        inquiry, operator, history.position, end, lambda row: partition_of(row) == partition
    )

    records = list(reversed(operator.records.values()))
    records.sort(key=lambda each: _order(each, event, pattern.grace + 1))
    finding.attempts = [_described(each) for each in records[:_MOST_SHOWN]]
    for record in records[:_MOST_SHOWN]:
        if record.outcome == "waiting":
            since, due = record.deadline - pattern.within, record.deadline + pattern.grace + 1
            finding.timers.append(
                Timer(kind="within", since=format_time(since), due=format_time(due), elapsed=False)
            )
    fits_first = pattern.steps[0].condition(((), event)) is True
    first = records[0] if records else None
    is_taken = first is not None and _has_taken(first, event)
    # An event that could have begun an attempt, and did not, is better explained without one.
    shown = None if passes and fits_first and not is_taken else first
    yield from _add_steps(pattern, shown, event, operator.sighting, report)
    if not passes:
        if first and first.outcome == "waiting":  # it can still match, whatever the last event was
            finding.verdict += (
                f" But the {_name_of(pattern, first)} is open until {format_time(first.deadline)}."
            )
        return
    if NULL_KEY in partition:
        finding.verdict = (
            "Its last event is left out, because a key of its partition is null, a list or an object."
        )
    elif shown:
        finding.state = (
            _STATES.get(shown.outcome, "inactive") if is_taken or shown.outcome == "waiting" else "inactive"
        )
        finding.verdict = _verdict(pattern, shown, event, report)
    elif operator.is_late:
        finding.state = "late"
        finding.verdict = "Its last event fits the first step, but came too late to begin an attempt."
    elif fits_first:
        earlier = f"the event {operator.sighting.id}" if operator.sighting else "an earlier event"
        finding.verdict = f"Its last event fits the first step, but {earlier} ruled out an attempt."
    else:
        finding.verdict = (
            f"No attempt at a match is open, and its last event starts none: {report.failures('step', 1)}."
        )


def _has_taken(record: _Record, event: Event) -> bool:
    return any(each.global_seq == event.global_seq for each in record.events)


def _order(record: _Record, event: Event, grace: int) -> tuple[bool, ...]:
    """The most telling attempt comes first: one that the event filled a step of, ended, or left waiting."""
    is_ended_by_it = record.ended_by is not None and record.ended_by.global_seq == event.global_seq
    last = record.ended_by or (record.events[-1] if record.outcome in ("matched", "filtered") else None)
    was_over = record.deadline + grace <= event.stamp or (
        last is not None and last.global_seq < event.global_seq
    )
    is_taken = _has_taken(record, event)
    return (
        not is_taken,
        not (is_taken and record.outcome == "matched"),
        not (is_taken and record.outcome == "waiting"),
        not is_ended_by_it,
        record.outcome != "waiting",
        was_over,
    )


def _add_steps(
    pattern: programs.Pattern, record: _Record | None, last: Event, sighting: Event | None, report: Report
) -> Iterator[None]:
    """Try each filled step on its own event, and the next on the one that ended it, or else the last."""
    events = record.events if record else []
    taken = [
        [get(event) for get in step.captures] for step, event in zip(pattern.steps, events, strict=False)
    ]
    following = (record and record.ended_by) or (
        None if events and events[-1].global_seq >= last.global_seq else last
    )
    tried: list[Event | None] = [*events, following, *[None] * len(pattern.steps)]
    for number in range(len(pattern.steps) + 1):
        # An event that fills a step is not tried on the step's `not X`.
        against = tried[number] if number >= len(events) else None
        for stage, event in (("unless", against if number or events else sighting), ("step", tried[number])):
            yield from report.add(
                (stage,), event and (taken[:number], event), number, event.id if event else None
            )
    is_complete = record is not None and record.outcome in ("matched", "filtered")
    yield from report.add(("having",), (taken, None) if is_complete else None)


def _name_of(pattern: programs.Pattern, record: _Record) -> str:
    return f"attempt that began at {format_time(record.deadline - pattern.within)}"


def _verdict(pattern: programs.Pattern, record: _Record, last: Event, report: Report) -> str:
    filled, deadline = len(record.events), format_time(record.deadline)
    attempt = _name_of(pattern, record)
    if _has_taken(record, last):
        step = next(at for at, each in enumerate(record.events, 1) if each.global_seq == last.global_seq)
        opening = f"Its last event filled step {step} of the {attempt}."
    else:
        failure = report.failures("step", filled + 1) if record.outcome == "waiting" else ""
        opening = f"Its last event filled no step of the {attempt}{f': {failure}' if failure else ''}."
    if record.outcome == "matched":
        return f"{opening} That attempt matched."
    if record.outcome == "filtered":
        return f"{opening} That attempt was completed, but {report.failures('having')}."
    if record.ended_by:
        return f"{opening} The event {record.ended_by.id} ended that attempt."
    if record.outcome == "expired":
        return f"{opening} That attempt expired, since no event filled step {filled + 1} by {deadline}."
    if filled == len(pattern.steps):
        return f"{opening} That attempt matches unless an event ends it by {deadline}."
    return f"{opening} That attempt is waiting for step {filled + 1}, until {deadline}."


def _described(record: _Record) -> Attempt:
    return Attempt(
        outcome=record.outcome,
        events=list(map(happening, record.events)),
        deadline=format_time(record.deadline),
        ended_by=happening(record.ended_by) if record.ended_by else None,
    )

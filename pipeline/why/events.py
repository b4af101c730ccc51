"""What the explanations of rules on events share: the resource's last event, and the events around it."""

from collections.abc import Callable, Iterator
from typing import Any

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.log.reading import clock_after, workspaces_to_read
from tailwatch.pipeline.operators.base import EventOperator
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.subscriptions.subscription import as_partner, as_seen_by
from tailwatch.pipeline.subscriptions.warm_up import History, history_for
from tailwatch.pipeline.why.findings import Happening
from tailwatch.pipeline.why.inquiry import Inquiry, Steps


def last_event(inquiry: Inquiry, program: Program, key: bytes) -> Steps[Event | None]:
    """The resource's last retained event, with the partners that it had then."""
    for event in inquiry.events_back(key, inquiry.moment.position):
        if not event.seeded:
            if program.cost.check:
                program.cost.check(event)
            if not program.lookups:
                return event
            lookups = yield from _lookups_at(inquiry, program, event.global_seq)
            return lookups.joined(event)
        yield
    return None


def history_before(inquiry: Inquiry, event: Event, duration: int) -> History:
    log, position = inquiry.log, event.global_seq - 1
    oldest = min(position, log.earliest)
    inquiry.check_retained(oldest)
    return history_for(
        log, duration, position, event.stamp, oldest, clock_after(log, oldest) if oldest else 0
    )


def run_operator(
    inquiry: Inquiry, operator: EventOperator, start: int, clock: int, is_wanted: Callable[[Any], bool]
) -> Iterator[None]:
    """Give an operator the wanted events that pass the first conditions, from a position up to a clock."""
    log, grants, program = inquiry.log, inquiry.grants, operator.program
    end, position = min(log.position_at(clock + 1), inquiry.moment.position), start
    lookups = (yield from _lookups_at(inquiry, program, start)) if program.lookups else None
    operator.must_pause = lambda: True
    while position < end:
        inquiry.check_retained(position)
        entries = log.read_in(position, end, workspaces_to_read("events", grants))
        position = entries[-1].global_seq
        for event in (each for each in entries if type(each) is Event):
            yield
            if lookups:
                lookups.change(
                    *(as_partner(program, grants, each) for each in (event.previous, event.after()))
                )
            if (row := _passing(program, as_seen_by(grants, event), lookups)) and is_wanted(row):
                yield from pass_time(operator, event.stamp)
                operator.on_event(row)
                while operator.is_busy:
                    yield
                    operator.on_event(row)
        yield
    yield from pass_time(operator, clock)


def pass_time(operator: EventOperator, clock: int) -> Iterator[None]:
    while operator.due is not None and operator.due <= clock:
        operator.on_clock(clock)
        yield


def happening(event: Event) -> Happening:
    return Happening(event_id=event.id, operation=event.operation, time=format_time(event.time))


def _passing(program: Program, event: Event | None, lookups: Lookups | None) -> Event | None:
    if event is None or event.seeded:
        return None
    if program.cost.check:
        program.cost.check(event)
    if program.where is not None and program.where(event) is not True:
        return None
    row = lookups.joined(event) if lookups else event
    return row if program.joined_where is None or program.joined_where(row) is True else None


def _lookups_at(inquiry: Inquiry, program: Program, position: int) -> Steps[Lookups]:
    lookups = Lookups(program.lookups, inquiry.new_space(program))
    page: bytes | None = b""
    while page is not None:
        inquiry.check_retained(position)
        resources, page = inquiry.log.snapshot(position, page, inquiry.grants)
        for resource in resources:
            lookups.change(None, as_partner(program, inquiry.grants, resource))
            yield
        yield
    return lookups

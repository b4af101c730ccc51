"""Add records and ticks to a draft, so that the clock never passes what a busy source has yet to send.

Both hosts use this, unless there is a heartbeat topic. `clock/activity.py` has the rules for one source. This
module keeps each source's state in the draft up to date, and lets a tick go only as far as all of them allow.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from tailwatch.pipeline.basics.times import DAY, believable
from tailwatch.pipeline.clock.activity import LONGEST_GAP, SourceActivity
from tailwatch.pipeline.decoding.kessel import record_timestamp
from tailwatch.pipeline.decoding.prepared import Prepared
from tailwatch.pipeline.decoding.records import Record, without_timestamp
from tailwatch.pipeline.sequencing.sequencer import Draft

POSTED = "POST /v1/events"
"""The name of the one source of `serve`. On a worker, each source topic is a source."""

_UNHEARD = SourceActivity()


def activity_at(draft: Draft, source: str, now: int) -> SourceActivity:
    return draft.activity.get(source, _UNHEARD).at(now, draft.source_wait)


def note_silence(draft: Draft, sources: Iterable[str], now: int) -> None:
    """Record that these sources have sent nothing more up to `now`. The host must have checked that."""
    for source in draft.activity.keys() & sources:
        draft.activity[source] = activity_at(draft, source, now)
    draft.waits_until = max((state.waits_until for state in draft.activity.values()), default=0)


def tick(draft: Draft, now: int) -> None:
    """Advance the clock towards `now`. The host must have checked that no source has more to read."""
    note_silence(draft, draft.activity, now)
    clock_limits = [
        state.clock_limit for state in draft.activity.values() if state.is_busy or state.is_waiting
    ]
    if not clock_limits:
        draft.tick(now)
    elif (time := min(now, *clock_limits)) > draft.clock:
        draft.tick(time)


def add_posted(draft: Draft, records: Sequence[Record], live: bool) -> int:
    """Add records that were given to `serve`, and return how many the draft had room for.

    Records from a file are not `live`, and cannot make the source busy.
    """
    wall, state = draft.wall, activity_at(draft, POSTED, draft.wall)
    if not state.is_waiting:
        start, taken = len(draft.accepted), draft.add(records)
        if live and taken:
            draft.activity[POSTED] = state.after_records(wall, wall, _lag(draft, start, wall), wall)
        return taken
    for taken, record in enumerate(records):
        if not add_backlog(draft, POSTED, record, wall, stated_time(draft, record)):
            return taken
    return len(records)


def add_usual(draft: Draft, records: Sequence[Record], floors: Mapping[str, int]) -> int:
    """Add Kafka records until the draft is full or the clock must wait, and return how many were taken.

    `floors` gives, for each source topic, a time before which none of these records had reached it. So
    backdated records that are sent all at once count as one moment, and not as a busy minute.

    Records are taken five seconds at a time, because no gap fits within those.
    """
    wall, done = draft.wall, 0
    times = [record.timestamp or 0 for record in records]
    if times and max(times) > wall:
        times = [min(time, wall) if believable(time, wall) else 0 for time in times]
    times = list(accumulate(times, max))
    while done < len(records):
        now = max(times[done], floors.get(records[done].topic or "", 0))
        limit = now + LONGEST_GAP
        for source in draft.activity:
            state = draft.activity[source] = activity_at(draft, source, now)
            if state.is_waiting:
                return done
            if state.heard + LONGEST_GAP >= now:
                limit = min(limit, state.heard + LONGEST_GAP)
        end = bisect_right(times, limit, done + 1)
        done += add_prompt(draft, records[done:end], times[done:end], floors)
        if done < end:
            break
    return done


def add_prompt(
    draft: Draft, records: Sequence[Record], times: Sequence[int], floors: Mapping[str, int]
) -> int:
    """Add live Kafka records whose `times` have no gap, and return how many were taken."""
    start, taken = len(draft.accepted), draft.add(records)
    topics = [record.topic for record in records[:taken]]
    for source, floor in floors.items():
        if source in topics:
            first = max(times[topics.index(source)], floor)
            last = max(times[taken - 1 - topics[::-1].index(source)], floor)
            lag = _lag(draft, start, last) if topics[-1] == source else None
            draft.activity[source] = activity_at(draft, source, first).after_records(
                first, last, lag, draft.wall
            )
    return taken


def add_backlog(draft: Draft, source: str, record: Record, sent: int, stated: int | None) -> bool:
    """Add a record of a source for which the clock waits, and return whether there was room."""
    before = activity_at(draft, source, sent)
    after = before.after_backlog(sent, backlog_time(before, record, sent, stated), draft.wall)
    if not draft.add([record], max(after.clock_limit, draft.clock)):
        return False
    draft.activity[source] = after
    return True


def backlog_time(state: SourceActivity, record: Record, sent: int, stated: int | None) -> int | None:
    """When a backlog's event happened, or None if that is unknown.

    A fresh timestamp may only say when the backlog was sent, so the record's stated time comes first.
    """
    timestamp = record_timestamp(record)
    if stated is None:
        return None if timestamp is None or state.is_fresh(sent, timestamp) else timestamp
    time = stated if timestamp is None else min(stated, timestamp)
    return time if believable(time, sent) else None


def stated_time(draft: Draft, record: Record) -> int | None:
    """The time in the record's value. Kessel's deletes and unreadable records have none."""
    if isinstance(record, Prepared):
        return record.stated_time
    return draft.settings.source_of(record).time_of(without_timestamp(record))


def _lag(draft: Draft, start: int, sent: int) -> int | None:
    """How old the last event was when it was sent, if the draft has accepted one since `start`."""
    if len(draft.accepted) == start or (event := draft.accepted[-1].event).operation == "deleted":
        return None
    # A snapshot is history, and its end is no stall.
    return DAY if event.seeded else max(sent - event.time, 0)

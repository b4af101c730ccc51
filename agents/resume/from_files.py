"""Trace a session through event files."""

from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice

from msgspec.structs import replace

from agents.clock import wall_clock
from agents.resume.trace import Trace
from pipeline.decoding.records import PlainRecord
from pipeline.entries import Event
from pipeline.sequencer import Draft, SequencerSettings
from tables.scratch import Scratch

_BATCH_RECORDS = 1000


def trace_records(
    trace: Trace,
    records: Iterable[PlainRecord],
    settings: SequencerSettings,
    on_reject: Callable[[str, str], None],
) -> None:
    """They go through the sequencer, so that duplicates and workspaces are as a server would have them."""
    events: list[Event] = []
    unread = iter(records)
    batch: list[PlainRecord] = []
    with closing(Scratch()) as tables:
        while batch := batch or list(islice(unread, _BATCH_RECORDS)):
            draft = Draft(tables, settings, wall_clock())
            batch = batch[draft.add(batch) :]
            for record, cause in draft.rejects:
                on_reject(getattr(record, "place", ""), cause)
            for event in (each.event for each in draft.accepted):
                if event.session and event.session.session_id == trace.session_id:
                    events.append(replace(event, session=replace(event.session, payload=None)))
            tables.append(draft.batch(), draft.accepted)
    for event in reversed(events):
        trace.take(event)

"""Trace a session through event files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from tailwatch.files.batching import in_batches
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.resume.trace import Trace
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.scratch import Scratch


def trace_records(
    trace: Trace,
    records: Iterable[PlainRecord],
    settings: SequencerSettings,
    on_reject: Callable[[str, str], None],
) -> None:
    """Give the trace its events. The sequencer drops duplicates and sets workspaces, as on a server."""
    events = [
        replace(event, session=replace(event.session, payload=None))
        for event in _sequenced(records, settings, on_reject)
        if event.session and event.session.session_id == trace.session_id
    ]
    for event in reversed(events):
        trace.take(event)


def _sequenced(
    records: Iterable[PlainRecord], settings: SequencerSettings, on_reject: Callable[[str, str], None]
) -> Iterator[Event]:
    with closing(Scratch()) as tables:
        for batch in in_batches(records):
            while batch:
                draft = Draft(tables, settings, wall_clock())
                batch = batch[draft.add(batch) :]
                for record, cause in draft.rejects:
                    on_reject(getattr(record, "place", ""), cause)
                yield from (each.event for each in draft.accepted)
                tables.append(draft.batch(), draft.accepted)

"""Append the records of a file or a request, a batch at a time."""

from collections.abc import Callable, Iterable

from tailwatch.agents.host.base import Host
from tailwatch.files.batching import in_batches
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import Counts


async def load(
    host: Host,
    records: Iterable[PlainRecord],
    on_reject: Callable[[str, str], None],
    live: bool = False,
) -> Counts:
    counts = Counts()
    for batch in in_batches(records):
        for record, cause in await host.ingest(batch, counts, live):
            on_reject(getattr(record, "place", ""), cause)
    return counts

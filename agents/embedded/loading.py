"""Append the records of a file or a request, a batch at a time."""

from collections.abc import Callable, Iterable

from agents.embedded.host import EmbeddedHost
from agents.files.batching import in_batches
from pipeline.decoding.records import PlainRecord
from pipeline.sequencer import Counts

_BATCH_RECORDS = 1000
_BATCH_BYTES = 4 * 1024 * 1024


async def load(
    host: EmbeddedHost, records: Iterable[PlainRecord], on_reject: Callable[[str, str], None]
) -> Counts:
    counts = Counts()
    for batch in in_batches(records, _BATCH_RECORDS, _BATCH_BYTES):
        for record, cause in await host.ingest(batch, counts):
            on_reject(getattr(record, "place", ""), cause)
    return counts

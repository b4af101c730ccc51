"""Append the records of a file or a request, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator

from agents.embedded.host import EmbeddedHost
from pipeline.decoding.records import PlainRecord
from pipeline.sequencer import Counts

_BATCH_RECORDS = 1000
_BATCH_BYTES = 4 * 1024 * 1024


async def load(
    host: EmbeddedHost, records: Iterable[PlainRecord], on_reject: Callable[[str, str], None]
) -> Counts:
    counts = Counts()
    for batch in _batches(records):
        for record, cause in await host.ingest(batch, counts):
            on_reject(getattr(record, "place", ""), cause)
    return counts


def _batches(records: Iterable[PlainRecord]) -> Iterator[list[PlainRecord]]:
    batch: list[PlainRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.value or b"")
        if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch

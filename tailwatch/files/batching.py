"""Group records into batches of a bounded count and size."""

from collections.abc import Iterable, Iterator

from tailwatch.pipeline.decoding.records import PlainRecord


def in_batches(
    records: Iterable[PlainRecord], length: int = 1000, weight: int = 4 * 1024 * 1024
) -> Iterator[list[PlainRecord]]:
    """Yield batches of about `weight` bytes, or `length` records at most. The last batch may be empty."""
    batch: list[PlainRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.value or b"")
        if len(batch) >= length or size >= weight:
            yield batch
            batch, size = [], 0
    yield batch

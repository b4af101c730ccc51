"""Hand out generated records in batches, either at once or when their time has come."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.runtime.clock import wall_clock

_BATCH_RECORDS = 500


async def paced(records: Iterable[PlainRecord], live: bool) -> AsyncIterator[list[PlainRecord]]:
    batch: list[PlainRecord] = []
    for record in records:
        early = (record.timestamp or 0) - wall_clock() if live else 0
        if early > 0 or len(batch) >= _BATCH_RECORDS:
            if batch:
                yield batch
            batch = []
            await asyncio.sleep(max(early, 0) / 1000)
        batch.append(record)
    if batch:
        yield batch

"""`tailwatch seed`: send an export of resources to a server."""

import json
import sys
from collections import Counter
from collections.abc import Iterator

from tailwatch.cli.errors import REJECTED_RECORDS, printable
from tailwatch.client import Client
from tailwatch.files.batching import in_batches
from tailwatch.files.sources import check_sources
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError

_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 2000, 2 * 1024 * 1024


def run_seed(client: Client, files: list[str]) -> int:
    counts = Counter(dict.fromkeys(("seeded", "known", "deleted", "rejected"), 0))
    for batch in in_batches(_readable(files, counts), _RECORDS_AT_ONCE, _BYTES_AT_ONCE):
        done = client.seed(b"\n".join(record.value or b"" for record in batch))
        counts.update(seeded=done.seeded, known=done.known, deleted=done.deleted)
        counts["rejected"] += len(done.rejections)
    print(json.dumps(counts))
    return REJECTED_RECORDS if counts["rejected"] else 0


def _readable(files: list[str], counts: Counter[str]) -> Iterator[PlainRecord]:
    """The records that can be decoded. Checking them here lets an error name its place in the file."""
    for source in check_sources(files):
        for record in source.records(lambda _: None):
            try:
                decode_export(record)
            except UnreadableError as error:
                counts["rejected"] += 1
                print(printable(f"{record.place}: rejected: {error}"), file=sys.stderr)
            else:
                yield record

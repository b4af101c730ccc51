"""`tailwatch seed`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from tailwatch.cli.errors import REJECTED_RECORDS, printable
from tailwatch.cli.support.options import CaFile, TokenFile, TokenText, Urls

if TYPE_CHECKING:
    from tailwatch.pipeline.decoding.records import PlainRecord

app = typer.Typer(rich_markup_mode=None)
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 2000, 2 * 1024 * 1024


@app.command()
def seed(
    url: Urls,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="The export, as JSON; - is stdin.")],
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Fill in the resources that are older than the topic. What the log already knows is left alone.

    Example: tailwatch seed export.jsonl.gz --url http://127.0.0.1:8470
    """
    from tailwatch.cli.support.remote import connected
    from tailwatch.files.batching import in_batches

    counts = Counter(dict.fromkeys(("seeded", "known", "deleted", "rejected"), 0))
    with connected(url, token, token_file, ca_file, as_json=False) as client:
        for batch in in_batches(_readable(files, counts), _RECORDS_AT_ONCE, _BYTES_AT_ONCE):
            done = client.seed(b"\n".join(record.value or b"" for record in batch))
            counts.update(seeded=done.seeded, known=done.known, deleted=done.deleted)
            counts["rejected"] += len(done.rejections)
    print(json.dumps(counts))
    raise typer.Exit(REJECTED_RECORDS if counts["rejected"] else 0)


def _readable(files: list[str], counts: Counter[str]) -> Iterator["PlainRecord"]:
    """The records that can be decoded. Checking them here lets an error name its place in the file."""
    from tailwatch.files.sources import check_sources
    from tailwatch.pipeline.decoding.exports import decode_export
    from tailwatch.pipeline.decoding.records import UnreadableError

    for source in check_sources(files):
        for record in source.records(lambda _: None):
            try:
                decode_export(record)
            except UnreadableError as error:
                counts["rejected"] += 1
                print(printable(f"{record.place}: rejected: {error}"), file=sys.stderr)
            else:
                yield record

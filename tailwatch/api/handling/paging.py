"""What the routes that read the replica a page at a time have in common."""

import os

from tailwatch.api.handling.call import Call
from tailwatch.models.requests import PageRequest
from tailwatch.pipeline.ad_hoc.cursors import SALT_BYTES, Cursors, PageMark
from tailwatch.pipeline.basics.errors import TailwatchError


def check_size(call: Call, page: PageRequest) -> None:
    most = call.node.settings.limits.rows
    if page.size > max(most, PageRequest().size):
        raise TailwatchError("resource_limit", f"a page has at most {most:,} rows")


async def open_page(call: Call, cursors: Cursors, cursor: str) -> PageMark:
    mark, same_grants = cursors.open(cursor, PageMark)
    if not same_grants:
        raise TailwatchError(
            "cursor_mismatch", "the principal's grants have changed; begin at the first page"
        )
    await call.reach(mark.as_of)
    return mark


def next_cursor(cursors: Cursors, following: PageMark | None) -> str | None:
    return cursors.seal(following, os.urandom(SALT_BYTES)) if following else None


def require_indexes(call: Call, generation: str) -> None:
    if call.host.unready() or call.node.generation != generation:
        raise TailwatchError("index_unavailable", "the indexes are being rebuilt")

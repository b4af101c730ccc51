"""An export of Kessel's inventory, and how its resources are sent to a server."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from tailwatch.files.batching import in_batches
from tailwatch.files.progress import Progress
from tailwatch.files.sources import check_sources
from tailwatch.pipeline.basics.times import SECOND
from tailwatch.pipeline.decoding.records import PlainRecord

T = TypeVar("T")
UNCOMMITTED = 5 * SECOND
"""An export may lack a write that is dated this much before one that it has, and was not yet committed."""
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 2000, 2 * 1024 * 1024
_UNDER_WAY = 2
REORDERED = _UNDER_WAY * _RECORDS_AT_ONCE


class Export(NamedTuple):
    """The records of an export, which can be read once, and what is known about it."""

    records: Iterator[PlainRecord]
    taken_at: int | None = None
    is_whole: bool = False
    """Whether it is known that nothing was filtered out or cut off."""


def file_export(paths: Sequence[str], on_read: Callable[[float], None], taken_at: int | None) -> Export:
    sources = check_sources(paths)
    progress = Progress([each.size for each in sources], lambda done, total: on_read(done / (total or 1)))
    records = (
        each for file, source in enumerate(sources) for each in source.records(progress.stage(file, 0, 1))
    )
    return Export(records, taken_at)


def send_all(records: Iterable[PlainRecord], send: Callable[[bytes], T]) -> Iterator[T]:
    """Send the records in batches, and yield the answers.

    Two batches are under way at once, so that the server decodes one while it waits for the other to be
    stored. A record may therefore overtake up to `REORDERED` others.
    """
    with ThreadPoolExecutor(_UNDER_WAY) as sender:
        under_way = deque[Future[T]]()
        for batch in in_batches(records, _RECORDS_AT_ONCE, _BYTES_AT_ONCE):
            if len(under_way) == _UNDER_WAY:
                yield under_way.popleft().result()
            under_way.append(sender.submit(send, b"\n".join(record.value or b"" for record in batch)))
        yield from (each.result() for each in under_way)

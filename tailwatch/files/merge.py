"""Merge files, and the partitions of a dump, by time, as a worker does when it catches up.

Each file, and each partition in a dump, is a queue that keeps its own order, and the queue with the earliest
next record goes first. A first pass finds out whether a file holds only one queue. If so, the file is
streamed; otherwise its queues are sorted into a temporary file. Stdin is always one queue.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count

from tailwatch.files.dump import read_object, skim_object
from tailwatch.files.outliers import OnOutlier, without_outliers
from tailwatch.files.progress import Progress, Report
from tailwatch.files.sources import STDIN, Source, check_sources, stdin_has_more
from tailwatch.files.spill import Numbered, Spill, SpilledQueue
from tailwatch.files.stream import ObjectReader
from tailwatch.pipeline.basics.times import EARLIEST, believable
from tailwatch.pipeline.decoding.decoder import record_time
from tailwatch.pipeline.decoding.records import PlainRecord

_MAX_OPEN_FILES = 32
_LOOK_AHEAD_SHARE = 0.2
_RECORDS_PER_REPORT = 256
_PATIENCE_SECONDS = 1
_AT_ONCE = EARLIEST - 1

_QueueName = tuple[str | None, int | None]
_BARE: _QueueName = (None, None)


def read_files(
    paths: Sequence[str],
    wall: int,
    progress: Report | None = None,
    on_outlier: OnOutlier | None = None,
    read: ObjectReader = read_object,
) -> Iterator[PlainRecord]:
    """Return the merged records. `-` is stdin, and `wall` is the present time.

    A file that cannot be opened raises TailwatchError at once. Pipes have no size, so `progress` omits them.
    """
    sources = check_sources(paths)
    return _read(sources, wall, Progress([source.size for source in sources], progress), on_outlier, read)


def _read(
    sources: list[Source], wall: int, progress: Progress, on_outlier: OnOutlier | None, read: ObjectReader
) -> Iterator[PlainRecord]:
    with closing(Spill()) as spill:
        queues: list[tuple[int, Iterator[Numbered]]] = []
        streamed = 0
        for file, source in enumerate(sources):
            looking_ahead = progress.stage(file, 0, _LOOK_AHEAD_SHARE)
            delivering = progress.stage(file, _LOOK_AHEAD_SHARE, 1)
            if source.path == STDIN:
                queues.append((file, enumerate(source.records(progress.stage(file, 0, 1), read, live=True))))
            elif source.rereadable and streamed < _MAX_OPEN_FILES and _is_one_queue(source, looking_ahead):
                streamed += 1
                queues.append((file, enumerate(source.records(delivering, read, live=True))))
            else:
                queues += (
                    (file, queue) for queue in _split(source.records(looking_ahead, read), spill, delivering)
                )
        more_arrives = partial(stdin_has_more, _PATIENCE_SECONDS)
        judged = [(file, without_outliers(queue, wall, on_outlier, more_arrives)) for file, queue in queues]
        yield from _merge(judged, wall)


def _queue_name(record: PlainRecord) -> _QueueName | None:
    """Return None for broken text, which goes into the queue of the record before it."""
    name = record.topic, record.partition
    return None if record.fault and name == _BARE else name


def _is_one_queue(source: Source, on_read: Callable[[float], None]) -> bool:
    """This reads the whole file, since its last record may start a new partition and be the earliest."""
    names = filter(None, map(_queue_name, source.records(on_read, skim_object)))
    first = next(names, None)
    return all(name == first for name in names)


def _split(
    records: Iterator[PlainRecord], spill: Spill, on_delivered: Callable[[float], None]
) -> list[Iterator[Numbered]]:
    queues: dict[_QueueName, SpilledQueue] = {}
    name = _BARE
    total = 0
    for total, record in enumerate(records, 1):
        name = _queue_name(record) or name
        if name not in queues:
            queues[name] = spill.new_queue()
        spill.append(queues[name], total, record)
    if not total:
        on_delivered(1)
    delivered = count(1)

    def read(queue: SpilledQueue) -> Iterator[Numbered]:
        for numbered in spill.read(queue):
            yield numbered
            done = next(delivered)
            if done % _RECORDS_PER_REPORT == 0 or done == total:
                on_delivered(done / total)

    return [read(queue) for queue in queues.values()]


def _merge(queues: list[tuple[int, Iterator[Numbered]]], wall: int) -> Iterator[PlainRecord]:
    """Unlike heapq.merge, this stops parsing the records' times once a single queue is left."""

    def due(record: PlainRecord) -> int:
        time = record_time(record)
        return time if time is not None and believable(time, wall) else _AT_ONCE

    if len(queues) > 1:
        heads = [(due(head[1]), file, *head, queue) for file, queue in queues if (head := next(queue, None))]
        heapq.heapify(heads)
        while len(heads) > 1:
            _, file, _, record, queue = heads[0]
            yield record
            if head := next(queue, None):
                heapq.heapreplace(heads, (due(head[1]), file, *head, queue))
            else:
                heapq.heappop(heads)
        yield from (record for _, _, _, record, _ in heads)
        queues = [(file, queue) for _, file, _, _, queue in heads]
    for _, queue in queues:
        for _, record in queue:
            yield record

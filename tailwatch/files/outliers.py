"""Find records whose time is far ahead of those that follow, so that one bad time makes no others late.

A live host checks each time against the wall clock. In a file every time is in the past, so a time is checked
against the next records, its witnesses. A real gap is believed, since the records after it agree.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.files.spill import Numbered
from tailwatch.files.stream import DRAINED
from tailwatch.pipeline.basics.times import HOUR, believable, parse_time
from tailwatch.pipeline.decoding.decoder import record_time
from tailwatch.pipeline.decoding.records import PlainRecord

WITNESSES = 10
_FEWEST_WITNESSES = 2
"""Applies at the end of the input. With one record against one, either could be wrong."""
_MOST_HELD = 1000
"""Bounds the records without a time that wait behind a doubtful one, since they are not witnesses."""

OnOutlier = Callable[[PlainRecord, int], None]
"""Called with an outlier and the time that is not believed."""


class _Dated(Struct, gc=False):
    """Only the time of a bare Kessel or agent-session event, which is cheaper to decode than the event."""

    time: str | None = None
    timestamp: str | None = None


_read_dated = msgspec.json.Decoder(_Dated).decode


def without_outliers(
    queue: Iterator[Numbered], wall: int, on_outlier: OnOutlier | None, more_arrives: Callable[[], bool]
) -> Iterator[Numbered]:
    """Yield the same records in order, and give each outlier a timestamp that does not move the clock.

    When a live stream runs dry, a record that jumps ahead waits for witnesses while `more_arrives` is true.
    """
    held = _Held(on_outlier)
    for numbered in queue:
        record = numbered[1]
        if record is not DRAINED:
            time = _time_of(record)
            yield from held.add(numbered, time if believable(time, wall) else None)
        else:
            yield from held.release(jumps_too=False)
            if held.records and not more_arrives():
                yield from held.release(jumps_too=True)
    yield from held.release(jumps_too=True)


class _Held:
    """The records that wait until the time of the first of them has been judged."""

    def __init__(self, on_outlier: OnOutlier | None) -> None:
        self.records: deque[tuple[Numbered, int | None]] = deque()
        self._times: deque[int] = deque()
        """The times of the held records that have one."""
        self._latest: int | None = None
        """The latest time that was believed."""
        self._on_outlier = on_outlier

    def add(self, numbered: Numbered, time: int | None) -> list[Numbered]:
        """Returns the records that have now been judged."""
        records, times = self.records, self._times
        records.append((numbered, time))
        if time is not None:
            times.append(time)
        judged = []
        while records:
            first = records[0][1]
            if first is None or (len(times) > 1 and (times[1] >= first - HOUR or self._has_support())):
                judged.append(self._take(is_outlier=False))
            elif len(times) > WITNESSES or len(records) > _MOST_HELD:
                judged.append(self._take(len(times) > WITNESSES or self._is_outlier_so_far()))
            else:
                break
        return judged

    def release(self, jumps_too: bool) -> Iterator[Numbered]:
        """Judge by the records that have come, without waiting for all the witnesses."""
        while self.records and (jumps_too or not self._jumps()):
            yield self._take(self._is_outlier_so_far())

    def _has_support(self) -> bool:
        return any(time >= self._times[0] - HOUR for time in islice(self._times, 1, None))

    def _jumps(self) -> bool:
        time = self.records[0][1]
        return time is not None and (self._latest is None or time > self._latest + HOUR)

    def _is_outlier_so_far(self) -> bool:
        return self._jumps() and len(self._times) > _FEWEST_WITNESSES and not self._has_support()

    def _take(self, is_outlier: bool) -> Numbered:
        numbered, time = self.records.popleft()
        if time is None:
            return numbered
        self._times.popleft()
        if not is_outlier:
            if self._latest is None or time > self._latest:
                self._latest = time
            return numbered
        number, record = numbered
        if self._on_outlier:
            self._on_outlier(record, time)
        earliest = min(self._times) if self._latest is None else min(self._latest, *self._times)
        return number, replace(record, timestamp=max(earliest, 0))


def _time_of(record: PlainRecord) -> int | None:
    if record.timestamp is None and record.value and not record.fault:
        try:
            dated = _read_dated(record.value)
        except (ValueError, RecursionError):
            return record_time(record)
        time = parse_time(dated.time or dated.timestamp or "")
        if time is not None and time > 0:
            return time
    return record_time(record)

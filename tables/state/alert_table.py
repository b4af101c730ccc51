"""One view's firing alerts, in the order in which they are listed, in the temporary database of `spill.py`.

The keys, after a prefix of the table's own, are:

    _BY_KEY, the alert's key    -> _Entry
    _IN_ORDER, its place        -> StoredAlert
"""

from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.ordering import int_key, prefix_end
from tailwatch.tables.state.spill import Spill

_BY_KEY, _IN_ORDER = b"k", b"o"


class StoredAlert(Struct, array_like=True, gc=False):
    """What a listing needs to put an alert into words."""

    delivery: bytes
    """The JSON of its latest delivery."""
    since: int
    is_exact: bool
    """False if it may have begun before `since`."""
    fires_at: int | None = None
    """When a pending alert will fire, if that is known."""
    is_pending: bool = False
    fired_with: tuple[str, dict[str, str]] | None = None
    """The severity and labels by which sinks know it. Without them, those of its present row apply."""


class _Entry(Struct, array_like=True, gc=False):
    place: bytes
    severity: str
    size: int
    since: int
    is_exact: bool


_encode = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(_Entry).decode
_decode_alert = msgspec.msgpack.Decoder(StoredAlert).decode


class AlertTable:
    """Only the counts stay in memory. Changes are listed once `flush` has written them."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._unwritten: dict[bytes, bytes | None] = {}
        self._begin()

    def start_of(self, key: str) -> tuple[int, bool] | None:
        """An alert's `since` and `is_exact`, or None if it is not in the table."""
        entry = self._entry(key)
        return (entry.since, entry.is_exact) if entry else None

    def get(self, key: str) -> StoredAlert | None:
        entry = self._entry(key)
        stored = entry and self._read(_IN_ORDER + entry.place)
        return _decode_alert(stored) if stored else None

    def put(self, key: str, place: bytes, severity: str, alert: StoredAlert) -> None:
        self.remove(key)
        stored = _encode(alert)
        entry = _Entry(place, severity, len(stored) + 2 * len(place), alert.since, alert.is_exact)
        self._unwritten[_BY_KEY + key.encode()], self._unwritten[_IN_ORDER + place] = _encode(entry), stored
        self.counts[severity] += 1
        self.size += entry.size

    def remove(self, key: str) -> None:
        if entry := self._entry(key):
            self._unwritten[_BY_KEY + key.encode()] = self._unwritten[_IN_ORDER + entry.place] = None
            self.counts[entry.severity] -= 1
            self.size -= entry.size
            if not self.counts[entry.severity]:
                del self.counts[entry.severity]

    def flush(self) -> None:
        if self._unwritten:
            self._spill.write([(self._prefix + key, value) for key, value in self._unwritten.items()])
            self._unwritten, self._has_written = {}, True

    def between(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, StoredAlert]]:
        prefix = self._prefix + _IN_ORDER
        for key, stored in self._spill.table.scan(prefix + start, prefix + stop) if start < stop else ():
            yield key[len(prefix) :], _decode_alert(stored)

    def clear(self) -> None:
        if self._has_written:
            self._spill.delete_range(self._prefix, prefix_end(self._prefix))
        self._begin()

    def _begin(self) -> None:
        self._prefix, self._has_written = int_key(next(self._spill.numbers)), False
        self._unwritten.clear()
        self.counts: Counter[str] = Counter()
        """The number of alerts of each severity."""
        self.size = 0
        """The bytes that it has stored."""

    def _entry(self, key: str) -> _Entry | None:
        stored = self._read(_BY_KEY + key.encode())
        return _decode_entry(stored) if stored else None

    def _read(self, name: bytes) -> bytes | None:
        return (
            self._unwritten[name] if name in self._unwritten else self._spill.table.get(self._prefix + name)
        )

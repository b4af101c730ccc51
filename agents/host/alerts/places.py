"""The order in which alerts are listed, and one page of them.

An alert's *place* is a string of bytes that sorts the most severe first, then the firing before the pending,
then the newest first, and then by subscription and key. A page's cursor is the place at which the next
begins.
"""

from bisect import insort
from operator import itemgetter
from typing import Any, Generic, TypeVar

from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.subscriptions.recheck import row_identity

T = TypeVar("T")
END = b"\xff"
"""This is after every place."""
_RANKS = {
    name: rank
    for rank, names in enumerate(
        [
            "emergency fatal",
            "critical page",
            "error high major",
            "",
            "warning medium",
            "low minor",
            "info",
            "debug none",
        ]
    )
    for name in names.split()
}
_UNKNOWN_RANK = 3
"""A severity of another name comes before the warnings, so that it is not overlooked."""
_LONGEST_PART = 64
_MOST_BYTES = 2 * 1024 * 1024


def severity_prefix(severity: str) -> bytes:
    return b"%c%b\0" % (_RANKS.get(severity.lower(), _UNKNOWN_RANK), severity.encode())


def place_of(severity: str, is_pending: bool, since: int, name: str, key: Any, alert_key: str) -> bytes:
    names = name.encode()[:_LONGEST_PART], row_identity(key)[:_LONGEST_PART], alert_key.encode()
    return severity_prefix(severity) + bytes([is_pending]) + int_key(-since) + b"\0".join(names)


class FirstAlerts(Generic[T]):
    """Keeps the first of the alerts that it is offered, from a place on, up to a number and a size."""

    def __init__(self, start: bytes, limit: int) -> None:
        self.start, self.limit = start, limit
        self.stop = END if limit else start
        """Every alert that was offered from `start` up to here has been kept."""
        self.kept: list[tuple[bytes, int, T]] = []
        """Each alert with its place and its size, in order."""
        self.size = 0

    def offer(self, place: bytes, size: int, alert: T) -> bool:
        """Return False if there is no room for this alert, and so none for any later one."""
        if self.start <= place < self.stop:
            insort(self.kept, (place, size, alert), key=itemgetter(0))
            self.size += size
            while len(self.kept) > self.limit or (self.size > _MOST_BYTES and len(self.kept) > 1):
                self.end_at(self.kept[-1][0])
        return place < self.stop

    def end_at(self, place: bytes) -> None:
        """Leave this place and all after it to a later page."""
        self.stop = min(self.stop, place)
        while self.kept and self.kept[-1][0] >= self.stop:
            self.size -= self.kept.pop()[1]

"""Split a value of any size into frames that fit Kafka's 1 MB records, and join them again.

A frame is the format's byte, a byte of flags and some of the value. One transaction holds all of a value.
"""

from collections.abc import Iterator

from tailwatch.tables.storage.formats import FORMAT_MARK, check_format

FRAME_BYTES = 512 * 1024
_FIRST, _LAST = 1, 2
EMPTY_FRAME = bytes([1, 0])
"""A frame that every release skips: it is of format 1, and begins no value."""


def frames(value: bytes) -> Iterator[bytes]:
    for at in range(0, len(value), FRAME_BYTES):
        flags = (_FIRST if at == 0 else 0) | (_LAST if at + FRAME_BYTES >= len(value) else 0)
        yield FORMAT_MARK + bytes([flags]) + value[at : at + FRAME_BYTES]


class Joiner:
    """Joins the frames of one partition into values."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._parts: list[bytes] = []

    def add(self, frame: bytes) -> bytes | None:
        """Return the value if this is its last frame. Skip a value whose first frame has expired."""
        check_format(frame[0], f"a record of {self._topic}")
        if frame[1] & _FIRST:
            self._parts = []
        elif not self._parts:
            return None
        self._parts.append(frame[2:])
        if not frame[1] & _LAST:
            return None
        parts, self._parts = self._parts, []
        return b"".join(parts)

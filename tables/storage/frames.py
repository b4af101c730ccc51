"""Values of any size on a topic that takes records of 1 MB. One transaction holds all frames of a value."""

from collections.abc import Iterator

from tailwatch.tables.storage.formats import FORMAT_MARK, check_format

FRAME_BYTES = 512 * 1024
_FIRST, _LAST = 1, 2
EMPTY_FRAME = bytes([1, 0])
"""Of the first format, which all read. It begins no value, so they pass over it."""


def frames(value: bytes) -> Iterator[bytes]:
    for at in range(0, len(value), FRAME_BYTES):
        flags = (_FIRST if at == 0 else 0) | (_LAST if at + FRAME_BYTES >= len(value) else 0)
        yield FORMAT_MARK + bytes([flags]) + value[at : at + FRAME_BYTES]


class Joiner:
    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._parts: list[bytes] = []

    def add(self, frame: bytes) -> bytes | None:
        """A value, once its last frame has come. One whose beginning retention has removed is passed over."""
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

"""The stretch of a text that is in memory, and the reader's place in it."""

import re
from collections.abc import Iterator

from tailwatch.files.compression import DamagedError
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES

# A byte of a value takes up to six in a dump, which also holds the key and headers.
MAX_TEXT_BYTES = 7 * MAX_RECORD_BYTES

_LONG_BYTES = 256 * 1024
_SEPARATORS = re.compile(rb"(?:[ \t\n,\x1a\x1e]++|\xef\xbb\xbf)*+")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Window:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.text = b""
        self.position = 0
        """An index into `text`. What lies before it is dropped whenever more is read."""
        self.line = 1
        self.column = 0
        self.ended = False
        self.damage: str | None = None
        """Why the text ended early, if it did."""

    @property
    def is_drained(self) -> bool:
        """Whether only separators are left of the text that has been read."""
        return _SEPARATORS.fullmatch(self.text, self.position) is not None

    def advance(self, position: int) -> None:
        newline = self.text.rfind(b"\n", self.position, position)
        if newline < 0:
            self.column += position - self.position
        else:
            self.line += self.text.count(b"\n", self.position, newline + 1)
            self.column = position - newline - 1
        self.position = position

    def read_more(self) -> bool:
        """False at the end of the text.

        An unfinished value is parsed again after each call, so a long one is doubled to keep the work linear.
        """
        held = self.text[self.position :]
        wanted = 1 if len(held) < _LONG_BYTES else min(len(held), MAX_TEXT_BYTES + 1 - len(held))
        one_line = b"\n" not in held
        pieces = [held]
        while chunk := self._next_chunk():
            pieces.append(chunk)
            wanted -= len(chunk)
            if wanted <= 0 or (one_line and b"\n" in chunk):
                break
        if len(pieces) == 1:
            return False
        self.text, self.position = b"".join(pieces), 0
        return True

    def glance(self, size: int, skip: int = 0) -> bytes:
        """The rest of the line from `skip` bytes ahead, cut to `size`."""
        while True:
            start = self.position + skip
            newline = self.text.find(b"\n", start, start + size)
            text = self.text[start : start + size if newline < 0 else newline]
            if newline >= 0 or len(text) == size or not self.read_more():
                return text

    def skip_separators(self) -> bool:
        """Move to whatever comes next. False if nothing does."""
        while True:
            separators = _SEPARATORS.match(self.text, self.position)
            assert separators
            self.advance(separators.end())
            if self.column and _BYTE_ORDER_MARK in separators[0]:
                marks = separators[0].rpartition(b"\n")[2].count(_BYTE_ORDER_MARK)
                self.column -= marks * len(_BYTE_ORDER_MARK)
            ahead = self.text[self.position : self.position + len(_BYTE_ORDER_MARK)]
            if not _BYTE_ORDER_MARK.startswith(ahead):
                return True
            if not self.read_more():
                return bool(ahead)

    def _next_chunk(self) -> bytes:
        if not self.ended:
            try:
                return next(self._chunks)
            except DamagedError as error:
                self.damage = str(error)
            except StopIteration:
                pass
            self.ended = True
        return b""

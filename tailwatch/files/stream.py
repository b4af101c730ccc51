"""The records of one stream, in the order written: JSON Lines, arrays, or values one after another."""

import re
from collections.abc import Callable, Iterator
from typing import IO

import msgspec

from tailwatch.files.chunks import read_chunks
from tailwatch.files.compression import unpack
from tailwatch.files.dump import bare_record, read_object
from tailwatch.files.encoding import plain_text
from tailwatch.files.extent import CUT_SHORT, TOO_DEEP, unfinished_line, value_text
from tailwatch.files.recovery import is_record, skip_broken
from tailwatch.files.window import Window
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord, UnreadableError

_EXCERPT_BYTES = 200
_AFTER_SCALAR = re.compile(rb'[ \t]*(?:$|[,\]{\["\x1a\x1e\xef]|null)')
_NOT_JSON = "broken JSON: this is not the start of a record"
_UNCLOSED = "broken JSON: the array is never closed, so the file may be cut short"

DRAINED = PlainRecord(None)
"""Not a record, but a sign that all the text that has arrived has been read."""

ObjectReader = Callable[[bytes, str], PlainRecord]


def read_stream(
    stream: IO[bytes], name: str, read: ObjectReader = read_object, live: bool = False
) -> Iterator[PlainRecord]:
    """Each record as soon as it has arrived. Broken text gives a record with a `fault`.

    A `live` stream also gives DRAINED before it waits for more text.

    Raises TailwatchError, in place of the first record, for an archive or compression other than gzip.
    """
    return _Reader(Window(plain_text(unpack(read_chunks(stream), name))), name, read).records(live)


class _Reader:
    def __init__(self, window: Window, name: str, read: ObjectReader) -> None:
        self._read_object = read
        self._window = window
        self._name = name
        self._margin = 0
        """The column of the last value that was the first on its line."""
        self._last_line = 0
        """Where the last value ended."""
        self._faulty_line = 0
        self._by_lines = False
        """Whether the last good value had a line to itself."""
        self._in_array = False
        self._brackets_in_doubt = False
        """Broken text may have held brackets of the array, and has been reported already."""

    def records(self, live: bool) -> Iterator[PlainRecord]:
        window = self._window
        while window.skip_separators():
            if window.column == 0 and not self._in_array:
                yield from self._whole_lines()
                if live and window.is_drained:
                    yield DRAINED
                if not window.skip_separators():
                    break
            if not self._pass_bracket():
                yield from self._value()
            if live and window.is_drained:
                yield DRAINED
        if window.damage:
            yield self._fault(window.damage)
        elif self._in_array and not self._brackets_in_doubt:
            yield self._fault(_UNCLOSED)

    def _whole_lines(self) -> Iterator[PlainRecord]:
        """The fast path: lines in memory that hold one object each."""
        window = self._window
        text, position, line, name = window.text, window.position, window.line, self._name
        while text.startswith(b"{", position) and (end := text.find(b"\n", position)) >= 0:
            try:
                record = self._read_object(text[position:end].rstrip(), f"{name}:{line}")
            except (msgspec.DecodeError, RecursionError):
                break
            yield record
            position = end + 1
            line += 1
        if line > window.line:
            window.position, window.line = position, line
            self._margin, self._last_line, self._by_lines = 0, line - 1, True

    def _pass_bracket(self) -> bool:
        window = self._window
        first = window.text[window.position : window.position + 1]
        if first == b"[" and (not self._in_array or self._brackets_in_doubt or window.column == 0):
            self._in_array, self._brackets_in_doubt = True, False
        elif first == b"]" and (self._in_array or self._brackets_in_doubt):
            self._in_array = False
        else:
            return False
        window.advance(window.position + 1)
        return True

    def _value(self) -> Iterator[PlainRecord]:
        window = self._window
        begins_line = window.line > self._last_line
        if begins_line:
            self._margin = window.column
        place = f"{self._name}:{window.line}"
        try:
            text = self._text()
            record = self._read_object(text, place) if text.startswith(b"{") else bare_record(text, place)
        except (UnreadableError, RecursionError) as error:
            cause = TOO_DEEP if isinstance(error, RecursionError) else str(error)
            if cause == CUT_SHORT and window.damage and not self._record_on_next_line():
                cause, window.damage = window.damage, None
            # All of its line, so that its dead letter can be mended; but once, however many faults it has.
            is_first = begins_line and window.line > self._faulty_line
            yield self._fault(cause, MAX_RECORD_BYTES + 1 if is_first else _EXCERPT_BYTES)
            skip_broken(window, self._margin, in_array=self._in_array, by_lines=self._by_lines)
            self._brackets_in_doubt = True
            return
        self._by_lines = begins_line and b"\n" not in text
        window.advance(window.position + len(text))
        self._last_line = window.line
        yield record

    def _text(self) -> bytes:
        window = self._window
        if self._by_lines and window.column == 0 and self._record_on_next_line():
            raise UnreadableError(CUT_SHORT)
        text = value_text(window)
        if not text.endswith((b"}", b"]")) and not _AFTER_SCALAR.match(window.glance(8, len(text))):
            raise UnreadableError(_NOT_JSON)
        return text

    def _record_on_next_line(self) -> bool:
        """A line cut after a colon would take the next for a part of itself, and wait for a third."""
        window = self._window
        try:
            skip = unfinished_line(window)
            return (
                skip is not None and window.glance(2, skip) == b'{"' and is_record(value_text(window, skip))
            )
        except UnreadableError:
            return False

    def _fault(self, cause: str, size: int = _EXCERPT_BYTES) -> PlainRecord:
        window = self._window
        self._faulty_line = window.line
        return PlainRecord(window.glance(size), place=f"{self._name}:{window.line}", fault=cause)

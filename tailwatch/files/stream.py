"""Read the records of one stream: JSON Lines, JSON arrays, values in a row, or a console consumer's lines.

Only the value that is being read is held in memory. Two fast paths guess where an object ends, and msgspec
confirms the guess as it reads the record. For anything else, the `json` module finds the value's end.

Broken text becomes one record with a `fault`, and reading goes on at the next line, or after the value if it
is pretty-printed. Nothing after the break is read of an array or of gzip data.
"""

import json
import re
from collections.abc import Callable, Generator, Iterator
from typing import IO, NoReturn

import msgspec

from tailwatch.files import console
from tailwatch.files.dump import bare_record, read_object
from tailwatch.files.text import CHUNK_BYTES, DamagedError, Text
from tailwatch.pipeline.decoding.records import MAX_NESTING, MAX_RECORD_BYTES, PlainRecord, UnreadableError

MAX_TEXT_LENGTH = 7 * MAX_RECORD_BYTES
"""The longest text of one value. A dump takes up to six characters for a byte, and has a key and headers."""

DRAINED = PlainRecord(None)
"""A marker between records, which says that all the text that has arrived so far has been read."""

ObjectReader = Callable[[bytes, str], PlainRecord]

_SEPARATORS = re.compile(r"[ \t\n,\x1a\x1e\ufeff]*")
_ARRAY_OF_RECORDS = re.compile(r'\[\s*(?:[{"\]]|null)')  # unlike a log line such as "[INFO] started"
_AFTER_SCALAR = re.compile(r'[ \t]*(?:[\n,\]{\["\x1a\x1e\ufeff]|null)')
_OPENING = re.compile(r'\{\s*"\w+"')
_LONGEST_GUESS = 16 * 1024
_LONGEST_FIELDS = 64 * 1024
"""How far into a line of `kafka-console-consumer` its value may begin."""
_PRETTY_OBJECT = re.compile(r"\{[ \t]*\n")
_NEXT_LINE = re.compile(r"\n")
_NEXT_OBJECT = re.compile(r'\n(?=\{|[ \t]*\{")')
_UNCLOSED = "broken JSON: the array is never closed, so it may be cut short"


def _refuse_constant(name: str) -> NoReturn:
    raise UnreadableError(f"broken JSON: JSON does not allow {name}")


# Only the value's end is wanted, so the hooks keep none of what is parsed.
_parse = json.JSONDecoder(
    object_pairs_hook=len, parse_int=len, parse_float=len, parse_constant=_refuse_constant
).raw_decode


def read_stream(
    stream: IO[bytes], name: str, read: ObjectReader = read_object, live: bool = False
) -> Iterator[PlainRecord]:
    """Yield each record as soon as it has arrived. A `live` stream also yields DRAINED before it waits.

    An archive other than gzip raises TailwatchError in place of the first record.
    """
    return _Reader(Text(stream, name), read).records(live)


class _Reader:
    def __init__(self, source: Text, read: ObjectReader) -> None:
        self._source, self._read_object = source, read
        self._text, self._at = "", 0
        """The text in memory, and the index in it of the first character that has not been read."""
        self._line, self._column = 1, 0
        """Where that character is in the stream."""
        self._array_line = 0
        """The line on which the open array began, or 0 outside an array."""
        self._needs_comma = False

    def records(self, live: bool) -> Iterator[PlainRecord]:
        try:
            while True:
                self._skip_separators()
                if not (self._array_line or self._column):
                    yield from self._whole_lines()
                    self._skip_separators()
                if self._at < len(self._text):
                    yield from self._step()
                    continue
                if live:
                    yield DRAINED
                if not self._read_more():
                    break
        except DamagedError as error:
            yield self._fault(str(error))
        else:
            if self._array_line:
                yield self._fault(_UNCLOSED)

    def _whole_lines(self) -> Iterator[PlainRecord]:
        """A fast path for lines that are in memory and hold one object each."""
        text, at, line = self._text, self._at, self._line
        name, errors = self._source.name, self._source.errors
        while text.startswith("{", at) and (end := text.find("\n", at)) > at + 1:
            try:
                record = self._read_object(text[at:end].encode("utf-8", errors).rstrip(), f"{name}:{line}")
            except (msgspec.DecodeError, RecursionError):
                break
            yield record
            at, line = end + 1, line + 1
        if text.find("\n", at) < 0:  # parsing the unfinished last line would count all the lines before it
            self._text, at = text[at:], 0
        self._at, self._line = at, line

    def _skip_separators(self) -> None:
        separators = _SEPARATORS.match(self._text, self._at)
        assert separators
        self._needs_comma &= "," not in separators[0]
        self._advance(separators.end())

    def _step(self) -> Iterator[PlainRecord]:
        """Read an array's bracket or one value, or else fetch the text that is needed to do so."""
        text, at = self._text, self._at
        if self._array_line and text[at] == "]":
            self._array_line, self._needs_comma = 0, False
            self._advance(at + 1)
        elif self._needs_comma:
            self._array_line, self._needs_comma = 0, False
            yield PlainRecord(b"", place=self._place, fault="broken JSON: the array lacks a comma or its end")
        elif not self._array_line and _ARRAY_OF_RECORDS.match(text, at):
            self._array_line = self._line
            self._advance(at + 1)
        else:
            try:
                if not (self._array_line or self._column) and (yield from self._console_line()):
                    return
                if record := self._object_like_the_next() or self._value():
                    yield record
            except UnreadableError as error:
                yield from self._reject(str(error))

    def _console_line(self) -> Generator[PlainRecord, None, bool]:
        """Read a line of `kafka-console-consumer`, or fetch more of it. Return False if it is not one."""
        text, at = self._text, self._at
        end = text.find("\n", at, at + _LONGEST_FIELDS)
        line = text[at : end if end >= 0 else at + _LONGEST_FIELDS]
        start = console.value_start(line) if "\t" in line else 0
        if not (start or console.NOTICE.match(line)):
            return (
                end < 0 and len(line) < _LONGEST_FIELDS and self._may_get_fields(line) and self._read_more()
            )
        end = text.find("\n", at)
        if _PRETTY_OBJECT.match(text, at + start):  # the producer wrote the value on several lines
            try:
                end = _parse(text, at + start)[1]
            except json.JSONDecodeError as error:
                end = end if text.find("\n", error.pos) >= 0 else -1
            except RecursionError:
                pass
        if end < 0:
            if len(text) - at > MAX_TEXT_LENGTH:
                raise UnreadableError(f"the line goes on for more than {MAX_TEXT_LENGTH >> 20} MiB")
            if self._read_more():
                return True
            end = len(text)
        if start:
            yield console.read_line(line[:start], text[at + start : end], self._place, self._source.errors)
        self._advance(end)
        return True

    @staticmethod
    def _may_get_fields(line: str) -> bool:
        """Whether an unfinished line could be a console consumer's. A whole event must not wait for more."""
        return not line.startswith("{") or console.may_be_key(line.partition("\t")[0])

    def _object_like_the_next(self) -> PlainRecord | None:
        """A fast path: guess that this object ends where its first key opens another, and try that text."""
        text, at = self._text, self._at
        opening = _OPENING.match(text, at)
        if not opening or (end := text.find(opening[0], at + 1, at + _LONGEST_GUESS)) < 0:
            return None
        value = text[at:end].rstrip(" \t\n,")
        try:
            record = self._read_object(value.encode("utf-8", self._source.errors), self._place)
        except (msgspec.DecodeError, RecursionError):
            return None
        self._pass_value(at + len(value))
        return record

    def _value(self) -> PlainRecord | None:
        """Return None if more text had to be fetched first. Raise UnreadableError if the value is broken."""
        text, at = self._text, self._at
        try:
            end = _parse(text, at)[1]
            if text[end - 1] not in "}]" and not _AFTER_SCALAR.match(text, end):
                raise json.JSONDecodeError("Extra data", text, end)
            value = text[at:end].encode("utf-8", self._source.errors)
            record = (self._read_object if text[at] == "{" else bare_record)(value, self._place)
        except json.JSONDecodeError as error:
            # No JSON token spans lines, so only an error on the last line may be due to missing text.
            if text.find("\n", error.pos) < 0:
                if len(text) - at > MAX_TEXT_LENGTH:
                    too_long = f"or the value goes on for more than {MAX_TEXT_LENGTH >> 20} MiB"
                    raise UnreadableError(f"{self._cause(error)}, {too_long}") from None
                if self._read_more():
                    return None
            raise UnreadableError(self._cause(error)) from None
        except msgspec.DecodeError as error:
            raise UnreadableError(f"broken JSON: {error}") from None
        except RecursionError:
            raise UnreadableError(f"the value nests deeper than {MAX_NESTING} levels") from None
        self._pass_value(end)
        return record

    def _pass_value(self, end: int) -> None:
        self._needs_comma = self._array_line > 0
        self._advance(end)

    def _cause(self, error: json.JSONDecodeError) -> str:
        text, stop = self._text, error.pos
        lines = text.count("\n", self._at, stop)
        if text[stop : stop + 1] in ("", "\n") or (lines and text.startswith("\n{", stop - 1)):
            return "broken JSON: the value is cut short"
        column = error.colno if lines else self._column + stop - self._at + 1
        reason = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        return f"broken JSON: {reason} at line {self._line + lines}, column {column}"

    def _reject(self, cause: str) -> Iterator[PlainRecord]:
        """Yield one fault for the broken value that starts here, and skip to where reading can go on."""
        if 0 < self._array_line < self._line:
            raise DamagedError(f"{cause}; nothing after it is read")
        yield self._fault(f"{cause}; the rest of the array is not read" if self._array_line else cause)
        self._array_line = 0
        resumption = _NEXT_OBJECT if _PRETTY_OBJECT.match(self._text, self._at) else _NEXT_LINE
        while not (found := resumption.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - 100))  # a match may begin at the end of the text
            if not self._read_more():
                self._advance(len(self._text))
                return
        self._advance(found.end())

    @property
    def _place(self) -> str:
        return f"{self._source.name}:{self._line}"

    def _fault(self, cause: str) -> PlainRecord:
        """The record holds the rest of the line, so that its dead letter can be mended."""
        end = self._text.find("\n", self._at)
        rest = self._text[self._at : end if end >= 0 else None][: MAX_RECORD_BYTES + 1]
        return PlainRecord(rest.encode("utf-8", self._source.errors), place=self._place, fault=cause)

    def _advance(self, to: int) -> None:
        newline = self._text.rfind("\n", self._at, to)
        if newline < 0:
            self._column += to - self._at
        else:
            self._line += self._text.count("\n", self._at, to)
            self._column = to - newline - 1
        self._at = to

    def _read_more(self) -> bool:
        """Drop the text that has been read, and fetch more. Return False at the end of the stream.

        An unfinished value is parsed again after each call, so a long one is doubled to keep the work linear.
        """
        held = self._text[self._at :]
        wanted = 1 if len(held) < CHUNK_BYTES else min(len(held), MAX_TEXT_LENGTH + 1 - len(held))
        is_one_line, pieces = "\n" not in held, [held]
        for chunk in self._source.chunks:
            pieces.append(chunk)
            wanted -= len(chunk)
            if wanted <= 0 or (is_one_line and "\n" in chunk):
                break
        if len(pieces) == 1:
            return False
        self._text, self._at = "".join(pieces), 0
        return True

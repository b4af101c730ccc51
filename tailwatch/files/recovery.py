"""After broken text, find the next record without mistaking a part of the broken one for it.

Indentation tells where it can. Where it cannot, a value has to show the fields of a record.
"""

import re

import msgspec
from msgspec import Raw, Struct

from tailwatch.files.extent import TOO_DEEP, value_text
from tailwatch.files.window import Window
from tailwatch.pipeline.decoding.kessel import TYPE_PREFIX
from tailwatch.pipeline.decoding.records import MAX_NESTING, UnreadableError

_GLANCE_BYTES = 200
_FRAGMENT = re.compile(rb'[}\]]|"(?:[^"\\]|\\.)*+"\s*:')
_VALUE_START = re.compile(rb'[{\["]|null')
_NEXT_LINE = re.compile(rb"\n")
_NEXT_LINE_OR_ELEMENT = re.compile(
    rb'\n|[,}][ \t]{0,64}(?=\{[\s"]|"\{)|\][ \t]{0,64}\[[ \t]{0,64}(?=\{[\s"])'
)
_ABSENT = Raw()


class _Marks(Struct, gc=False):
    specversion: Raw = _ABSENT
    schemaVersion: Raw = _ABSENT
    type: Raw = _ABSENT
    topic: Raw = _ABSENT
    offset: Raw = _ABSENT
    ts: Raw = _ABSENT
    key: Raw = _ABSENT
    schema: Raw = _ABSENT
    payload: Raw = _ABSENT


_read_marks = msgspec.json.Decoder(_Marks | str).decode


def skip_broken(window: Window, margin: int, *, in_array: bool, by_lines: bool) -> None:
    """Move from the start of broken text to where reading can go on.

    `margin` is the indentation of records here, and `by_lines` whether the last one had a line to itself.
    """
    start = window.glance(_GLANCE_BYTES)
    spread = start.rstrip() == b"{"
    margin_tells = by_lines or not _FRAGMENT.match(start)
    first_line = window.line
    nested = False
    while found := _skip_past(window, _NEXT_LINE_OR_ELEMENT if in_array and not nested else _NEXT_LINE):
        if found != b"\n":
            if _stop_at_record(window):
                return
            continue
        if not window.skip_separators():
            return
        start = window.glance(_GLANCE_BYTES)
        nested = window.column > margin
        follows_directly = window.line == first_line + 1
        if _FRAGMENT.match(start):
            if start.startswith(b'"') and not nested:
                margin_tells = False
        elif window.column == 0 and start.startswith(b'{"'):
            return
        elif margin_tells and not nested:
            if not spread or follows_directly or _VALUE_START.match(start):
                return
        elif (not (spread and nested) or follows_directly) and _stop_at_record(window):
            return


def is_record(text: bytes) -> bool:
    """Whether a value has fields that records have and their parts do not."""
    try:
        marks = _read_marks(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    if isinstance(marks, str):
        return marks.startswith("{") and is_record(marks.encode())
    if marks.specversion or marks.schemaVersion or bytes(marks.type).startswith(f'"{TYPE_PREFIX}'.encode()):
        return True
    if marks.schema:  # keys and headers are wrapped too, but hold plain strings
        return bytes(marks.payload).startswith((b"{", b'"{'))
    return bool(marks.payload and (marks.topic or marks.offset or marks.ts or marks.key))


def _stop_at_record(window: Window) -> bool:
    """If what starts here is no record, pass over as much of it as cannot hold the next one."""
    if not window.text.startswith((b"{", b'"{'), window.position):
        return False
    try:
        text = value_text(window)
    except UnreadableError as error:
        if str(error) == TOO_DEEP:
            passed = len(window.glance(MAX_NESTING))
            window.advance(window.position + passed)
        return False
    if is_record(text):
        return True
    window.advance(window.position + len(text) - 1)
    return False


def _skip_past(window: Window, pattern: re.Pattern[bytes]) -> bytes:
    """The next match, or nothing at the end of the text. What is passed over is not kept."""
    while not (match := pattern.search(window.text, window.position)):
        window.advance(max(window.position, len(window.text) - _GLANCE_BYTES))
        if not window.read_more():
            window.advance(len(window.text))
            return b""
    window.advance(match.end())
    return match[0]

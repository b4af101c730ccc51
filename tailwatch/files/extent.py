"""Find where a JSON value ends, or why it is broken, without building it."""

import re

import msgspec

from tailwatch.files.window import MAX_TEXT_BYTES, Window
from tailwatch.pipeline.decoding.records import MAX_NESTING, UnreadableError

CUT_SHORT = "broken JSON: the value is cut short"
TOO_DEEP = f"the value nests deeper than {MAX_NESTING} levels"
_TOO_LONG = f"the text of one value goes on for more than {MAX_TEXT_BYTES >> 20} MiB; a value may have 8 MiB"
_ZERO_BYTE = "broken JSON: a zero byte; if part of the file is UTF-16, save all of it as UTF-8"
_INTRUDERS = (
    ((b"#", b"//", b"/*"), "a comment, which JSON does not allow,"),
    ((b"```",), "a Markdown fence"),
    ((b"NaN", b"Infinity"), "NaN or Infinity, which JSON does not allow,"),
    ((b"'",), "a single quote, where JSON needs a double one,"),
    ((b"% ",), "a message from kcat, which -q turns off,"),
)

# msgspec has no call that reads a prefix, but its complaint tells where the first value stopped.
_COMPLAINT = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_VALUE_ENDED = "trailing characters"
_LONGEST_TOKEN = len(r"\ud83d\ude00")
_PADDING = b"\n" * _LONGEST_TOKEN

_skip_value = msgspec.json.Decoder(msgspec.Raw).decode


def value_text(window: Window, skip: int = 0) -> bytes:
    """The value that starts `skip` bytes ahead, read no further than needed. The window keeps its place.

    Raises UnreadableError if it is broken.
    """
    while True:
        text = _value_so_far(window, window.position + skip)
        if text is not None:
            return text
        if window.ended:
            raise UnreadableError(CUT_SHORT)
        if len(window.text) - window.position > MAX_TEXT_BYTES:
            raise UnreadableError(_TOO_LONG)
        window.read_more()


def unfinished_line(window: Window) -> int | None:
    """How far ahead the next line starts, if the value that starts here goes on into it."""
    while True:
        reason, stop = _parse(memoryview(window.text)[window.position :])
        newline = window.text.find(b"\n", window.position, window.position + stop)
        if newline >= 0:
            rest = memoryview(window.text)[window.position : newline + 1]
            return len(rest) if _parse(rest)[0] is None else None
        if reason or len(window.text) - window.position > MAX_TEXT_BYTES or not window.read_more():
            return None


def _value_so_far(window: Window, start: int) -> bytes | None:
    """None if that depends on text that has not been read."""
    text = window.text
    reason, stop = _parse(memoryview(text)[start:])
    if reason is None and (window.ended or text.endswith(b"\n")):
        # Close to the end, msgspec takes a bad token for an unfinished one.
        reason, stop = _parse(text[start:] + _PADDING)
    if reason is None:
        return None
    stop += start
    settled = window.ended or len(text) - stop > _LONGEST_TOKEN or b"\n" in text[stop:]
    if reason == _VALUE_ENDED:
        value = text[start:stop].rstrip()
        may_go_on = value[-1:].isdigit() and start + len(value) == len(text) and not window.ended
        return None if may_go_on else value
    if not settled:
        return None
    raise UnreadableError(_explain(window, reason, stop))


def _parse(text: bytes | memoryview) -> tuple[str | None, int]:
    """Why and where the parser stopped. No reason means that the text ran out."""
    try:
        _skip_value(text)
    except RecursionError:
        raise UnreadableError(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        complaint = _COMPLAINT.match(str(error))
        if complaint is None:
            return None, len(text)
        reason, stop = complaint[1], int(complaint[2])
        return reason, stop - 1 if reason == _VALUE_ENDED else stop
    return _VALUE_ENDED, len(text)


def _explain(window: Window, reason: str, stop: int) -> str:
    text = window.text
    if 0 in text[max(stop - 1, window.position) : stop + 1]:
        return _ZERO_BYTE
    line_end = text.find(b"\n", window.position, stop + 1)
    if stop >= len(text) or (line_end >= 0 and text[line_end + 1 : stop].lstrip(b"\n") in (b"", b"{")):
        return CUT_SHORT
    reason = next((name for starts, name in _INTRUDERS if text.startswith(starts, stop)), reason)
    if line_end >= 0:
        line = window.line + text.count(b"\n", window.position, stop)
        return f"broken JSON: {reason} on line {line}"
    return f"broken JSON: {reason} at byte {window.column + stop - window.position + 1} of the line"

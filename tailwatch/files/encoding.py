"""Text as it was saved, turned into UTF-8 with plain newlines."""

import codecs
import re
from collections.abc import Iterator

from tailwatch.files.chunks import peek

# A byte-order mark, or the zeros around JSON's first characters, which are ASCII. UTF-32 must be tried first.
_WIDE_ENCODINGS = (
    (re.compile(rb"\xff\xfe\0\0|[\t-~]\0\0\0[\t-~]\0\0\0"), "utf-32-le"),
    (re.compile(rb"\0\0\xfe\xff|\0\0\0[\t-~]\0\0\0[\t-~]"), "utf-32-be"),
    (re.compile(rb"\xff\xfe|[\t-~]\0[\t-~]\0"), "utf-16-le"),
    (re.compile(rb"\xfe\xff|\0[\t-~]\0[\t-~]"), "utf-16-be"),
)
_TELLING_BYTES = 8
_KEEP_INVALID = "tailwatch.keep-invalid"


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    """What cannot be decoded becomes a byte that is not UTF-8, so that only its record is rejected."""
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error(_KEEP_INVALID, _keep_invalid)


def plain_text(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head, chunks = peek(chunks, _TELLING_BYTES)
    encoding = next((name for start, name in _WIDE_ENCODINGS if start.match(head)), None)
    yield from _plain_newlines(_transcode(chunks, encoding) if encoding else chunks)


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decode = codecs.getincrementaldecoder(encoding)(_KEEP_INVALID).decode
    for chunk in chunks:
        yield decode(chunk).encode(errors="surrogateescape")
    # Half a character at the end is a Ctrl-Z or newline added by a tool, or belongs to a value cut short.


def _plain_newlines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """No value changes, since a JSON string cannot hold a bare carriage return."""
    after_return = False
    for chunk in filter(None, chunks):
        text = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if text:
            yield text

"""Bytes in pieces, as they arrive."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

CHUNK_BYTES = 256 * 1024


def read_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """A buffered stream's `read` would wait for a full chunk, where `read1` gives what is there."""
    read = getattr(stream, "read1", stream.read)
    while chunk := read(CHUNK_BYTES):
        yield chunk


def peek(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes if there are that many, and all the chunks again.

    A short line of plain text is enough, so that it does not have to wait for the next one.
    """
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size or (len(head) > 1 and head.endswith(b"\n") and head.isascii() and 0 not in head):
            break
    return head, chain([head], chunks)

"""Unpack gzip, and refuse other containers by name."""

import re
import zlib
from collections.abc import Generator, Iterator

from tailwatch.files.chunks import CHUNK_BYTES, peek
from tailwatch.pipeline.basics.errors import TailwatchError

_GZIP = b"\x1f\x8b"
_GZIP_FRAMING = 16 + zlib.MAX_WBITS
_MAX_LAYERS = 3
_MAGIC_BYTES = 8
_STEP_BYTES = 32 * 1024
_REFUSED = (
    (re.compile(rb"PK(\x03\x04|\x05\x06)"), "a zip archive", "unzip -p"),
    (re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"), "compressed with zstd", "zstd -dc"),
    (re.compile(rb"BZh[1-9]"), "compressed with bzip2", "bzip2 -dc"),
    (re.compile(rb"\xfd7zXZ\x00"), "compressed with xz", "xz -dc"),
    (re.compile(rb"\x04\x22\x4d\x18"), "compressed with lz4", "lz4 -dc"),
    (re.compile(rb"7z\xbc\xaf\x27\x1c"), "a 7z archive", "7z e -so"),
    (re.compile(rb".{257}ustar(\x0000|  \x00)", re.DOTALL), "a tar archive", "tar -xOf"),
)


class DamagedError(Exception):
    """Nothing more can be unpacked. The message is the cause."""


def unpack(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Raises TailwatchError before the first chunk, or DamagedError after the last that can be saved."""
    for _ in range(_MAX_LAYERS + 1):
        head, chunks = peek(chunks, _MAGIC_BYTES)
        if not head.startswith(_GZIP):
            _refuse_other_containers(head, name)
            yield from chunks
            return
        chunks = _gunzip(chunks)
    raise TailwatchError("invalid_parameter", f"{name} is gzipped more than {_MAX_LAYERS} times over")


def _refuse_other_containers(head: bytes, name: str) -> None:
    for magic, kind, command in _REFUSED:
        if magic.match(head):
            raise TailwatchError(
                "invalid_parameter",
                f"{name} is {kind}, but only JSON, plain or gzipped, can be read; "
                f"unpack it first, or pipe it in: {command} FILE | tailwatch query - ...",
            )


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The gzip module waits for full buffers, and drops what it had unpacked when it meets damage."""
    rest = b""
    while True:
        rest = yield from _member(rest, chunks)
        while not (rest := rest.lstrip(b"\0")):  # tapes and some copiers pad with zeros
            chunk = next(chunks, None)
            if chunk is None:
                return
            rest = chunk


def _member(packed: bytes, chunks: Iterator[bytes]) -> Generator[bytes, None, bytes]:
    """Returns the bytes that were read past the member's end."""
    inflater = zlib.decompressobj(_GZIP_FRAMING)
    while True:
        step, packed = packed[:_STEP_BYTES], packed[_STEP_BYTES:]
        before = inflater.copy()
        try:
            text = inflater.decompress(step, CHUNK_BYTES)
        except zlib.error as error:
            yield from _salvage(before, step)
            reason = str(error).rpartition(": ")[2]
            raise DamagedError(f"the gzip data is corrupt ({reason}); the rest cannot be read") from None
        if text:
            yield text
        if inflater.eof:
            return inflater.unused_data + packed
        packed = inflater.unconsumed_tail + packed
        if not packed and len(text) < CHUNK_BYTES:
            chunk = next(chunks, None)
            if chunk is None:
                raise DamagedError("the gzip data is cut short; the rest is missing")
            packed = chunk


def _salvage(inflater: "zlib._Decompress", step: bytes) -> Iterator[bytes]:
    """A call that fails returns nothing, so go up to the damage byte by byte."""
    text = bytearray()
    for index in range(len(step)):
        try:
            text += inflater.decompress(step[index : index + 1])
        except zlib.error:
            break
    yield bytes(text)

"""Queues of records that wait in a temporary file, so that memory does not grow with the input."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import msgspec

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord

Numbered = tuple[int, PlainRecord]
"""A record and its position among those of its file."""

_BLOCK_BYTES = 32 * 1024
_UNWRITTEN_BYTES = 8 * 1024 * 1024
_LENGTH_BYTES = 4

_decode = msgspec.msgpack.Decoder(
    tuple[
        int,
        bytes | None,
        bytes | None,
        list[tuple[str, bytes | None]],
        int | None,
        str | None,
        int | None,
        int | None,
        bytes,
        str | None,
    ]
).decode


class SpilledQueue:
    """Where one queue's records are: in blocks of the temporary file, and then in memory."""

    def __init__(self) -> None:
        self.blocks = array("q")
        """The start and the size of each block in the file, in turn."""
        self.tail = bytearray()
        """The records after the last block."""


class Spill:
    """A temporary file that all queues share, so that the limit on open files does not bound them."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0
        self._queues: list[SpilledQueue] = []
        self._unwritten = 0

    def new_queue(self) -> SpilledQueue:
        self._queues.append(SpilledQueue())
        return self._queues[-1]

    def append(self, queue: SpilledQueue, number: int, record: PlainRecord) -> None:
        place = record.place.encode(errors="surrogatepass")  # a file's name need not be UTF-8
        packed = msgspec.msgpack.encode((number, *msgspec.structs.astuple(record)[:-2], place, record.fault))
        queue.tail += len(packed).to_bytes(_LENGTH_BYTES)
        queue.tail += packed
        self._unwritten += _LENGTH_BYTES + len(packed)
        if len(queue.tail) >= _BLOCK_BYTES:
            self._write(queue)
        elif self._unwritten >= _UNWRITTEN_BYTES:
            for waiting in self._queues:
                if waiting.tail:
                    self._write(waiting)

    def read(self, queue: SpilledQueue) -> Iterator[Numbered]:
        """Yield a queue's records. Call this only after the last append to any queue."""
        blocks = iter(queue.blocks)
        for start, size in zip(blocks, blocks, strict=True):
            assert self._file
            self._file.seek(start)
            yield from _unpack(self._file.read(size))
        yield from _unpack(queue.tail)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk has been reported already
                self._file.close()

    def _write(self, queue: SpilledQueue) -> None:
        try:
            if self._file is None:
                from tempfile import TemporaryFile  # slow to import, and seldom needed

                self._file = TemporaryFile(prefix="tailwatch-")  # noqa: SIM115
            self._file.write(queue.tail)
            self._file.flush()
        except OSError as error:
            raise TailwatchError(
                "resource_limit",
                f"merging by time needs a temporary file as large as the unpacked input: {error.strerror}; "
                "set TMPDIR to a directory with more room",
            ) from None
        queue.blocks.extend((self._size, len(queue.tail)))
        self._size += len(queue.tail)
        self._unwritten -= len(queue.tail)
        queue.tail = bytearray()


def _unpack(block: bytes | bytearray) -> Iterator[Numbered]:
    view = memoryview(block)
    end = 0
    while end < len(view):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(view[end:start])
        number, value, key, headers, timestamp, topic, partition, offset, where, fault = _decode(
            view[start:end]
        )
        place = where.decode(errors="surrogatepass")
        yield (
            number,
            PlainRecord(value, key, headers or (), timestamp, topic, partition, offset, place, fault),
        )

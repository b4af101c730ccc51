"""The stored form of a batch: an outline, then the entries as JSON Lines, in small zstd blocks.

The outline has a code for each entry's workspace, so a reader decompresses only the blocks that it needs.
"""

import struct
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import accumulate, compress, count
from typing import Any
from zlib import crc32

import cramjam
import msgspec
from msgspec import Struct

from tailwatch.pipeline.log.entries import Answer, Batch, Entry, Event, Head, Revised
from tailwatch.pipeline.log.reading import INSIGHTS

STEP_WORK = 3000
"""The most work for one read. Work is estimated from counts and sizes, in units of about a microsecond."""

_BLOCK = 32
_PART_BLOCKS, _PART_BYTES = 8, 256 * 1024
_LENGTH_BYTES = 4
_encode_lines = msgspec.json.Encoder().encode_lines
_entries = msgspec.json.Decoder(Entry)


class _Outline(Struct, array_like=True):
    head: Head
    written_at: int
    answers: list[Answer]
    size: int
    """The size of the entries as JSON."""
    block_ends: list[int]
    workspaces: bytes
    """The code of each entry's workspace."""
    moves: list[tuple[int, int]]
    """For each event that left a workspace: its index in the batch, and that workspace's code."""


_decode_outline = msgspec.msgpack.Decoder(_Outline).decode


@lru_cache(16_384)
def workspace_code(workspace: str | None) -> int:
    """Hash a workspace. A collision only makes a reader decode an entry needlessly."""
    return crc32(workspace.encode()) if workspace else 0


def pack(batch: Batch, stored: Sequence[Any]) -> bytes:
    """Encode a batch. `stored` has each entry, or a value that encodes to the same JSON."""
    texts = [_encode_lines(stored[at : at + _BLOCK]) for at in range(0, len(stored), _BLOCK)]
    blocks = [cramjam.zstd.compress(text, 1) for text in texts]
    workspaces, moves = list[int](), []
    for entry in batch.entries:
        if type(entry) is Event:
            workspace, previous = entry.resource.workspace_id, entry.previous
            if previous is not None and previous.workspace_id != workspace:
                moves.append((len(workspaces), workspace_code(previous.workspace_id)))
            workspaces.append(workspace_code(workspace))
        else:
            workspaces.append(workspace_code(INSIGHTS) if type(entry) is Revised else 0)
    ends, codes = list(accumulate(map(len, blocks))), struct.pack(f"<{len(workspaces)}I", *workspaces)
    size = sum(map(len, texts))
    outline = msgspec.msgpack.encode(
        _Outline(batch.head, batch.written_at, batch.answers, size, ends, codes, moves)
    )
    return b"".join([len(outline).to_bytes(_LENGTH_BYTES), outline, *blocks])


def decoding_work(size: int) -> int:
    return 2 + size // 200


class Packed:
    """A stored batch that is decoded on demand. An entry's `number` is its index in the batch."""

    def __init__(self, packed: bytes) -> None:
        view, end = memoryview(packed), _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES])
        self._outline, self._blocks = _decode_outline(view[_LENGTH_BYTES:end]), view[end:]
        self.size, self.head = self._outline.size, self._outline.head
        self.length = len(self._outline.workspaces) // 4
        self.first_global_seq = self.head.global_seq - self.length + 1
        self.work = 15 + len(packed) // 2000
        """The estimated cost of fetching the batch, and of all calls since."""
        self.last_size = 0
        """The size of the JSON that `entry` last decoded."""
        self._open_block, self._lines = -1, list[bytes]()

    def batch(self) -> Batch:
        outline, entries = self._outline, list[Entry]()
        for number in range(len(outline.block_ends)):
            entries += _entries.decode_lines(self._block(number))
        return Batch(outline.head, outline.written_at, entries, outline.answers)

    def part(self, number: int) -> tuple[list[Entry], int]:
        """Decode a few blocks, including this entry's, and return their entries and size.

        A batch is always cut into the same parts, so cached parts never overlap.
        """
        blocks = len(self._outline.block_ends)
        span = max(1, min(_PART_BLOCKS, _PART_BYTES * blocks // self.size))
        first, entries, size = number // _BLOCK // span * span, list[Entry](), 0
        for text in map(self._block, range(first, min(first + span, blocks))):
            entries += _entries.decode_lines(text)
            size += len(text)
        self.work += decoding_work(size) + 2 * len(entries)
        return entries, size

    def entry(self, number: int) -> Entry:
        block, line = divmod(number, _BLOCK)
        if block != self._open_block:
            self._open_block, self._lines = block, self._block(block).split(b"\n")
        self.last_size = len(self._lines[line])
        self.work += decoding_work(self.last_size)
        entry: Entry = _entries.decode(self._lines[line])
        return entry

    def codes(self) -> list[int]:
        """The codes of the workspaces that its entries were in, before or after."""
        return [*self._workspaces(), *(code for _, code in self._outline.moves)]

    def numbers_in(self, codes: Collection[int]) -> list[int]:
        """The numbers of the entries that were in one of these workspaces, before or after."""
        self.work += 5 + self.length // 15
        found = list(compress(count(), map(codes.__contains__, self._workspaces())))
        moved = [number for number, code in self._outline.moves if code in codes]
        return sorted({*found, *moved}) if moved else found

    def _workspaces(self) -> tuple[int, ...]:
        return struct.unpack(f"<{self.length}I", self._outline.workspaces)

    def _block(self, number: int) -> bytes:
        """A block's JSON, as `bytes`, because msgspec's `Raw` crashes when it releases cramjam's buffer."""
        ends = self._outline.block_ends
        text = cramjam.zstd.decompress(self._blocks[ends[number - 1] if number else 0 : ends[number]])
        self.work += 10 + len(text) // 600
        return bytes(text)

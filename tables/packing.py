"""A batch of the log as bytes: an outline, then its entries as JSON Lines, in small blocks under zstd.

The outline says where each entry belongs, so a reader who may see little unpacks little.
"""

import struct
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, compress, count, groupby
from typing import Any
from zlib import crc32

import cramjam
import msgspec
from msgspec import Struct

from pipeline.entries import Answer, Batch, Entry, Event, Head, Revised
from pipeline.log import INSIGHTS

_BLOCK = 32
_LENGTH_BYTES = 4
_encode_lines = msgspec.json.Encoder().encode_lines
_entries = msgspec.json.Decoder(Entry)


class _Outline(Struct, array_like=True):
    head: Head
    written_at: int
    answers: list[Answer]
    size: int
    """Of the JSON."""
    block_ends: list[int]
    places: bytes
    """The code of each entry's workspace."""
    moves: list[tuple[int, int]]
    """The number of each event that left a workspace, and the code of that."""


_decode_outline = msgspec.msgpack.Decoder(_Outline).decode


def place_code(workspace: str | None) -> int:
    """Two may share one. That only makes a reader unpack an entry in vain."""
    return crc32(workspace.encode()) if workspace else 0


def pack(batch: Batch, stored: Sequence[Any]) -> bytes:
    """`stored` has, for each entry, something that encodes as it does."""
    texts = [_encode_lines(stored[at : at + _BLOCK]) for at in range(0, len(stored), _BLOCK)]
    blocks = [cramjam.zstd.compress(text, 1) for text in texts]
    places, moves = [], []
    for number, entry in enumerate(batch.entries):
        if type(entry) is Event:
            workspace, previous = entry.resource.workspace_id, entry.previous
            if previous and previous.workspace_id != workspace:
                moves.append((number, place_code(previous.workspace_id)))
            places.append(place_code(workspace))
        else:
            places.append(place_code(INSIGHTS) if type(entry) is Revised else 0)
    ends, codes = list(accumulate(map(len, blocks))), struct.pack(f"<{len(places)}I", *places)
    size = sum(map(len, texts))
    outline = msgspec.msgpack.encode(
        _Outline(batch.head, batch.written_at, batch.answers, size, ends, codes, moves)
    )
    return b"".join([len(outline).to_bytes(_LENGTH_BYTES), outline, *blocks])


class Packed:
    def __init__(self, packed: bytes) -> None:
        view, end = memoryview(packed), _LENGTH_BYTES + int.from_bytes(packed[:_LENGTH_BYTES])
        self._outline, self._blocks = _decode_outline(view[_LENGTH_BYTES:end]), view[end:]
        self.size, self.head = self._outline.size, self._outline.head
        self.length = len(self._outline.places) // 4
        self.first_seq = self.head.seq - self.length + 1

    def batch(self) -> Batch:
        outline, entries = self._outline, list[Entry]()
        for number in range(len(outline.block_ends)):
            entries += _entries.decode_lines(self._block(number))
        return Batch(outline.head, outline.written_at, entries, outline.answers)

    def numbers_in(self, codes: Collection[int]) -> list[int]:
        """Of the entries that were in one of these places, before or after."""
        places = struct.unpack(f"<{self.length}I", self._outline.places)
        found = list(compress(count(), map(codes.__contains__, places)))
        moved = [number for number, code in self._outline.moves if code in codes]
        return sorted({*found, *moved}) if moved else found

    def entries(self, numbers: Iterable[int]) -> list[Entry]:
        entries: list[Entry] = []
        for block, wanted in groupby(numbers, lambda number: number // _BLOCK):
            lines = bytes(self._block(block)).split(b"\n")
            entries += [_entries.decode(lines[number % _BLOCK]) for number in wanted]
        return entries

    def _block(self, number: int) -> Any:
        ends = self._outline.block_ends
        return cramjam.zstd.decompress(self._blocks[ends[number - 1] if number else 0 : ends[number]])

"""The event ids that are remembered, in two forms.

An index in two generations finds one by its hash. The changelog of `state` has them again in blocks, in the
order of the log. So the ids outlive the log's entries, also for a worker that starts with an empty disk.

The table `state` itself has only a label for each block, from which the sequencer can tell when the block has
expired. The exception is a block of format 1's events, which is kept whole because the changelog lacks it.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

import cramjam

from tailwatch.pipeline.access.places import PLACE_BYTES
from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.log.entries import Batch
from tailwatch.pipeline.log.identity import ID_HASH_BYTES
from tailwatch.pipeline.sequencing.sequencer import Accepted, Sighting
from tailwatch.tables.storage.database import Table

Ids = Sequence[tuple[bytes, bytes]]
"""Hashes of event ids, each with its packed sighting."""

# BLOCKS, the global_seq of the last event -> that event's sighting as the label, then all the ids under zstd
BLOCKS = b"i"

_SIGHTING = struct.Struct(f">qqq{PLACE_BYTES}s")
_ID = struct.Struct(f"{ID_HASH_BYTES}s{_SIGHTING.size}s")
# A block of this many ids always fits one record of the changelog.
_IDS_A_BLOCK = 4096


def ids_in(batch: Batch, events: list[Accepted]) -> Ids:
    first, pack = batch.head.events - len(events) + 1, _SIGHTING.pack
    return [
        (each.id_hash, pack(each.event.global_seq, each.event.stamp, nth, each.place))
        for nth, each in enumerate(events, first)
    ]


def as_blocks(ids: Ids, whole: bool = True) -> list[tuple[bytes, bytes]]:
    """The items for the changelog, or if not `whole`, just their labels."""
    blocks = []
    for at in range(0, len(ids), _IDS_A_BLOCK):
        some = ids[at : at + _IDS_A_BLOCK]
        label = some[-1][1]
        packed = bytes(cramjam.zstd.compress(b"".join(chain.from_iterable(some)), 1)) if whole else b""
        blocks.append((BLOCKS + int_key(read_sighting(label).global_seq), label + packed))
    return blocks


def label_of(block: bytes) -> bytes:
    return block[: _SIGHTING.size]


def from_block(block: bytes) -> Ids:
    return list(_ID.iter_unpack(cramjam.zstd.decompress(block[_SIGHTING.size :])))


def read_sighting(stored: bytes) -> Sighting:
    return Sighting(*_SIGHTING.unpack_from(stored))


def blocks_between(state: Table, after: int, last: int) -> Iterator[tuple[bytes, bytes]]:
    return state.scan(BLOCKS + int_key(after + 1), BLOCKS + int_key(last + 1))


def last_expired(
    blocks: Iterable[tuple[bytes, bytes]], is_kept: Callable[[Sighting], bool], most: int
) -> int:
    """The last global_seq of the leading blocks whose ids have all expired, or 0.

    It stops after about `most` ids.
    """
    global_seq, first = 0, None
    for key, block in blocks:
        last = read_sighting(block)
        first = first or last.ordinal
        if is_kept(last) or last.ordinal - first > most:
            break
        global_seq = int_from_key(key[len(BLOCKS) :])
    return global_seq

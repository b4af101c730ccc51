"""What the workers' shards store about their own number."""

import msgspec
from msgspec import Struct

from tailwatch.tables.storage.database import Table

LAYOUT_KEYS = b"L"
LAYOUT_KEY, _LAST_MOVE = LAYOUT_KEYS + b"layout", LAYOUT_KEYS + b"move"


class Layout(Struct, frozen=True):
    """How many shards the data has. Every shard's state holds a copy, and shard 0's is the latest."""

    version: int
    """It rises with each change to this record. At 0 nothing is stored yet, and `shards` is a guess."""
    shards: int
    moving_to: int = 0
    """The new number, while the data is being moved. No shard runs meanwhile."""
    is_level: bool = False
    """Whether that move has brought all shards to one position, so that keys may have left them."""

    def as_write(self) -> tuple[bytes, bytes]:
        return LAYOUT_KEY, msgspec.json.encode(self)


class Move(Struct, array_like=True):
    """The last change of the layout, as it concerns one shard."""

    version: int
    log_start: int
    """The offset in its partition of the deliveries topic before which all runs have moved to the state."""

    def as_write(self) -> tuple[bytes, bytes]:
        return _LAST_MOVE, msgspec.json.encode(self)


def read_layout(state: Table) -> Layout | None:
    stored = state.get(LAYOUT_KEY)
    return None if stored is None else msgspec.json.decode(stored, type=Layout)


def read_last_move(state: Table) -> Move | None:
    stored = state.get(_LAST_MOVE)
    return None if stored is None else msgspec.json.decode(stored, type=Move)

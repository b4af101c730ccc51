"""What a store remembers of being restored. Positions after the backup are then given out a second time."""

from pathlib import Path

from msgspec import Struct

from tables.formats import StorageError

STAGING = "restoring"
"""While a data_dir has this folder, the store in it is not whole."""


class Restore(Struct, array_like=True):
    salt: bytes
    """Random. It sets what comes after this restore apart from what was lost."""
    made_at: int
    seq: int
    """The last entry in the backup."""
    delivered: dict[str, int]
    """The last delivery in the backup, by incarnation."""


def check_not_restoring(data_dir: Path) -> None:
    if (data_dir / STAGING).exists():
        raise StorageError(
            f"a restore into {data_dir} has not finished; wait, or run tailwatch restore again"
        )

"""What a store remembers about being restored from a backup."""

from msgspec import Struct

from tailwatch.pipeline.basics.times import format_time


class Restore(Struct, array_like=True):
    """One restore. The positions and seqs after the backup are used again, for different entries."""

    salt: bytes
    """Random bytes that tell cursors made after the restore from those made before it."""
    made_at: int
    global_seq: int
    """The last entry in the backup."""
    delivered: dict[str, int]
    """The seq of the last delivery in the backup, by incarnation."""

    def describe(self) -> str:
        return f"the store was restored from a backup of {format_time(self.made_at)}"

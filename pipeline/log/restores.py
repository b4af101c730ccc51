"""What a store remembers of being restored. Positions after the backup are then given out a second time."""

from msgspec import Struct

from tailwatch.pipeline.basics.times import format_time


class Restore(Struct, array_like=True):
    salt: bytes
    """Random. It sets what comes after this restore apart from what was lost."""
    made_at: int
    global_seq: int
    """The last entry in the backup."""
    delivered: dict[str, int]
    """The last delivery in the backup, by incarnation."""

    def describe(self) -> str:
        return f"the store was restored from a backup of {format_time(self.made_at)}"

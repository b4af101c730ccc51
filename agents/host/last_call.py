"""A note of the subscription that a shard is running, which outlives the process.

It is a memory-mapped file: writing it takes no system call, and the kernel keeps it however the process ends.
"""

import mmap
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import msgspec

from tailwatch.pipeline.subscriptions.supervisor import Step

PROCESS = uuid4().hex
"""Names this run of the program."""

_SIZE = 256
_encode = msgspec.msgpack.Encoder().encode


class Place(NamedTuple):
    """One call to one subscription."""

    incarnation: str
    step: Step
    position: int
    """In the log; for `storing`, among the subscription's deliveries."""


class Death(NamedTuple):
    process: str
    place: Place | None
    """None if it was running no subscription of this shard."""


def _path(data_dir: Path, shard: int) -> Path:
    return data_dir / f"last-call-{shard}"


class LastCall:
    """The file holds the name of the process, one byte with the length of the place, and the place."""

    def __init__(self, data_dir: Path, shard: int) -> None:
        self._path = _path(data_dir, shard)
        with self._path.open("w+b") as file:
            file.write(PROCESS.encode().ljust(_SIZE, b"\0"))  # not sparse, or a full disk would be a SIGBUS
            file.flush()
            self._memory = mmap.mmap(file.fileno(), _SIZE)

    def note(self, place: Place | None) -> None:
        """The length is written last, so a death in the middle of this blames nobody."""
        memory, at = self._memory, len(PROCESS)
        memory[at] = 0
        if place:
            encoded = _encode(place)
            memory[at + 1 : at + 1 + len(encoded)] = encoded
            memory[at] = len(encoded)

    def remove(self) -> None:
        self._memory.close()
        self._path.unlink(missing_ok=True)


def read_death(data_dir: Path, shard: int) -> Death | None:
    """What an earlier process left behind, if it ended during a careful run."""
    at = len(PROCESS)
    try:
        noted = _path(data_dir, shard).read_bytes()
        process, place = noted[:at].decode(), noted[at + 1 : at + 1 + noted[at]]
        death = Death(process, msgspec.msgpack.decode(place, type=Place) if place else None)
    except (FileNotFoundError, IndexError, ValueError):  # a power cut may leave anything
        return None
    return None if process == PROCESS else death


def forget_death(data_dir: Path, shard: int) -> None:
    _path(data_dir, shard).unlink(missing_ok=True)

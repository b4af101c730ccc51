"""A note of the subscription that a shard is running, which outlives the process.

The note is a memory-mapped file. Writing it takes no system call, so it is cheap enough to write before every
call to a subscription, and the kernel keeps it however the process ends.
"""

import mmap
import struct
from pathlib import Path
from typing import NamedTuple, get_args
from uuid import uuid4

from tailwatch.pipeline.subscriptions.supervisor import Step

PROCESS = uuid4().hex
"""Names this run of the program."""

_STEPS: tuple[Step, ...] = get_args(Step)
_STEP_NUMBERS = {step: number for number, step in enumerate(_STEPS, 1)}
_CALL = struct.Struct("<Bq64p")
"""The step's number, or 0 between calls; the position; and the subscription's incarnation."""
_CALL_AT = len(PROCESS)
_pack_call = _CALL.pack_into


class Place(NamedTuple):
    """One call to one subscription."""

    incarnation: str
    step: Step
    position: int
    """The entry's global_seq or, for `storing`, the delivery's seq."""


class Death(NamedTuple):
    """Where a process was when it died."""

    process: str
    place: Place | None
    """None if it was running no subscription of this shard."""


def _path(data_dir: Path, shard: int) -> Path:
    return data_dir / f"last-call-{shard}"


class LastCall:
    """One shard's note. The file holds the name of the process, and then the call that is under way."""

    def __init__(self, data_dir: Path, shard: int) -> None:
        self._path = _path(data_dir, shard)
        with self._path.open("w+b") as file:
            # Every byte is written, since a sparse file would raise SIGBUS on a full disk.
            file.write(PROCESS.encode() + bytes(_CALL.size))
            file.flush()
            self._memory = mmap.mmap(file.fileno(), 0)

    def note(self, incarnation: str, step: Step, position: int) -> None:
        _pack_call(self._memory, _CALL_AT, _STEP_NUMBERS[step], position, incarnation.encode())

    def clear(self) -> None:
        self._memory[_CALL_AT] = 0

    def remove(self) -> None:
        self._memory.close()
        self._path.unlink(missing_ok=True)


def read_death(data_dir: Path, shard: int) -> Death | None:
    """Return what an earlier process left behind, if it did not stop this shard cleanly."""
    try:
        noted = _path(data_dir, shard).read_bytes()
        step, position, incarnation = _CALL.unpack_from(noted, _CALL_AT)
        place = Place(incarnation.decode(), _STEPS[step - 1], position) if step else None
        death = Death(noted[:_CALL_AT].decode(), place)
    except (FileNotFoundError, IndexError, ValueError, struct.error):  # a power cut may leave anything
        return None
    return None if death.process == PROCESS else death


def forget_death(data_dir: Path, shard: int) -> None:
    _path(data_dir, shard).unlink(missing_ok=True)

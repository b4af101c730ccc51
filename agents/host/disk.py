"""Detect a full or damaged disk, and help to recover from it."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from tailwatch.tables.storage.faults import fault_in
from tailwatch.tables.storage.formats import StorageError

ROOM_BYTES = 64 * 1024 * 1024
"""Enough to open every database, which writes out what was in memory."""
_SET_ASIDE = "damaged"
_POLL_SECONDS = 0.25


async def watch_disk(data_dir: Path) -> None:
    """Run until a database in `data_dir` reports a fault, and raise that."""
    while (fault := fault_in(data_dir)) is None:
        await asyncio.sleep(_POLL_SECONDS)
    raise fault


def set_aside(database: Path) -> Path:
    """Move a damaged database away. Only the latest is kept, so that a failing disk does not fill up."""
    aside = database.with_name(_SET_ASIDE)
    drop_set_aside(database.parent)
    try:
        if database.exists():
            database.rename(aside)
    except OSError as error:
        raise StorageError(
            f"{database} is damaged, and cannot be set aside: {error}; replace the disk"
        ) from None
    return aside


def drop_set_aside(data_dir: Path) -> None:
    shutil.rmtree(data_dir / _SET_ASIDE, ignore_errors=True)


def has_room(data_dir: Path) -> bool:
    """Check by allocating a file, since the free space says nothing of quotas."""
    try:
        data_dir.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(data_dir).free < ROOM_BYTES:
            return False  # do not take, even briefly, the little that is left
        with tempfile.TemporaryFile(dir=data_dir) as file:
            os.posix_fallocate(file.fileno(), 0, ROOM_BYTES)
    except OSError:
        return False
    return True

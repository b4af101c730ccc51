"""Classify RocksDB's errors, so that a host can tell a full disk from a damaged database."""

import errno
import os
from pathlib import Path

from tailwatch.tables.storage.formats import StorageError

_NO_ROOM = [os.strerror(each) for each in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
_DAMAGE = ("Corruption", os.strerror(errno.ENOENT), os.strerror(errno.EIO))


class DiskError(StorageError):
    """A fault of the disk or of the files under `path`."""

    path: Path


class DiskFullError(DiskError):
    """A write failed for lack of space or quota."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"the disk is full: cannot write to {path}: {cause}")
        self.path = path


class DamagedError(DiskError):
    """A database's files are corrupt, missing or unreadable."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged: {cause}")
        self.path = path


_first_faults: dict[Path, DiskError] = {}


def storage_error(
    path: Path, doing: str, error: Exception | str, may_be_damaged: bool = True
) -> StorageError:
    """Classify an error by its text, which is all that rocksdict gives. Record it for `fault_in`."""
    fault: DiskError
    if any(text in str(error) for text in _NO_ROOM):
        fault = DiskFullError(path, error)
    elif may_be_damaged and any(text in str(error) for text in _DAMAGE):
        fault = DamagedError(path, error)
    else:
        return StorageError(f"cannot {doing} {path}: {error}")
    _first_faults.setdefault(path.parent, fault)
    return fault


def fault_in(data_dir: Path) -> DiskError | None:
    """The first fault of any database in the directory, even if only a request or a sink met it."""
    return _first_faults.get(data_dir)

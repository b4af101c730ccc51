"""Refuse to open a data_dir while a backup is being restored into it."""

from pathlib import Path

from tailwatch.tables.storage.formats import StorageError

STAGING = "restoring"
"""While a data_dir has this folder, the store in it is incomplete."""


def check_not_restoring(data_dir: Path) -> None:
    if (data_dir / STAGING).exists():
        raise StorageError(
            f"a restore into {data_dir} has not finished; wait, or run tailwatch restore again"
        )

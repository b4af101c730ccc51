"""The sign that a backup is being put into a data_dir."""

from pathlib import Path

from tailwatch.tables.storage.formats import StorageError

STAGING = "restoring"
"""While a data_dir has this folder, the store in it is not whole."""


def check_not_restoring(data_dir: Path) -> None:
    if (data_dir / STAGING).exists():
        raise StorageError(
            f"a restore into {data_dir} has not finished; wait, or run tailwatch restore again"
        )

"""The version of everything that is stored: RocksDB directories, and each record of an internal topic.

A release reads every earlier format, and writes only its own.
"""

from tailwatch.pipeline.log import entries

FORMAT = entries.FORMAT
FORMAT_MARK = bytes([FORMAT])
"""The first byte of a record."""


class StorageError(Exception):
    """Stored data cannot be used as it is. The message says why, and what to do."""


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise StorageError(
            f"{what} has format {version}, but this release reads only up to {FORMAT}; run a newer Tailwatch"
        )

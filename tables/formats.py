"""The version of everything that is stored: RocksDB directories, and each record of an internal topic.

What is written follows the format in the log's head, which is raised once every worker can read the new one.
"""

FORMAT = 1
"""The newest that this release reads, and can write."""
_agreed = 1


class StorageError(Exception):
    """Stored data cannot be used as it is. The message says why, and what to do."""


def check_format(version: int, what: str) -> None:
    if version > FORMAT:
        raise StorageError(
            f"{what} has format {version}, but this release reads only up to {FORMAT}; run a newer Tailwatch"
        )


def agree_on(version: int) -> None:
    global _agreed
    check_format(version, "the log")
    _agreed = version


def format_mark() -> bytes:
    """The first byte of a record."""
    return bytes([_agreed])

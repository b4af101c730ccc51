"""Notice that a file has changed."""

from pathlib import Path

POLL_SECONDS = 0.25


class Watched:
    """A watched file. A change counts once two polls agree, so that a half-written file is not read."""

    def __init__(self, path: Path | None, is_read: bool = False) -> None:
        """Unless the caller reads it now, it counts as changed: it may have, since the start."""
        self._path = path
        self._seen: object = self._look()
        self._read: object = self._seen if is_read else None

    def has_changed(self) -> bool:
        before, self._seen = self._seen, self._look()
        changed = self._seen == before != self._read
        if changed:
            self._read = self._seen
        return changed

    def _look(self) -> object:
        if self._path is None:
            return None
        try:
            status = self._path.stat()
        except OSError as error:
            return error.errno
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

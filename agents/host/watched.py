"""Notice that a file has changed."""

from contextlib import suppress
from pathlib import Path

from tailwatch.config.includes import Inclusion
from tailwatch.config.settings import read_inclusion
from tailwatch.pipeline.basics.errors import TailwatchError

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

    @property
    def is_as_read(self) -> bool:
        """Whether it is still as it was when `has_changed` last said so."""
        return self._look() == self._read

    def read_again(self) -> None:
        """Count it as changed, whatever it looks like."""
        self._read = None

    def _look(self) -> object:
        return self._path and _status(self._path)


class WatchedConfiguration(Watched):
    """A watched configuration, with whichever files its `include` matches at the time."""

    def __init__(self, path: Path | None) -> None:
        self._inclusion, self._inclusion_from = Inclusion(), object()
        super().__init__(path)

    def _look(self) -> object:
        if self._path is None:
            return None
        status = _status(self._path)
        try:
            # The patterns are those of the file as it is, even if that was refused for lack of a match.
            if status != self._inclusion_from:
                self._inclusion, self._inclusion_from = Inclusion(), status
                with suppress(TailwatchError):  # loading the configuration reports it
                    self._inclusion = read_inclusion(self._path)
            return status, [(path, _status(path)) for path in self._inclusion.files(self._path)]
        except TailwatchError as error:
            return status, error.message


def _status(path: Path) -> object:
    """This follows links, so it changes when Kubernetes points a ConfigMap's `..data` at a new folder."""
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

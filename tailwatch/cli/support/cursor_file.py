"""Keep a subscriber's cursor in a file from one run to the next."""

import os
from pathlib import Path

from tailwatch.cli.support.options import refusal
from tailwatch.config.text import read_text


class CursorFile:
    """A file that holds one cursor, and is replaced atomically."""

    def __init__(self, path: Path) -> None:
        """Read the cursor, and check that the file can be written before any delivery is printed."""
        self._path = Path(os.path.realpath(path))
        self._draft = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        try:
            exists = self._path.exists()
            if exists and not self._path.is_file():
                raise refusal(f"the cursor file {path} is not a regular file")
            self._draft.touch()
            self._draft.unlink()
        except OSError as error:
            raise refusal(f"cannot write the cursor file {path}: {error.strerror}") from None
        self.cursor = (read_text(path, "cursor file").strip() or None) if exists else None

    def save(self, cursor: str) -> None:
        """Sync before renaming. Otherwise a power cut could empty the file and restart the subscriber."""
        try:
            with self._draft.open("w") as draft:
                draft.write(f"{cursor}\n")
                draft.flush()
                os.fsync(draft.fileno())
            self._draft.replace(self._path)
        finally:
            self._draft.unlink(missing_ok=True)

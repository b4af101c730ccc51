"""Bounded, read-only access to what lies under a runtime's root.

Paths come from listing directories. An id is only ever compared with the names found, never joined to a path.
"""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

T = TypeVar("T")
SECONDS = 5
_ENTRIES = 200_000
_FILE_BYTES = 32 * 1024 * 1024
# Opening must not block on a named pipe, nor follow a link that has replaced the file since it was checked.
_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class NotResumableError(Exception):
    """The session cannot be resumed. The message goes to the API's caller, so it names no path."""


class Root:
    """One search of a runtime's folder, which stays inside it and within limits of time and size."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self.gap: str | None = None
        """Why a search that found nothing may have missed the session."""
        self._entries, self._deadline = 0, time.monotonic() + SECONDS

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def folders(self, folder: Path) -> list[Path]:
        return [folder / entry.name for entry in self._list(folder) if _is_folder(entry)]

    def names(self, folder: Path) -> list[str]:
        return [entry.name for entry in self._list(folder)]

    def file(self, path: Path) -> Path | None:
        """Return the real path of a regular, non-empty file inside the root, or else None."""
        try:
            real = self._inside(path)
            status = real.stat() if real else None
        except OSError as error:
            self._note(error)
            return None
        return real if status and stat.S_ISREG(status.st_mode) and status.st_size else None

    def text(self, path: Path) -> str:
        return b"".join(self._lines(path)).decode(errors="replace")

    def document(self, path: Path, shape: type[T]) -> T | None:
        content = b""
        if file := self._open(path):
            with file:
                content = file.read(_FILE_BYTES)
        self._count_bytes(len(content))
        try:
            return msgspec.json.decode(content, type=shape)
        except _UNREADABLE:
            return None

    def records(self, path: Path, shape: type[T]) -> Iterator[T]:
        """Yield the JSON lines that have this shape, and skip others, such as a half-written last line."""
        for line in self._lines(path):
            try:
                yield msgspec.json.decode(line, type=shape)
            except _UNREADABLE:
                continue

    def _lines(self, path: Path) -> Iterator[bytes]:
        size = 0
        if file := self._open(path):
            with file:
                while line := file.readline(_FILE_BYTES - size):
                    self._step()
                    size += len(line)
                    yield line
        self._count_bytes(size)

    def _open(self, path: Path) -> BinaryIO | None:
        real = self.file(path)
        if real is None:
            return None
        try:
            return open(real, "rb", opener=lambda name, flags: os.open(name, flags | _FLAGS))
        except OSError as error:
            self._note(error)
            return None

    def _list(self, folder: Path) -> list[os.DirEntry[str]]:
        """List a folder in reverse order of name, which is newest first where names are dates."""
        entries = []
        try:
            if real := self._inside(folder):
                with os.scandir(real) as listing:
                    for entry in listing:
                        self._step()
                        entries.append(entry)
        except OSError as error:
            self._note(error)
        return sorted(entries, key=lambda entry: entry.name, reverse=True)

    def _inside(self, path: Path) -> Path | None:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self.path):
            return real
        self.gap = "a link that leads out of the root was not followed"
        return None

    def _step(self) -> None:
        self._entries += 1
        if self._entries > _ENTRIES or self.is_late():
            raise NotResumableError("cannot tell: the search of the root reached its limit")

    def _count_bytes(self, size: int) -> None:
        if size >= _FILE_BYTES:
            self.gap = "a file was too large to read"

    def _note(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            self.gap = "part of the root could not be read"


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link counts as a folder here. Its target is checked when it is listed."""
    return entry.is_symlink() or entry.is_dir(follow_symlinks=False)

"""Append deliveries to a file, as JSON Lines."""

import asyncio
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from agents.sinks.base import Outgoing

_LINE_START = b'{"deliveryId":'
_BLOCK = 64 * 1024
# Several sinks may name one file, and must not mend each other's unfinished lines.
_writing = threading.Lock()


class FileSink:
    """The file is opened for each batch, so it may be rotated at any time."""

    def __init__(self, path: Path, wants_late: bool) -> None:
        self.wants_late = wants_late
        self._path = path

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        await asyncio.to_thread(self._append, b"".join(each.delivery + b"\n" for each in outgoing))

    async def close(self) -> None:
        pass

    def _append(self, lines: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        is_regular = self._path.is_file() or not self._path.exists()  # it may be /dev/stdout or a pipe
        with _writing, self._path.open("a+b" if is_regular else "ab") as file:
            if is_regular:
                _mend_last_line(file)
            file.write(lines)
            file.flush()
            if is_regular:
                os.fsync(file.fileno())


def _mend_last_line(file: BinaryIO) -> None:
    """Remove a delivery that a crash cut short: it is about to be sent again. Other text is kept."""
    size = start = file.seek(0, os.SEEK_END)
    while start > 0:
        begin = file.seek(max(0, start - (1 if start == size else _BLOCK)))
        newline = file.read(start - begin).rfind(b"\n")
        start = begin + newline + 1
        if newline >= 0:
            break
    if start == size:
        return
    file.seek(start)
    if _LINE_START.startswith(file.read(len(_LINE_START))):
        file.truncate(start)
    else:
        file.write(b"\n")

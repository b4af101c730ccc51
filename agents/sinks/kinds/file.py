"""Append deliveries to a file, as JSON Lines."""

import asyncio
import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.kinds.threads import in_own_thread
from tailwatch.agents.sinks.text.cloudevent import as_json
from tailwatch.config.sinks import FileSinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing

_LINE_START = b'{"deliveryId":'
_BLOCK = 64 * 1024


class FileSink(Sink):
    """Appends to a file. It opens the file for each shipment, so the file may be rotated at any time."""

    takes_partial_rows = True

    def __init__(self, settings: FileSinkSettings) -> None:
        super().__init__(settings)
        self._path = settings.path

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        lines = b"".join(as_json(each) + b"\n" for each in outgoing)
        if not await asyncio.to_thread(self._append_if_regular, lines):
            # It is /dev/stdout or a pipe, which blocks for as long as nobody reads it.
            await in_own_thread(lambda: self._append(lines, is_regular=False))

    def _append_if_regular(self, lines: bytes) -> bool:
        if is_regular := self._path.is_file() or not self._path.exists():
            self._append(lines, is_regular=True)
        return is_regular

    def _append(self, lines: bytes, is_regular: bool) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b" if is_regular else "ab") as file:
            # Several sinks and workers may share a file. The lock keeps one from cutting off another's line.
            with suppress(OSError):  # some devices and file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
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

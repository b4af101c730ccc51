"""The embedded host's audit log: a file of JSON Lines for each day."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from tailwatch.agents.audit.trail import AuditTrail
from tailwatch.pipeline.basics.times import format_time
from tailwatch.runtime.clock import wall_clock


class FileAudit(AuditTrail):
    """Appends to the day's file, and deletes the files that are past retention."""

    def __init__(self, folder: Path, retention: int) -> None:
        super().__init__()
        self._folder, self._retention = folder, retention
        self._current: Path | None = None

    async def append(self, lines: Sequence[bytes]) -> None:
        await asyncio.to_thread(self._append, b"\n".join(lines) + b"\n", wall_clock())

    def _append(self, text: bytes, now: int) -> None:
        path = self._path(now)
        if path != self._current:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            oldest = self._path(max(0, now - self._retention))
            for expired in [each for each in self._folder.glob("audit-*.jsonl") if each < oldest]:
                expired.unlink()
        with path.open("a+b") as file:
            if path != self._current and file.tell():
                file.seek(-1, os.SEEK_END)
                text = text if file.read(1) == b"\n" else b"\n" + text  # after a line that a crash cut short
            self._current = None
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        self._current = path

    def _path(self, time: int) -> Path:
        return self._folder / f"audit-{format_time(time)[:10]}.jsonl"

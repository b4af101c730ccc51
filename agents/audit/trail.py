"""Write audit records durably, many at a time."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.errors import TailwatchError

_WRITE_SECONDS = 10
log = logging.getLogger(__name__)


class AuditRecord(Struct, rename="camel"):
    """One audited request. It holds hashes and names, never a query's text, a parameter or a token."""

    time: str
    operation: str
    address: str | None
    actor: str | None = None
    subscription: str | None = None
    owner: str | None = None
    """The subscription's principal, where the actor is a member of that team, or an operator."""
    insight: str | None = None
    query_hash: str | None = None
    policy_hash: str | None = None
    grants_hash: str | None = None
    as_of_seq: int | None = None
    index_generations: dict[str, str] = {}
    outcome: str = "ok"
    """This is "ok", or an error's code."""
    status: int = 200
    count: int = 1
    """This is more than one where the record stands for many similar refusals, or repeats of a read."""
    audit_version: int = 1


class AuditTrail(ABC):
    """An audit log. The records that arrive during one write all go into the next."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._last_write: asyncio.Task[bool] | None = None
        """The latest write. While there are lines it has yet to begin, and will take them all."""
        self._writing = asyncio.Lock()

    async def record(self, record: AuditRecord) -> None:
        """Return once the record is durable, or raise, so that nothing is served without an audit."""
        if not await asyncio.shield(self.note(record)):
            raise TailwatchError("unavailable", "the audit log cannot be written")

    def note(self, record: AuditRecord) -> asyncio.Task[bool]:
        """Queue a record without waiting. The task's result says whether it was written."""
        line = msgspec.json.encode(record)
        if self._last_write is None or not self._lines:
            self._last_write = asyncio.create_task(self._write())
        self._lines.append(line)
        return self._last_write

    async def close(self) -> None:
        if self._last_write:
            await asyncio.wait([self._last_write], timeout=2)

    @abstractmethod
    async def append(self, lines: Sequence[bytes]) -> None: ...

    async def _write(self) -> bool:
        async with self._writing:
            lines, self._lines = self._lines, []
            try:
                await asyncio.wait_for(self.append(lines), _WRITE_SECONDS)
            except Exception as error:
                log.error("%d audit records could not be written: %r", len(lines), error)
                return False
            return True

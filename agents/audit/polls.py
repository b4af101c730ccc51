"""Decide which requests of a poll get an audit record.

A console asks the same question every few seconds, which is much like holding a stream open. So the first
request is recorded, and then one an hour, with a count of those since the last record.
"""

import time
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from tailwatch.agents.audit.trail import AuditRecord

_SECONDS = 3600
_MOST_POLLS = 10_000
"""Beyond this, the poll with the oldest record is forgotten, so its next request is recorded."""


class Polls:
    """The reads that were recorded lately, each with when it is next due and how often it was repeated."""

    def __init__(self) -> None:
        self._recent: dict[bytes, tuple[float, int]] = {}

    async def audit(self, record: AuditRecord, url: str, write: Callable[[], Awaitable[None]]) -> None:
        """Call `write`, unless the same caller read the same URL lately, under the same rights."""
        asked = url, record.actor, record.address, record.owner, record.policy_hash, record.grants_hash
        key, now = blake2b(ascii(asked).encode(), digest_size=16).digest(), time.monotonic()
        due, repeats = self._recent.get(key, (now, 0))
        if now < due:
            self._recent[key] = due, repeats + 1
            return
        record.count = repeats + 1
        await write()
        self._recent.pop(key, None)
        self._recent[key] = now + _SECONDS, 0
        if len(self._recent) > _MOST_POLLS:
            del self._recent[next(iter(self._recent))]

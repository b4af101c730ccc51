"""Temporary state for ad-hoc streams and one-off queries. It goes to disk only when it is large."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.ordering import int_key, prefix_end
from tailwatch.tables.state.cached_state import CachedState
from tailwatch.tables.storage.database import Database, Writes
from tailwatch.tables.storage.memory import MIB

_STATE = "state"
_CACHE_ENTRIES = 4096
_CACHE_BYTES = 8 * MIB
"""Both limits are for one reader. Writing out more at once would block for too long."""


class Loan:
    """One reader's state: a small cache, over its own prefix in the spill's database."""

    _has_grown: bool

    def __init__(self, spill: "Spill", principal: str, quota: int) -> None:
        self._spill, self._principal, self._quota = spill, principal, quota
        self._begin()

    def keep_small(self) -> None:
        """Call this after each step. It raises `resource_limit` if the principal has too much on disk."""
        if self.state.is_full:
            self.write_out()
        if self._has_grown:
            self._has_grown = False
            if self._spill.on_disk[self._principal] > self._quota:
                raise self._refusal()

    def clear(self) -> None:
        """Forget all the state. `state` and `prefix` are new afterwards."""
        # The cache and its parts refer to each other, and Python's collector would come for them too late.
        for part in list(self.state.parts.values()):
            part.evict()
        if self.has_spilled:
            self._spill.delete_range(self.prefix, prefix_end(self.prefix))
            self._spill.on_disk -= Counter({self._principal: self._on_disk})
        self._begin()

    def _begin(self) -> None:
        self.prefix = int_key(next(self._spill.numbers))
        self.state = CachedState(self._spill.table, _CACHE_ENTRIES)
        self.state.room = _CACHE_BYTES
        self.has_spilled = self._has_grown = False
        self._on_disk = 0

    def write_out(self) -> None:
        """Move all the state to disk."""
        state = self.state
        state.room = 0  # so that draining empties the cache too
        writes, growth = state.drain(), 0
        state.room = _CACHE_BYTES
        for key, value in writes:
            former = state.table.get(key) if self.has_spilled else None
            growth += _stored_size(key, value) - _stored_size(key, former)
        self._spill.write(writes)
        self._on_disk += growth
        self._spill.on_disk[self._principal] += growth
        self.has_spilled, self._has_grown = True, self._has_grown or growth > 0

    def _refusal(self) -> TailwatchError:
        error = TailwatchError(
            "resource_limit",
            f"the state of this principal's streams and queries takes more than {self._quota:,} bytes of "
            "disk; close some, narrow their where, or raise quotas.spill_bytes",
        )
        error.retryable = self._on_disk <= self._quota
        return error


class Spill:
    """The database that all readers' state overflows into. It is deleted at each start and stop."""

    def __init__(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)
        self.database = Database(path, (_STATE,), "scratch")
        self.table = self.database[_STATE]
        self.numbers = count()
        """Each user takes one of these as the prefix of its keys."""
        self.on_disk: Counter[str] = Counter()
        """Each principal's bytes, before compression."""

    @contextmanager
    def lend(self, principal: str, quota: int) -> Iterator[Loan]:
        loan = Loan(self, principal, quota)
        try:
            yield loan
        finally:
            loan.clear()

    def write(self, writes: Writes) -> None:
        self.database.write({_STATE: writes})

    def delete_range(self, start: bytes, stop: bytes) -> None:
        self.database.delete_range(_STATE, start, stop)

    def close(self) -> None:
        self.database.close()
        shutil.rmtree(self.database.path, ignore_errors=True)


def _stored_size(key: bytes, value: bytes | None) -> int:
    return 0 if value is None else len(key) + len(value)

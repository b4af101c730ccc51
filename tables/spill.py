"""State for ad-hoc streams and one-off queries. It goes to disk only when it is large, and is never kept."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pipeline.ordering import int_key, prefix_end
from tables.cached_state import CachedState
from tables.database import Database
from tables.memory import budget

_STATE = "state"
_CACHE_ENTRIES = 4096


class Loan:
    """One reader's part of the spill."""

    def __init__(self, database: Database, prefix: bytes, room: Callable[[], int]) -> None:
        self._room = room
        self.prefix = prefix
        self.state = CachedState(database[_STATE], _CACHE_ENTRIES)
        self.has_spilled = False
        self._database = database

    def keep_small(self) -> None:
        self.state.room = self._room()
        if self.state.is_full:
            self._database.write({_STATE: self.state.drain()})
            self.has_spilled = True


class Spill:
    def __init__(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)
        self._database = Database(path, (_STATE,), "scratch")
        self._numbers = count()
        self._lent = 0

    @contextmanager
    def lend(self) -> Iterator[Loan]:
        loan = Loan(self._database, int_key(next(self._numbers)), self._room_for_each)
        self._lent += 1
        try:
            yield loan
        finally:
            self._lent -= 1
            if loan.has_spilled:
                self._database.delete_range(_STATE, loan.prefix, prefix_end(loan.prefix))

    def _room_for_each(self) -> int:
        return budget().stream_state // max(self._lent, 1)

    def close(self) -> None:
        self._database.close()
        shutil.rmtree(self._database.path, ignore_errors=True)

"""An index of the log that is kept in two tables, so that retention need not delete its keys one by one.

New keys go to the newer table. Once every key of the older one has expired, that table is emptied with one
range delete, and the two change roles. So a key stays for up to twice its retention, and readers must ignore
the expired ones.
"""

from tailwatch.tables.storage.database import Database, Table
from tailwatch.tables.storage.marks import mark_writes, read_mark

META = "meta"


class Generations:
    """The two tables of one index. The table `meta` records which is the newer, and since when."""

    def __init__(self, database: Database, names: tuple[str, str]) -> None:
        self._database, self._names = database, names
        self._turns_mark, self._since_mark = f"{names[0]} turns", f"{names[0]} since"
        self._emptied: list[str] = []
        self.reload()

    def reload(self) -> None:
        meta = self._database[META]
        self._turns = read_mark(meta, self._turns_mark) or 0
        self._since = read_mark(meta, self._since_mark) or 0
        """The older table has the keys of entries up to this global_seq, and the newer one the rest."""
        self.newer, self._older = self._names[::-1] if self._turns % 2 else self._names

    def tables_after(self, position: int) -> list[Table]:
        """The tables that may have keys of entries after a position, the newer first."""
        names = [self.newer, self._older] if position < self._since else [self.newer]
        return [self._database[name] for name in names]

    def expire(self, position: int, head: int) -> None:
        """Note that the keys of the entries up to `position` have expired. The log ends at `head`."""
        if position >= self._since:
            marks = mark_writes({self._turns_mark: self._turns + 1, self._since_mark: head})
            emptied = [self._older, self.newer] if position >= head else [self._older]
            self._database.write({META: marks}, emptied=emptied)
            self._emptied = list({*self._emptied, *emptied})
            self.reload()

    def take_emptied(self) -> list[str]:
        """The tables that were emptied since the last call. Compacting them frees their space at once."""
        emptied, self._emptied = self._emptied, []
        return emptied

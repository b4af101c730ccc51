"""The tables of a backtest, in a temporary RocksDB, so that its state may outgrow memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tailwatch.pipeline.log.entries import Batch, Resource
from tailwatch.pipeline.sequencing.sequencer import Accepted
from tailwatch.tables.log.event_ids import ids_in
from tailwatch.tables.log.generations import META
from tailwatch.tables.log.inventory import IDS, STATE, InventoryTables, state_writes
from tailwatch.tables.state.cached_state import CachedState
from tailwatch.tables.storage.database import Database

_OPERATORS = "operators"


class Scratch(InventoryTables):
    """The resources, event ids and operator state of one backtest. It stores no log."""

    def __init__(self) -> None:
        self._directory = TemporaryDirectory(prefix="tailwatch-")
        self._database = Database(Path(self._directory.name), (STATE, *IDS, META, _OPERATORS), "scratch")
        self.state = CachedState(self._database[_OPERATORS])
        self._deleted: dict[bytes, Resource] = {}
        """What the last batch with events deleted."""
        super().__init__(self._database)

    def append(self, batch: Batch, events: list[Accepted]) -> None:
        spilled = self.state.drain() if self.state.is_full else ()
        self._database.write(
            {STATE: state_writes(batch, events), self._ids.newer: ids_in(batch, events), _OPERATORS: spilled}
        )
        self.note_appended(batch, events)
        if events:
            self._deleted = {
                each.key: each.event.resource for each in events if each.event.operation == "deleted"
            }

    def deleted_resource(self, key: bytes) -> Resource | None:
        return self._deleted.get(key)

    def close(self) -> None:
        self._database.close()
        self._directory.cleanup()

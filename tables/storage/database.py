"""A RocksDB directory, as named tables of bytes that are written together or not at all."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import rocksdict

from tailwatch.tables.storage.faults import storage_error
from tailwatch.tables.storage.formats import FORMAT, StorageError, check_format
from tailwatch.tables.storage.options import Durability as Durability
from tailwatch.tables.storage.options import Usage, table_options

Writes = Sequence[tuple[bytes, bytes | None]]
"""Keys with their new values. A value of None deletes the key."""

_FORMAT_KEY = b"format"


def _write_options(durability: Durability) -> Any:
    options: Any = rocksdict.WriteOptions()  # its stubs declare the properties as methods
    options.sync = durability == "machine"
    options.disable_wal = durability == "scratch"
    options.memtable_insert_hint_per_batch = True
    return options


def _present_tables(path: Path) -> list[str]:
    if (path / "CURRENT").exists():
        return rocksdict.Rdict.list_cf(str(path))
    if any(each.suffix in (".sst", ".log") for each in path.iterdir()):  # RocksDB might start afresh
        raise OSError("Corruption: it has data, but no file CURRENT")
    return []


class Table:
    """One column family, for reading. Writes go through `Database.write`."""

    def __init__(self, family: rocksdict.Rdict, path: Path) -> None:
        self._path = path
        self._family: Any = family

    def get(self, key: bytes) -> bytes | None:
        try:
            value: bytes | None = self._family.get(key)
        except Exception as error:
            raise storage_error(self._path, "read", error) from None
        return value

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        """Look up several keys in one call, which is quicker than a call for each."""
        try:
            values: list[bytes | None] = self._family.get(keys)
        except Exception as error:
            raise storage_error(self._path, "read", error) from None
        return values

    def scan(
        self, start: bytes, stop: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """Yield the items with start <= key < stop. rocksdict's own iterator bounds are wrong in raw mode."""
        cursor = self._family.iter()
        if not reverse:
            cursor.seek(start)
        elif stop is None:
            cursor.seek_to_last()
        else:
            cursor.seek_for_prev(stop)
            if cursor.valid() and cursor.key() == stop:
                cursor.prev()
        advance = cursor.prev if reverse else cursor.next
        while cursor.valid():
            key = cursor.key()
            if key < start or (stop is not None and key >= stop):
                return
            yield key, cursor.value()
            advance()
        self._check(cursor)

    def seeker(self) -> Callable[[bytes], bytes | None]:
        """Return a function that finds the last key before a given one. Its calls share one iterator."""
        cursor = self._family.iter()

        def key_before(stop: bytes) -> bytes | None:
            cursor.seek_for_prev(stop)
            if cursor.valid() and cursor.key() == stop:
                cursor.prev()
            if cursor.valid():
                return bytes(cursor.key())
            self._check(cursor)
            return None

        return key_before

    def finder(self) -> Callable[[bytes], tuple[bytes, bytes] | None]:
        """Return a function that finds the first item at or after a key. Its calls share one iterator."""
        cursor = self._family.iter()
        last: bytes | None = None

        def item_from(start: bytes) -> tuple[bytes, bytes] | None:
            nonlocal last
            if last is not None and last < start:
                # The next item is often the answer, and a step is much quicker than a seek.
                cursor.next()
                last = cursor.key() if cursor.valid() else None
                if last is not None and last >= start:
                    return last, cursor.value()
            cursor.seek(start)
            if not cursor.valid():
                last = None
                self._check(cursor)
                return None
            key: bytes = cursor.key()
            last = key
            return key, cursor.value()

        return item_from

    def _check(self, cursor: Any) -> None:
        try:
            cursor.status()  # a cursor also turns invalid on a read error
        except Exception as error:
            raise storage_error(self._path, "read", error) from None

    def close(self) -> None:
        self._family = None


class Database:
    """An open RocksDB directory. It refuses one of a newer stored format."""

    def __init__(
        self, path: Path, tables: Iterable[str], durability: Durability, usages: Mapping[str, Usage] = {}
    ) -> None:
        self.path = path
        self._upkeep, self._is_closed = threading.Lock(), False
        names = list(tables)
        is_new = not os.path.exists(path)  # noqa: PTH110  Path's raises if it may not look
        try:
            path.mkdir(parents=True, exist_ok=True)
            families = {
                name: table_options(durability, usages.get(name, Usage()))
                for name in {*names, *_present_tables(path)}
            }
            self._db = rocksdict.Rdict(
                str(path), table_options(durability, Usage()), column_families=families
            )
        except Exception as error:  # rocksdict raises nothing narrower
            hint = "; is another Tailwatch using this data_dir?" if "/LOCK" in str(error) else ""
            raise storage_error(path, "open", f"{error}{hint}", may_be_damaged=not is_new) from None
        try:
            self.format = self._stored_format()
            """The first write upgrades this, so a directory that is only read keeps its format."""
        except StorageError:
            self._close()
            raise
        self._write_options = _write_options(durability)
        self._unsynced = _write_options("process" if durability == "machine" else durability)
        self._unlogged = _write_options("scratch")
        self._tables = {name: Table(self._db.get_column_family(name), path) for name in names}
        self._handles = {name: self._db.get_column_family_handle(name) for name in names}

    def __getitem__(self, name: str) -> Table:
        return self._tables[name]

    def write(self, writes: Mapping[str, Writes], sync: bool = True, emptied: Iterable[str] = ()) -> None:
        """Empty some tables and write to others, atomically. Without `sync` it never waits for the disk."""
        self._commit(self._batch(writes, emptied), self._write_options if sync else self._unsynced)

    def load(self, writes: Mapping[str, Writes]) -> None:
        """Write in bulk, without the write-ahead log. Until `flush`, a crash may lose any part of it."""
        self._commit(self._batch(writes), self._unlogged)

    def clear(self, *names: str) -> None:
        """Empty the named tables, or all if none is named."""
        self.write({}, emptied=names or self._tables)

    def flush(self) -> None:
        """Write the memtables to disk.

        Another thread may call this, `purge` and `compact`. They release the GIL, and `close` waits for them.
        """
        with self._upkeep:
            for name in () if self._is_closed else (*self._tables, "default"):
                try:
                    self._db.get_column_family(name).flush()
                except Exception as error:
                    raise storage_error(self.path, "write to", error) from None

    def purge(self, name: str) -> None:
        """Remove a table's overwritten values from the disk.

        All tables are flushed first, because they share the write-ahead log, which also holds those values.
        """
        self.flush()
        self.compact(name)

    def compact(self, name: str) -> None:
        """Rewrite a table's files, without what has been deleted or overwritten."""
        options: Any = rocksdict.CompactOptions()
        options.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        with self._upkeep:
            try:
                if not self._is_closed:
                    self._db.get_column_family(name).compact_range(None, None, options)
            except Exception as error:
                raise storage_error(self.path, "write to", error) from None

    def checkpoint(self, path: Path) -> None:
        """Copy the database as it is now, with hard links where possible."""
        try:
            rocksdict.Checkpoint(self._db).create_checkpoint(str(path))
        except Exception as error:
            raise StorageError(f"cannot make a checkpoint of {self.path}: {error}") from None

    def delete_range(self, name: str, start: bytes, stop: bytes) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        batch.delete_range(start, stop, self._handles[name])
        self._commit(batch, self._write_options)

    def close(self) -> None:
        with self._upkeep:
            self._is_closed = True
        for table in self._tables.values():
            table.close()
        self._handles.clear()
        self._close()

    def _close(self) -> None:
        try:
            self._db.close()
        except Exception as error:
            # Closing flushes, which can fail. The write-ahead log has every write, so the fault is only
            # recorded.
            storage_error(self.path, "close", error)

    def _batch(self, writes: Mapping[str, Writes], emptied: Iterable[str] = ()) -> rocksdict.WriteBatch:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for name in emptied:
            for last, _ in self._tables[name].scan(b"", reverse=True):
                batch.delete_range(b"", last + b"\0", self._handles[name])
                break
        for name, items in writes.items():
            batch.set_default_column_family(self._handles[name])
            # Sorted keys are quicker to insert. The sort is stable, so a key's last write still wins.
            for key, value in sorted(items, key=itemgetter(0)):
                if value is None:
                    del batch[key]
                else:
                    batch[key] = value
        return batch

    def _commit(self, batch: rocksdict.WriteBatch, options: Any) -> None:
        try:
            if self.format < FORMAT:
                batch.put(_FORMAT_KEY, str(FORMAT).encode(), self._db.get_column_family_handle("default"))
            self._db.write(batch, options)
        except Exception as error:
            raise storage_error(self.path, "write to", error) from None
        self.format = FORMAT

    def _stored_format(self) -> int:
        try:
            stored: Any = self._db.get(_FORMAT_KEY)
            if stored is None:
                self._db[_FORMAT_KEY] = str(FORMAT).encode()
        except Exception as error:
            raise storage_error(self.path, "open", error) from None
        if stored is None:
            return FORMAT
        check_format(int(stored), str(self.path))
        return int(stored)

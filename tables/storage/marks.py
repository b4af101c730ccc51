"""Numbers that a host stores together with a write, such as its offset in a topic."""

from collections.abc import Mapping

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.tables.storage.database import Table, Writes

_MARKS = b"m"


def read_mark(table: Table, name: str) -> int | None:
    stored = table.get(_MARKS + name.encode())
    return None if stored is None else int_from_key(stored)


def mark_writes(marks: Mapping[str, int]) -> Writes:
    return [(_MARKS + name.encode(), int_key(value)) for name, value in marks.items()]

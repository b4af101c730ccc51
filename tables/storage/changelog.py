"""Convert a table's writes to the records of a compacted topic, and back.

The first byte of a record's key says which kind it is:

    _WHOLE, key            -> the value of an item that fits one record
    _PART, digest, number  -> one part of a larger item's key and value
    _JOIN, digest          -> the number of parts; it follows them

A large item's records are named by a digest, because its key may be too long as well. So that such an item
can be deleted later, the table keeps a note under `SPLIT_NOTES` of which key each digest stands for.
"""

from collections.abc import Iterable
from hashlib import blake2b

from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.tables.storage.database import Table, Writes
from tailwatch.tables.storage.formats import FORMAT, FORMAT_MARK, check_format
from tailwatch.tables.storage.frames import FRAME_BYTES

Records = list[tuple[bytes, bytes | None]]

_WHOLE, _PART, _JOIN = b"k", b"p", b"j"
SPLIT_NOTES = b"~"


class Changelog:
    """The encoder and decoder of one table's changelog."""

    def __init__(self, topic: str, table: Table) -> None:
        self._topic = topic
        self._split = {
            note[4:]: int.from_bytes(note[:4]) for _, note in table.scan(SPLIT_NOTES, prefix_end(SPLIT_NOTES))
        }
        """How many parts each split item has."""
        self._parts: dict[bytes, bytes] = {}

    @property
    def is_between_items(self) -> bool:
        """Whether no item is half read, so that a consumer may stop here and resume from its offset."""
        return not self._parts

    def encode(self, writes: Writes) -> tuple[Records, Writes]:
        """Return the records, and the notes that must be written to the table together with `writes`."""
        records: Records = []
        notes: Records = []
        for key, value in writes:
            if value is not None and len(key) + len(value) <= FRAME_BYTES and key not in self._split:
                records.append((_WHOLE + key, FORMAT_MARK + value))  # the usual case, for speed
                continue
            large = len(key) + len(value or b"") > FRAME_BYTES
            if large or key in self._split:
                self._encode_split(key, value if large else None, records, notes)
            if not large:
                records.append(whole_record(key, value))
        return records, notes

    def notes_for(self, writes: Writes) -> Writes:
        """Like `encode`, for a copy of the table whose writes someone else has put in the changelog."""
        split = self._split
        large = {key for key, value in writes if len(key) + len(value or b"") > FRAME_BYTES}
        if not (large or split):
            return []
        return self.encode([each for each in writes if each[0] in large or each[0] in split])[1]

    def decode(self, records: Iterable[tuple[bytes, bytes | None]]) -> Writes:
        writes: Records = []
        for key, value in records:
            if value is not None and key[0] == _WHOLE[0] and value[0] <= FORMAT:
                writes.append((key[1:], value[1:]))  # the usual case, for speed
                continue
            if value is not None:
                check_format(value[0], f"a record of {self._topic}")
                value = value[1:]
            kind, rest = key[:1], key[1:]
            if kind == _WHOLE:
                writes.append((rest, value))
            elif kind == _JOIN:
                writes += self._forget(rest) if value is None else self._join(rest, int.from_bytes(value))
            elif value is None:
                self._parts.pop(rest, None)  # compaction may have taken the record that would have joined it
            else:
                self._parts[rest] = value
        return writes

    def _encode_split(self, key: bytes, value: bytes | None, records: Records, notes: Records) -> None:
        digest, had = _digest(key), self._split.pop(key, 0)
        body = b"" if value is None else len(key).to_bytes(4) + key + value
        parts = [FORMAT_MARK + body[at : at + FRAME_BYTES] for at in range(0, len(body), FRAME_BYTES)]
        if parts and not had and len(key) <= FRAME_BYTES:
            records.append((_WHOLE + key, None))
        for number in range(max(had, len(parts))):
            records.append(
                (_PART + digest + number.to_bytes(4), parts[number] if number < len(parts) else None)
            )
        records.append((_JOIN + digest, FORMAT_MARK + len(parts).to_bytes(4) if parts else None))
        notes.append(self._note(key, len(parts)))

    def _join(self, digest: bytes, count: int) -> Records:
        parts = [self._parts.pop(digest + number.to_bytes(4), None) for number in range(count)]
        if None in parts:
            return []  # compaction has taken them, so a later version of the item follows
        body = b"".join(part or b"" for part in parts)
        key_end = 4 + int.from_bytes(body[:4])
        key = body[4:key_end]
        return [(key, body[key_end:]), self._note(key, count)]

    def _forget(self, digest: bytes) -> Records:
        key = next((key for key in self._split if _digest(key) == digest), None)
        return [] if key is None else [(key, None), self._note(key, 0)]

    def _note(self, key: bytes, count: int) -> tuple[bytes, bytes | None]:
        if count:
            self._split[key] = count
        else:
            self._split.pop(key, None)
        return SPLIT_NOTES + _digest(key), count.to_bytes(4) + key if count else None


def whole_record(key: bytes, value: bytes | None) -> tuple[bytes, bytes | None]:
    """Encode an item that is known to fit one record."""
    return _WHOLE + key, None if value is None else FORMAT_MARK + value


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=16).digest()

"""Dead letters, and the table in which the embedded host keeps them."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice, takewhile

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord
from tailwatch.pipeline.sequencing.sequencer import Reject
from tailwatch.tables.storage.database import Table, Writes

# _LETTERS: id -> Letter        _KNOWN: a record's digest -> nothing        _NEXT: the next id
_LETTERS, _KNOWN, _NEXT = b"l", b"k", b"n"
_EXPIRED_AT_ONCE = 1000


class Letter(Struct, array_like=True):
    """A rejected record, with the cause."""

    id: int
    rejected_at: int
    cause: str
    record: PlainRecord
    size: int
    """The size of the value before it was truncated."""
    truncated: bool

    @property
    def is_gap(self) -> bool:
        """Whether it stands for records that were never read. No real letter lacks both value and fault."""
        return self.record.value is None and self.record.fault is None

    @property
    def place(self) -> str:
        record = self.record
        if record.topic is None or record.offset is None:
            return record.place
        return f"{record.topic}:{record.partition}:{record.offset}"


_decode = msgspec.msgpack.Decoder(Letter).decode


class LetterTable:
    """Finds stored dead letters, and prepares the writes that add and delete them."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def starting_at(self, first: int) -> Iterator[Letter]:
        stored = self._table.scan(_LETTERS + int_key(first), prefix_end(_LETTERS))
        return (_decode(value) for _, value in stored)

    def additions(self, rejects: Sequence[Reject], wall: int) -> Writes:
        """The writes that add these rejects, less known ones: a file may be read again at every start."""
        if not rejects:
            return ()
        number = int_from_key(self._table.get(_NEXT) or int_key(0))
        writes: dict[bytes, bytes | None] = {}
        for reject in rejects:
            letter = _letter(number, wall, reject)
            known = _known_key(letter)
            if known not in writes and self._table.get(known) is None:
                writes |= {known: b"", _LETTERS + int_key(number): msgspec.msgpack.encode(letter)}
                number += 1
        return [*writes.items(), (_NEXT, int_key(number))]

    def removals(self, rejected_before: int) -> Writes:
        """The writes that delete some of the letters that are too old."""
        expired = takewhile(lambda letter: letter.rejected_at < rejected_before, self.starting_at(0))
        return [
            (key, None)
            for letter in islice(expired, _EXPIRED_AT_ONCE)
            for key in (_LETTERS + int_key(letter.id), _known_key(letter))
        ]


def _letter(number: int, wall: int, reject: Reject) -> Letter:
    record = msgspec.convert(reject.record, PlainRecord, from_attributes=True)
    value = record.value
    size = len(value or b"")
    kept = replace(record, value=value and value[:MAX_RECORD_BYTES], place=_storable(record.place))
    kept.fault = kept.fault and _storable(kept.fault)
    return Letter(number, wall, _storable(reject.cause), kept, size, size > MAX_RECORD_BYTES)


def _storable(text: str) -> str:
    """Escape what UTF-8 cannot encode, which a file's name may contain."""
    return text.encode(errors="backslashreplace").decode()


def _known_key(letter: Letter) -> bytes:
    return _KNOWN + blake2b(msgspec.msgpack.encode(letter.record), digest_size=16).digest()

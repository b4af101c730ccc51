"""The half of sequencing that needs no state, so that any worker can do it, and its form between workers.

A record is prepared only if its meaning is certain. Any other stays as it came, and the sequencer decodes it:
a reject, whose bytes the dead letter needs; a record that is skipped; an agent-session event; a delete of
Kessel's or Debezium's; a row that refers to stored values. So the log is the same whoever prepares what.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.decoding.prepared import Prepared, PreparedChange, PreparedState
from tailwatch.pipeline.decoding.records import PlainRecord, Record, UnreadableError, without_timestamp
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.sequencing.sequencer import SequencerSettings


class _Unprepared(Struct, array_like=True, tag=0, gc=False):
    record: PlainRecord


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[PreparedChange | PreparedState | _Unprepared]).decode
_decode_resource = msgspec.json.Decoder(Resource).decode


def prepare(records: Sequence[Record], settings: SequencerSettings) -> list[Record]:
    """Return the records in the same order, each as a `Prepared` record if it can be one."""
    return [
        record if type(record) is PreparedChange else _prepare_other(record, settings)
        for record in settings.with_usual_prepared(records)
    ]


def _prepare_other(record: Record, settings: SequencerSettings) -> Record:
    source = settings.source_of(record)
    if isinstance(record, Prepared) or source.kind == "sessions":
        return record
    try:
        report = source.decode(without_timestamp(record))
        return (report and report.prepared(record)) or record
    except UnreadableError:
        return record


def encode_records(records: Sequence[Record]) -> bytes:
    """Encode any records, without compression. The sequencer need not decode the JSON that is inside."""
    return _encode([record if type(record) is PreparedChange else _for_travel(record) for record in records])


def _for_travel(record: Record) -> PreparedState | _Unprepared:
    if type(record) is PreparedState:
        return replace(record, resource=msgspec.json.encode(record.resource))
    return _Unprepared(msgspec.convert(record, PlainRecord, from_attributes=True))


def decode_records(encoded: bytes) -> list[Record]:
    """Decode what `encode_records` wrote."""
    records: list[Any] = _decode(encoded)
    for at, record in enumerate(records):
        if type(record) is _Unprepared:
            records[at] = record.record
        elif type(record) is PreparedState:
            record.resource = _decode_resource(record.resource)
    return records

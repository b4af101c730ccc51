"""Read a file whose bare values belong to a declared source, and so may have fields of any name."""

import msgspec
from msgspec import Raw

from tailwatch.files.dump import bare_record, read_object
from tailwatch.files.stream import ObjectReader
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sources.base import Source

_OF_A_DUMP = {
    "topic",
    "partition",
    "offset",
    "tstype",
    "ts",
    "timestamp",
    "broker",
    "headers",
    "key",
    "payload",
    "value",
}
_read_members = msgspec.json.Decoder(dict[str, Raw]).decode


def reader_for(route: str | None, source: Source | None = None) -> ObjectReader:
    """Take an object for a dumped record only if it names a topic, and has no field that a dump lacks.

    With `source`, a bare value gets its own time as its timestamp, by which files are merged.
    """

    def read(text: bytes, place: str) -> PlainRecord:
        names = _read_members(text).keys()
        if "topic" in names and names <= _OF_A_DUMP and names & {"payload", "offset"}:
            return read_object(text, place)
        record = bare_record(text, place)
        record.topic = route
        record.timestamp = source.time_of(record) if source else None
        return record

    return read_object if route is None else read

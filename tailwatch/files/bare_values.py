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


def _is_dumped(members: dict[str, Raw]) -> bool:
    """A dump has only its tool's fields. One that has lost its topic is known by a value in a string."""
    names = members.keys()
    if not names <= _OF_A_DUMP:
        return names >= {"topic", "partition", "offset", "payload"}
    if "topic" in names:
        return bool(names & {"payload", "offset"})
    return names >= {"key", "payload"} and bytes(members["payload"]).startswith((b'"{', b"null"))


def reader_for(route: str | None, source: Source | None = None) -> ObjectReader:
    """Return a reader that takes an object for a bare value of `route`, unless it is clearly from a dump.

    With `source`, a bare value gets its own time as its timestamp, by which files are merged.
    """

    def read(text: bytes, place: str) -> PlainRecord:
        if _is_dumped(_read_members(text)):
            return read_object(text, place)
        record = bare_record(text, place)
        record.topic = route
        record.timestamp = source.time_of(record) if source else None
        return record

    return read_object if route is None else read

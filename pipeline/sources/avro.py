"""Read Avro in Confluent's wire format: a zero byte, the schema's id in four bytes, and then the datum."""

import math
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any

import msgspec

from tailwatch.pipeline.decoding.records import MAX_NESTING, UnreadableError
from tailwatch.pipeline.sources.logical_types import Convert, decimal_number, for_avro, timestamp_text

_HEADER_BYTES = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def schema_id(framed: bytes | None) -> int | None:
    """The id of the schema of a key or value, or None if it is not in the wire format."""
    if framed and framed[0] == 0 and len(framed) >= _HEADER_BYTES:
        return int.from_bytes(framed[1:_HEADER_BYTES])
    return None


class AvroSchema:
    """A writer's schema, with which a datum is read as plain JSON."""

    def __init__(self, texts: Sequence[str]) -> None:
        """`texts` has the schemas that it refers to, and then the schema itself."""
        import fastavro

        self._read = fastavro.schemaless_reader
        named: dict[str, Any] = {}
        converters: dict[str, Convert | None] = {}
        try:
            for text in texts:
                self._parsed = fastavro.parse_schema(msgspec.json.decode(text), named)
                self._convert = for_avro(self._parsed, converters)
        except Exception as error:  # fastavro's errors have no common base
            raise UnreadableError(f"is not valid Avro: {str(error)[:200]}") from None

    def read(self, framed: bytes) -> Any:
        stream = BytesIO(framed[_HEADER_BYTES:])
        try:
            datum = self._read(stream, self._parsed, None)
        except Exception as error:  # whatever the wrong bytes happen to cause
            cause = str(error)[:200] or type(error).__name__
            raise UnreadableError(f"the bytes do not fit Avro schema {schema_id(framed)}: {cause}") from None
        if stream.read(1):
            raise UnreadableError(f"the bytes are longer than a datum of Avro schema {schema_id(framed)}")
        return _plain(self._convert(datum) if self._convert else datum, MAX_NESTING)


def _plain(value: Any, depth: int) -> Any:
    """Convert what fastavro makes of Avro's own logical types, and whatever else JSON lacks."""
    if depth < 0:
        raise UnreadableError(f"the value nests deeper than {MAX_NESTING} levels")
    match value:
        case None | str() | int():
            return value
        case dict():
            return {name: _plain(each, depth - 1) for name, each in value.items()}
        case list():
            return [_plain(each, depth - 1) for each in value]
        case float():
            return value if math.isfinite(value) else str(Decimal(value))  # as Connect's JSON spells them
        case bytes():
            return b64encode(value).decode()
        case Decimal():
            return decimal_number(value)
        case datetime():
            return timestamp_text((value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _MICROSECOND * 1000)
        case date() | time():
            return value.isoformat().removesuffix("000")
    return str(value)

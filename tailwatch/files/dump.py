"""Read Kafka records as `kcat -C -J` and `rpk` dump them, and tell such a dump from a bare event.

`dump_line` writes kcat's form. A dump that cannot be used is rejected with the commands that make a good one.
"""

import re
from itertools import chain
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from tailwatch.pipeline.decoding.records import Headers, PlainRecord, Record, UnreadableError

_NOT_UTF_8 = (
    "the text is not UTF-8; save the file as UTF-8, or convert it: iconv -f WINDOWS-1252 -t UTF-8 FILE"
)
_GOOD_DUMPS = (
    "dump the topic with `kcat -b BROKER -t TOPIC -C -e -J`, with `rpk topic consume TOPIC --offset :end`, "
    "or with `kafka-console-consumer --bootstrap-server BROKER --topic TOPIC --from-beginning "
    "--property print.timestamp=true --property print.partition=true --property print.offset=true "
    "--property print.headers=true --property print.key=true`"
)
_OTHER_DUMP = f"a Kafka record in the form of a tool that Tailwatch does not read; {_GOOD_DUMPS}"
_BARE_DELETE = (
    "the value is empty, as that of a delete is, but the record lacks the key or the headers that say "
    f"what was deleted; {_GOOD_DUMPS}"
)
_EMPTY_VALUE = re.compile(
    rb'\{\s*(?:"schema"\s*:.*,\s*"payload"\s*:\s*(?:\{\s*\}|"\{\}")\s*)?\}|"\{\}"', re.DOTALL
)
_LONGEST_EMPTY_VALUE = 256
_ABSENT = Raw()
_KCAT_FIELDS = {"topic", "partition", "offset", "tstype", "ts", "broker", "headers", "key", "payload"}
_RPK_ORIGIN = {"topic", "partition", "offset", "timestamp"}
_RPK_FIELDS = {*_RPK_ORIGIN, "headers", "key", "value"}

_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class _Untouched(Struct, gc=False, forbid_unknown_fields=True):
    """A line exactly as kcat wrote it, which can be decoded in one pass."""

    topic: str
    payload: str | None
    partition: _Int64 | None = None
    offset: _Int64 | None = None
    tstype: str | None = None
    ts: _Int64 | None = None
    broker: int | None = None
    headers: tuple[str | None, ...] = ()
    key: str | None = None


class _Fields(Struct, gc=False):
    """Any JSON object. The fields that show whether it is a dump are kept as raw JSON."""

    topic: Raw = _ABSENT
    partition: Raw = _ABSENT
    offset: Raw = _ABSENT
    ts: Raw = _ABSENT
    headers: Raw = _ABSENT
    key: Raw = _ABSENT
    payload: Raw = _ABSENT
    value: Raw = _ABSENT
    timestamp: Raw = _ABSENT
    Offset: Raw = _ABSENT
    Value: Raw = _ABSENT
    schemaVersion: Raw = _ABSENT


class _RpkHeader(Struct, gc=False, forbid_unknown_fields=True):
    key: str
    value: Raw = _ABSENT


class _Origin(Struct, gc=False):
    topic: str | None = None
    partition: int | None = None
    payload: Raw = _ABSENT
    schemaVersion: Raw = _ABSENT


_read_origin = msgspec.json.Decoder(_Origin).decode
_read_untouched = msgspec.json.Decoder(_Untouched).decode
_read_fields = msgspec.json.Decoder(_Fields).decode
_read_members = msgspec.json.Decoder(dict[str, Raw]).decode
_read_headers = msgspec.json.Decoder(list[Raw] | dict[str, Raw] | None).decode
_read_rpk_headers = msgspec.json.Decoder(list[_RpkHeader]).decode
_read_string = msgspec.json.Decoder(str).decode
_read_topic = msgspec.json.Decoder(str | None).decode
_read_number = msgspec.json.Decoder(_Int64 | None, strict=False).decode


def dump_line(record: Record) -> bytes:
    """Return the record as one line of a dump. Missing fields are left out, except the key and payload."""
    fields: dict[str, object] = {
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
    }
    if record.timestamp is not None:
        fields.update(tstype="create", ts=record.timestamp)
    if record.headers:
        fields["headers"] = list(chain.from_iterable((name, _quote(value)) for name, value in record.headers))
    fields = {name: value for name, value in fields.items() if value is not None}
    return msgspec.json.encode({**fields, "key": _quote(record.key), "payload": _quote(record.value)}) + b"\n"


def read_object(text: bytes, place: str) -> PlainRecord:
    """Return the record in one JSON object. Any other text raises DecodeError or RecursionError."""
    if text.startswith(b'{"topic"') and (record := _untouched_record(text, place)):
        return record
    fields = _read_fields(text)
    if fields.Offset and fields.Value:
        return PlainRecord(text, place=place, fault=_OTHER_DUMP)
    if fields.schemaVersion or not (
        fields.topic or fields.partition or fields.offset or fields.ts or fields.headers or fields.key
    ):
        return bare_record(text, place)
    try:
        if fields.payload:
            return _edited_record(fields, fields.payload, _number(fields.ts, "ts"), place)
        # A dump without a value is taken for a tombstone, so it must have only its tool's fields.
        names = _read_members(text).keys()
        if names <= _KCAT_FIELDS:
            return _edited_record(fields, _ABSENT, _number(fields.ts, "ts"), place)
        if _RPK_ORIGIN <= names <= _RPK_FIELDS:
            return _edited_record(fields, fields.value, _number(fields.timestamp, "timestamp"), place)
        if fields.value and (fields.offset or (fields.topic and bytes(fields.value).startswith(b'"{'))):
            raise UnreadableError(_OTHER_DUMP)
    except UnreadableError as error:
        return PlainRecord(text, place=place, fault=str(error))
    except (msgspec.DecodeError, UnicodeError):  # the syntax is valid, so a string's bytes are at fault
        return PlainRecord(text, place=place, fault=_NOT_UTF_8)
    return bare_record(text, place)


def skim_object(text: bytes, place: str) -> PlainRecord:
    """A quicker `read_object`, for a caller that needs only the topic and the partition."""
    try:
        origin = _read_origin(text)
    except (msgspec.DecodeError, UnicodeError):
        return read_object(text, place)
    if origin.schemaVersion or (origin.topic is None and origin.partition is None):
        return PlainRecord(None)
    if origin.payload:
        return PlainRecord(None, topic=origin.topic, partition=origin.partition)
    return read_object(text, place)


def bare_record(text: bytes, place: str) -> PlainRecord:
    return checked(PlainRecord(text, place=place))


def checked(record: PlainRecord) -> PlainRecord:
    """Give the record a fault if the way in which it was dumped or saved has made it unusable."""
    value = record.value
    if not value or value.startswith(b"\0"):  # the decoder knows Avro, which begins with a zero byte
        return record
    if not _is_utf_8(value):
        record.fault = _NOT_UTF_8
    elif (
        len(value) <= _LONGEST_EMPTY_VALUE
        and record.topic is None  # the tools that print the topic leave nothing out
        and not (record.key and record.headers)
        and _EMPTY_VALUE.fullmatch(value)
    ):
        record.fault = _BARE_DELETE
    return record


def _untouched_record(text: bytes, place: str) -> PlainRecord | None:
    try:
        line = _read_untouched(text)
    except (msgspec.DecodeError, UnicodeError):
        return None
    headers = []
    flat = iter(line.headers)
    for name in flat:
        value = next(flat, ...)
        if name is None or value is ...:
            return None
        headers.append((name, None if value is None else value.encode()))
    return PlainRecord(
        None if line.payload is None else line.payload.encode(),
        None if line.key is None else line.key.encode(),
        headers or (),
        line.ts,
        line.topic,
        line.partition,
        line.offset,
        place,
    )


def _edited_record(fields: _Fields, value: Raw, timestamp: int | None, place: str) -> PlainRecord:
    try:
        topic = _read_topic(fields.topic) if fields.topic else None
    except msgspec.DecodeError:
        raise UnreadableError("the dump's `topic` is not a string") from None
    key, headers = _unquote(fields.key), _headers(fields.headers)
    partition, offset = _number(fields.partition, "partition"), _number(fields.offset, "offset")
    return checked(PlainRecord(_unquote(value), key, headers, timestamp, topic, partition, offset, place))


def _number(json: Raw, field: str) -> int | None:
    try:
        number: int | None = _read_number(json) if json else None
    except msgspec.DecodeError:
        unit = " of milliseconds" if field in ("ts", "timestamp") else ""
        cause = f"the dump's `{field}` is not a whole number{unit} that fits 64 bits"
        raise UnreadableError(f"{cause}; {_GOOD_DUMPS}") from None
    return number


def _headers(json: Raw) -> Headers:
    try:
        headers = _read_headers(json) if json else None
        if not headers:
            return ()
        if isinstance(headers, dict):
            return [(name, _unquote(value)) for name, value in headers.items()]
        if bytes(headers[0]).startswith(b"{"):
            return [(each.key, _unquote(each.value)) for each in _read_rpk_headers(json)]
        if len(headers) % 2 == 0:
            pairs = zip(headers[::2], headers[1::2], strict=True)
            return [(_read_string(name), _unquote(value)) for name, value in pairs]
    except msgspec.DecodeError:
        pass
    raise UnreadableError(f"the dump's `headers` are neither as kcat nor as rpk writes them; {_GOOD_DUMPS}")


def _quote(data: bytes | None) -> Raw | None:
    """Like kcat, escape what JSON requires and leave all other bytes as they are, UTF-8 or not."""
    if data is None:
        return None
    return Raw(msgspec.json.encode(data.decode("latin-1")).decode().encode("latin-1"))


def _unquote(json: Raw) -> bytes | None:
    """Return the bytes of a JSON string. A value that a tool such as jq has expanded is kept as JSON."""
    text = bytes(json)
    if text in (b"", b"null"):
        return None
    if not text.startswith(b'"'):
        return text
    if _is_utf_8(text):
        return _read_string(text).encode()
    from json import loads  # unlike msgspec, it lets the stray bytes through

    string: str = loads(text.decode(errors="surrogateescape"))
    return string.encode(errors="surrogateescape")


def _is_utf_8(text: bytes) -> bool:
    if not text.isascii():
        try:
            text.decode()
        except UnicodeError:
            return False
    return True

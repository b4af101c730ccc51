"""The fast path, which prepares a record that is just as Kessel and Debezium usually write it.

Its types are strict, so msgspec makes nearly all the checks. It gives up on anything else, and never rejects
a record: `decoder.py` has the rules, and a record that this module takes gets the same result from them.
"""

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.basics.times import EARLIEST, parse_time
from tailwatch.pipeline.decoding.kessel import Label, classify, read_time, usual_payload
from tailwatch.pipeline.decoding.prepared import PreparedChange
from tailwatch.pipeline.decoding.records import PlainRecord, Record, UnreadableError
from tailwatch.pipeline.decoding.wrapping import unwrap_text
from tailwatch.pipeline.log.entries import JsonObject, kessel_key
from tailwatch.pipeline.log.identity import id_hash

_LARGEST = 32 * 1024
"""A draft prepares records before it knows that it has room for them, so they must be cheap to waste."""


# The fields are in the order in which Kessel writes them, which is the order in which msgspec tries them.
class _Metadata(Struct, kw_only=True, gc=False):
    created_at: str | None = None
    id: str
    labels: list[Label] | None = None
    org_id: str | None = None
    resource_type: str
    updated_at: str | None = None
    workspace_id: str | None = None


class _Reporter(Struct, gc=False):
    """These are in the order of `Reporter`'s fields."""

    reporter_type: str | None = None
    reporter_instance_id: str | None = None
    local_resource_id: str | None = None
    reporter_version: str | None = None
    api_href: str | None = None
    console_href: str | None = None


class _Described(Struct, gc=False):
    metadata: _Metadata
    reporter_data: _Reporter | None = None
    resource_data: Raw = Raw(b"null")


class _Envelope(Struct, kw_only=True, gc=False):
    data: _Described
    id: str | None = None
    subject: str | None = None
    time: str
    type: str
    schemaVersion: Raw = Raw()
    """Only an agent-session event has this."""


_read_envelope = msgspec.json.Decoder(_Envelope).decode
_read_object = msgspec.json.Decoder(JsonObject | None).decode
_encode = msgspec.json.Encoder().encode
_NEWLINE = ord("\n")


def prepare_usual(record: Record) -> PreparedChange | None:
    value, topic = record.value, record.topic
    if not value or len(value) > _LARGEST or (payload := usual_payload(value)) is None:
        return None
    if (type(record) is PlainRecord and record.fault) or (topic and topic.endswith("kessel.tuples")):
        return None
    headers = dict(record.headers)
    if (header := headers.get("operation")) == b"deleted":
        return None
    try:
        envelope = _read_envelope(payload)
        metadata, reporter = envelope.data.metadata, envelope.data.reporter_data
        operation = classify(envelope.type, header)[1]
        event_id = unwrap_text(headers.get("id"), "id header") or envelope.id
        # The data is kept as it came. Decoding it proves that a query will be able to.
        data = bytes(envelope.data.resource_data)
        has_data = _read_object(data) is not None
        time = parse_time(envelope.time)
        created_at = read_time(metadata.created_at, "created_at") if metadata.created_at else None
        updated_at = (
            time if metadata.updated_at == envelope.time else read_time(metadata.updated_at, "updated_at")
        )
    except (msgspec.DecodeError, UnicodeError, UnreadableError):
        return None
    resource_id, resource_type, workspace = metadata.id, metadata.resource_type, metadata.workspace_id or None
    if not (time and resource_id and resource_type and event_id) or operation == "deleted":
        return None
    if envelope.schemaVersion or time == EARLIEST or _NEWLINE in data:
        return None
    if ":" in event_id:  # it may be a position, which a recreated topic uses again
        return None
    return PreparedChange(
        topic,
        record.partition,
        record.offset,
        record.timestamp,
        time,
        event_id,
        operation,
        envelope.type,
        id_hash(event_id),
        kessel_key(resource_id),
        place_key(workspace, resource_type),
        resource_id,
        resource_type,
        workspace,
        metadata.org_id or None,
        created_at,
        updated_at,
        None if reporter is None else _encode(astuple(reporter)),
        None if metadata.labels is None else _encode({label.key: label.value for label in metadata.labels}),
        data if has_data else None,
        metadata.workspace_id == "",
    )

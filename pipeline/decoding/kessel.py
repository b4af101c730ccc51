"""Decode Kessel's outbox records, both in the documented form and in those that Debezium really writes."""

import re
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Raw, Struct
from msgspec.structs import astuple

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.basics.times import EARLIEST, LATEST, parse_time
from tailwatch.pipeline.decoding.prepared import PreparedChange
from tailwatch.pipeline.decoding.records import MAX_NESTING, Record, Report, UnreadableError, excerpt
from tailwatch.pipeline.decoding.wrapping import unwrap_text
from tailwatch.pipeline.log.entries import JsonObject, Operation, Reporter, Resource
from tailwatch.pipeline.log.identity import id_hash

TYPE_PREFIX = "redhat.inventory.resources."
_RELATIONSHIP_PREFIXES = (
    "redhat.inventory.resources-relationship.",
    "redhat.inventory.resources_relationship.",
)
_OPERATIONS: dict[str | None, Operation] = {"created": "created", "updated": "updated", "deleted": "deleted"}
# Matches times as databases, spreadsheets and `date` write them. One without a zone is rejected.
_LOOSE_TIME = re.compile(
    r" *(?P<day>[\d-]{10})[T ](?P<clock>[\d:]{8}(?:\.\d+)?)"
    r" ?(?P<zone>Z|UTC|(?P<hours>[+-]\d\d)(?::?(?P<minutes>\d\d))?)? *",
    re.ASCII | re.IGNORECASE,
).fullmatch

_KEPT_UNLESS_REPORTED = (
    "type",
    "org_id",
    "created_at",
    "updated_at",
    "lazy_reporter",
    "lazy_labels",
    "lazy_data",
)

_Blank = Literal[""] | None
_Id = str | int | None


class Label(Struct, gc=False):
    key: str
    value: Any = None


class _Metadata(Struct, gc=False):
    id: _Id = None
    resource_type: str | None = None
    workspace_id: _Id = None
    org_id: _Id = None
    created_at: str | None = None
    updated_at: str | None = None
    labels: list[Label] | JsonObject | _Blank = None


class _Reporter(Struct, gc=False):
    """The fields must be in the same order as those of `Reporter`."""

    type: _Id = msgspec.field(default=None, name="reporter_type")
    instance_id: _Id = msgspec.field(default=None, name="reporter_instance_id")
    local_resource_id: _Id = None
    version: _Id | float = msgspec.field(default=None, name="reporter_version")
    api_href: str | None = None
    console_href: str | None = None


class Described(Struct, gc=False):
    """The `data` of an envelope, which describes the resource."""

    metadata: _Metadata | _Blank = None
    reporter_data: _Reporter | _Blank = None
    resource_data: JsonObject | _Blank = None


class Envelope(Struct, gc=False):
    """The CloudEvents envelope of a Kessel event."""

    id: _Id = None
    type: str | None = None
    time: str | None = None
    subject: str | None = None
    data: Described | _Blank = None
    # Only an agent-session event has this.
    schemaVersion: Any = UNSET


class _Usual(Struct, gc=False, forbid_unknown_fields=True):
    schema: Raw
    payload: Envelope


class KesselReport(Report, gc=False):
    """In its `resource`, None means that the field was not reported, and keeps its stored value."""

    clears_workspace: bool = False
    """Kessel reports an empty workspace for a resource that no longer has one."""

    def apply_to(self, previous: Resource | None) -> None:
        resource = self.resource
        if previous is None:
            pass
        elif self.operation == "deleted":
            resource = self.resource = previous
        else:
            if resource.workspace_id is None and not self.clears_workspace:
                resource.workspace_id = previous.workspace_id
            for name in _KEPT_UNLESS_REPORTED:
                if getattr(resource, name) is None:
                    setattr(resource, name, getattr(previous, name))
        if self.type is None and resource.type:
            self.type = f"{TYPE_PREFIX}{resource.type}.{self.operation}"

    def prepared(self, record: Record) -> PreparedChange | None:
        resource = self.resource
        if self.operation == "deleted" or not (self.type and resource.type) or ":" in self.event_id:
            return None  # an id with a colon may be a position, which a recreated topic uses again
        return PreparedChange(
            record.topic,
            record.partition,
            record.offset,
            record.timestamp,
            self.time,
            self.event_id,
            self.operation,
            self.type,
            id_hash(self.event_id),
            resource.key(),
            place_key(resource.workspace_id, resource.type),
            resource.id,
            resource.type,
            resource.workspace_id,
            resource.org_id,
            resource.created_at,
            resource.updated_at,
            _json_or_none(resource.reporter),
            _json_or_none(resource.labels),
            _json_or_none(resource.data),
            self.clears_workspace,
        )


read_envelope = msgspec.json.Decoder(Envelope).decode
_read_usual = msgspec.json.Decoder(_Usual).decode
_CLASSIFIED: dict[tuple[str | None, bytes | None], tuple[str | None, Operation]] = {}
_PAYLOAD = b',"payload":{'
_TO_BRACE, _CLOSING_BRACE = len(_PAYLOAD) - 1, ord("}")
_SCHEMAS: dict[int, tuple[bytes, ...]] = {}
"""The beginnings of records, up to the payload, that are known to be valid, by their length."""
_NO_DATA = Described()
_TEXT_OR_NULL = {str, type(None)}
_NO_METADATA = _Metadata()


def usual_payload(value: bytes) -> bytes | None:
    """Cut the payload from `{"schema": ..., "payload": {...}}`, without parsing the schema again.

    Return None for anything that needs a closer look.
    """
    start = value.rfind(_PAYLOAD) + _TO_BRACE
    if not (value.startswith(_SCHEMAS.get(start, ())) or _is_schema(value[:start])):
        return None
    payload = value[start:-1]
    # Removing a byte is several times quicker than counting it.
    brackets = len(payload) - len(payload.replace(b"{", b"").replace(b"[", b""))
    return payload if brackets <= MAX_NESTING and value[-1] == _CLOSING_BRACE else None


def usual_envelope(value: bytes) -> Envelope | None:
    """Decode the `usual_payload`, if there is one and it is an envelope."""
    try:
        envelope = read_envelope(payload) if (payload := usual_payload(value)) else None
    except (msgspec.DecodeError, UnicodeError):
        return None
    return envelope if envelope and envelope.type and envelope.schemaVersion is UNSET else None


def _is_schema(beginning: bytes) -> bool:
    """Whether this is a valid wrapper up to its payload. If so, it is added to `_SCHEMAS`.

    The schema is most of a record's bytes, and a stream has only a few different ones.
    """
    if not beginning.endswith(_PAYLOAD[:-1]):
        return False
    try:
        _read_usual(beginning + b"{}}")
    except (msgspec.DecodeError, UnicodeError):
        return False
    if len(beginning) < 16_384:
        if len(_SCHEMAS) >= 256:
            _SCHEMAS.clear()
        _SCHEMAS[len(beginning)] = (beginning, *_SCHEMAS.get(len(beginning), ())[:7])
    return True


def describes_resource(envelope: Envelope) -> bool:
    """Whether the envelope's `data` has a field that only Kessel's events have."""
    data = envelope.data or _NO_DATA
    if type(data.resource_data) is dict or data.reporter_data:
        return True
    metadata = data.metadata or _NO_METADATA
    return metadata.resource_type is not None or metadata.workspace_id is not None


def decode_kessel(record: Record, envelope: Envelope) -> Report | None:
    """Return the report, or None for an event about a relationship."""
    event_type = envelope.type or None
    if event_type and event_type.startswith(_RELATIONSHIP_PREFIXES):
        return None

    headers = dict(record.headers)
    header = headers.get("operation")
    resource_type, operation = classify(event_type, header)
    data = envelope.data or _NO_DATA
    metadata = data.metadata or _NO_METADATA
    resource_id = (
        (metadata.id if type(metadata.id) is str else _text(metadata.id))
        or (envelope.subject and envelope.subject.rpartition("/")[2])
        or unwrap_text(record.key, "key")
    )
    if not resource_id:
        raise UnreadableError("no resource id in data.metadata.id, the subject or the key")
    resource = Resource(resource_id, metadata.resource_type or resource_type)
    if operation != "deleted":
        _fill_state(resource, metadata, data)
    event_id = unwrap_text(headers.get("id"), "id header") or _text(envelope.id) or _position(record)
    # The envelope's time often equals `updated_at`, which has just been parsed.
    time = resource.updated_at if envelope.time == metadata.updated_at else None
    time = time or event_time(envelope.time, "time", record)
    return KesselReport(
        event_id, event_type, operation, time, resource, None, False, False, metadata.workspace_id == ""
    )


def described_resource(data: Described) -> Resource:
    metadata = data.metadata or _NO_METADATA
    resource = Resource(_text(metadata.id) or "", metadata.resource_type)
    _fill_state(resource, metadata, data)
    return resource


def event_time(text: str | None, field: str, record: Record) -> int:
    time = read_time(text, field)
    if time is None:
        time = record_timestamp(record)
    if time is None:
        raise UnreadableError(f"no usable time: neither `{field}` nor a record timestamp")
    return time


def record_timestamp(record: Record) -> int | None:
    """Return the record's timestamp, or None. Kafka writes -1 for a record that has none."""
    timestamp = record.timestamp
    return timestamp if timestamp is not None and 0 <= timestamp <= LATEST else None


def classify(event_type: str | None, header: bytes | None) -> tuple[str | None, Operation]:
    """The resource type and the operation. They are cached, as a stream has few pairs of type and header."""
    found = _CLASSIFIED.get((event_type, header))
    if found is None:
        found = _classify(event_type, unwrap_text(header, "operation header"))
        if len(_CLASSIFIED) < 1000 and len(event_type or "") + len(header or b"") < 500:
            _CLASSIFIED[event_type, header] = found
    return found


def _classify(event_type: str | None, header: str | None) -> tuple[str | None, Operation]:
    resource_type, name = None, header
    if event_type is not None:
        if not event_type.startswith(TYPE_PREFIX):
            raise UnreadableError(f"the type {excerpt(event_type)} does not begin with {TYPE_PREFIX}")
        resource_type, _, name = event_type[len(TYPE_PREFIX) :].rpartition(".")
    operation = _OPERATIONS.get(name)
    if operation is None:
        if name is None:
            raise UnreadableError("no operation: neither a `type` nor an `operation` header")
        raise UnreadableError(f"unknown operation {excerpt(name)}")
    if header is not None and header != operation:
        raise UnreadableError(f"the operation header says {excerpt(header)}, but the type says '{operation}'")
    return resource_type or None, operation


def _fill_state(resource: Resource, metadata: _Metadata, data: Described) -> None:
    workspace = metadata.workspace_id
    resource.workspace_id = (workspace or None) if type(workspace) is str else _text(workspace)
    if metadata.org_id != "":
        resource.org_id = _text(metadata.org_id)
    if metadata.created_at:
        resource.created_at = read_time(metadata.created_at, "created_at")
    if metadata.updated_at:
        resource.updated_at = read_time(metadata.updated_at, "updated_at")
    labels = metadata.labels
    if isinstance(labels, list):
        resource.labels = {label.key: label.value for label in labels}
    elif isinstance(labels, dict):
        resource.labels = labels
    if reporter := data.reporter_data:
        fields = astuple(reporter)
        if not _TEXT_OR_NULL.issuperset(map(type, fields)):
            fields = tuple(None if value is None else str(value) for value in fields)
        resource.reporter = Reporter(*fields)
    if isinstance(data.resource_data, dict):
        resource.data = data.resource_data


def _json_or_none(value: object) -> bytes | None:
    return None if value is None else msgspec.json.encode(value)


def _text(value: _Id) -> str | None:
    return (value or None) if type(value) is str else None if value is None else str(value)


def read_time(text: str | None, field: str) -> int | None:
    if not text:
        return None
    time = parse_time(text)
    if time is None and (loose := _LOOSE_TIME(text)):
        if not loose["zone"]:
            raise UnreadableError(f"`{field}` is {excerpt(text)}, which has no zone; add Z or an offset")
        offset = f"{loose['hours'] or '+00'}:{loose['minutes'] or '00'}"
        time = parse_time(f"{loose['day']}T{loose['clock']}{offset}")
    if time is None:
        raise UnreadableError(f"`{field}` is {excerpt(text)}, not an RFC 3339 time like 2026-05-14T15:30:00Z")
    return None if time == EARLIEST else time


def _position(record: Record) -> str:
    if record.topic is None or record.partition is None or record.offset is None:
        raise UnreadableError("no event id: neither an `id` header, an `id` nor a position in a topic")
    return f"{record.topic}:{record.partition}:{record.offset}"

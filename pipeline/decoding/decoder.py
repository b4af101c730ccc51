"""Decide what a record is, and hand it to the decoder for that kind.

1. A record in the form that Debezium usually writes is decoded without its schema. Most never get
   here, because `usual.py` prepares them.
2. Any other is first unwrapped (`wrapping.py`). If it has a `schemaVersion`, it is an agent-session event.
3. What still does not describe a resource is skipped or accepted only if it is recognised (`recognition.py`).
   Everything else is rejected with a cause, and becomes a dead letter.
"""

from typing import Literal

import msgspec

from tailwatch.pipeline.decoding.kessel import (
    decode_kessel,
    describes_resource,
    read_envelope,
    record_timestamp,
    usual_envelope,
)
from tailwatch.pipeline.decoding.recognition import is_heartbeat, is_tuple, refuse_foreign, refuse_row
from tailwatch.pipeline.decoding.records import (
    JSON_ERRORS,
    MAX_RECORD_BYTES,
    PlainRecord,
    Record,
    Report,
    UnreadableError,
    unreadable,
)
from tailwatch.pipeline.decoding.sessions import decode_session
from tailwatch.pipeline.decoding.wrapping import refuse_other_wrappers, unwrap_value

SourceKind = Literal["kessel", "sessions", "either"]


def decode(
    record: Record, kind: SourceKind = "either", session_workspace: str | None = None
) -> Report | None:
    """Return the record's report, or None to skip it. Raise UnreadableError to reject it.

    A topic holds one kind, so that whoever may write agent sessions cannot forge inventory.
    """
    if type(record) is PlainRecord and record.fault:
        raise UnreadableError(record.fault)
    value = record.value
    if value is None or (record.topic or "").endswith("kessel.tuples"):
        return None
    if len(value) > MAX_RECORD_BYTES:
        raise UnreadableError(f"the value has {len(value):,} bytes; the limit is 8 MiB")
    try:
        if kind != "sessions" and (envelope := usual_envelope(value)) and describes_resource(envelope):
            return decode_kessel(record, envelope)
        json, is_session = unwrap_value(value)
        if json is None:
            refuse_other_wrappers(value)
            return None
        if kind == "sessions" and not is_session:
            raise UnreadableError("this topic holds agent-session events, but the value has no schemaVersion")
        if is_session and kind == "kessel":
            raise UnreadableError(
                "an agent-session event on a Kessel topic; list its topic in session_topics"
            )
        if is_session:
            return decode_session(record, json, session_workspace)
        return _decode_unusual(record, value, json)
    except JSON_ERRORS as error:
        raise unreadable(error) from None


def _decode_unusual(record: Record, value: bytes, json: bytes) -> Report | None:
    """Decode a record that missed the fast path. `json` is the innermost object of `value`."""
    envelope = read_envelope(json)
    if describes_resource(envelope):
        return decode_kessel(record, envelope)
    content = msgspec.json.decode(json)
    if is_heartbeat(content) or is_tuple(content, record.topic):
        refuse_other_wrappers(value)
        return None
    refuse_row(content)
    if report := decode_kessel(record, envelope):
        refuse_foreign(content, report.operation)
        if not content:
            refuse_other_wrappers(value)
    return report


def record_time(record: Record) -> int | None:
    """The time to which a record would move the clock: its timestamp, else its event time, if it has one."""
    timestamp = record_timestamp(record)
    if timestamp is not None:
        return timestamp
    try:
        report = decode(record)
    except UnreadableError:
        return None
    return report.time if report else None

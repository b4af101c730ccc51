import json

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import format_time, parse_time
from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord, UnreadableError
from tests.support.records import change, padded, wrap

ENVELOPE = {
    "id": "e",
    "type": "redhat.inventory.resources.host.updated",
    "time": "2026-05-14T15:30:00Z",
    "subject": "/resources/host/a",
}
SESSION = {"schemaVersion": "1.2", "eventId": "e", "type": "tool.called", "sessionId": "s"}


def value(**fields):
    return json.dumps(ENVELOPE | fields).encode()


def cause(record, kind="either"):
    with pytest.raises(UnreadableError) as rejection:
        decode(record, kind)
    return str(rejection.value)


@pytest.mark.parametrize(
    "form",
    [
        wrap(ENVELOPE),
        wrap(value().decode()),
        json.dumps(value().decode()).encode(),
        b"\xef\xbb\xbf" + value(),
    ],
    ids=["wrapped", "string payload", "encoded twice", "byte-order mark"],
)
def test_every_form_of_a_value_gives_the_same_report(form):
    assert decode(PlainRecord(form)) == decode(PlainRecord(value()))


@pytest.mark.parametrize("form", [str.encode, lambda text: json.dumps(text).encode(), wrap])
def test_a_real_delete_is_known_by_its_key_and_headers(form):
    report = decode(PlainRecord(wrap({}), form("a"), [("id", form("e")), ("operation", form("deleted"))], 5))

    assert (report.event_id, report.operation, report.time, report.resource.id) == ("e", "deleted", 5, "a")


def test_each_id_comes_from_the_first_place_that_has_one():
    record = PlainRecord(value(data={"metadata": {"id": "m"}}), b"k", [("id", b"h")], None, "t", 1, 2)
    records = [
        record,
        replace(record, value=value(), headers=()),
        replace(record, value=value(id="", subject=None), headers=()),
    ]

    found = [(report.event_id, report.resource.id) for report in map(decode, records)]
    assert found == [("h", "m"), ("e", "a"), ("t:1:2", "k")]


@pytest.mark.parametrize(
    "time",
    [
        "2026-05-14T15:30:00.123999999Z",
        "2026-05-14T21:00:00.123+05:30",
        "2026-05-14 15:30:00.123Z",
        "2026-05-14T21:00:00.123+0530",
        "2026-05-14 12:00:00.123 -0330",
        "2026-05-14 17:30:00.123+02",
        "2026-05-14 15:30:00.123 UTC",
    ],
)
def test_a_time_that_leaves_no_doubt_is_read(time):
    report = decode(PlainRecord(value(time=time, data={"metadata": {"created_at": time}})))
    session = decode(PlainRecord(json.dumps(SESSION | {"timestamp": time}).encode()))

    times = {report.time, report.resource.created_at, session.time}
    assert set(map(format_time, times)) == {"2026-05-14T15:30:00.123Z"}


def test_a_time_in_a_second_that_is_cached_is_read_as_strictly():
    second = parse_time("2031-05-14T15:30:07Z")
    valid = {"5Z": 500, "05Z": 50, "005Z": 5, "999999999Z": 999, "25z": 250, "1+00:01": 100 - 60_000}
    for ending, milliseconds in [*valid.items()] * 2:
        assert parse_time(f"2031-05-14T15:30:07.{ending}") == second + milliseconds
    for ending in ("", "Z", "123", "123\u0663Z", "1 Z", "123ZZ"):
        assert parse_time(f"2031-05-14T15:30:07.{ending}") is None


def test_the_language_keeps_to_rfc_3339():
    assert parse_time("2026-05-14 15:30:00Z") is parse_time("2026-05-14T15:30:00+0200") is None


@pytest.mark.parametrize("time", [None, "", "0001-01-01T00:00:00Z"])
def test_without_a_time_the_timestamp_stands_in(time):
    assert decode(PlainRecord(value(time=time), timestamp=7)).time == 7
    assert cause(PlainRecord(value(time=time), timestamp=-1)).startswith("no usable time")


@pytest.mark.parametrize(
    "record",
    [
        PlainRecord(None),
        PlainRecord(wrap(None)),
        PlainRecord(wrap({"ts_ms": 1})),
        PlainRecord(wrap({}), b"a", [("operation", b"deleted")], 5, "outbox.event.kessel.tuples"),
        PlainRecord(wrap({}), b"a", [("operation", b"deleted")], 5, "renamed.tuples"),
        PlainRecord(wrap({"reporter_resource_key": {"local_resource_id": "a"}, "common_version": 1})),
        PlainRecord(value(type="redhat.inventory.resources-relationship.a_b.created")),
    ],
    ids=["tombstone", "wrapped null", "heartbeat", "tuple", "tuple elsewhere", "whole tuple", "relationship"],
)
def test_what_is_no_change_of_a_resource_is_skipped(record):
    assert decode(record) is None


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (PlainRecord(value()[:-1]), "broken JSON"),
        (PlainRecord(b"[]"), "not a JSON object"),
        (PlainRecord(b"Struct{id=1}"), "Struct{...} text"),
        (PlainRecord(b"\0\0\0\0\1avro"), "Avro framing"),
        (PlainRecord(value(subject=None)), "no resource id"),
        (PlainRecord(value(id=None)), "no event id"),
        (PlainRecord(value(type="redhat.inventory.resources.host.moved")), "unknown operation 'moved'"),
        (PlainRecord(value(), headers=[("operation", b"deleted")]), "header says 'deleted'"),
        (PlainRecord(value(time="2026-05-14T15:30:00"), timestamp=5), "has no zone"),
        (PlainRecord(value(time="2026-05-14 15:30:00")), "has no zone"),
        (PlainRecord(value(time="2026-05-14 15:30:00 CST")), "not an RFC 3339 time"),
        (PlainRecord(value(time="2026-02-30 15:30:00Z")), "not an RFC 3339 time"),
        (PlainRecord(value(time="2026-05-14 15:30:00+2460")), "not an RFC 3339 time"),
        (PlainRecord(json.dumps(SESSION | {"schemaVersion": "2.0"}).encode()), "reads 1.x"),
    ],
)
def test_a_rejection_names_its_cause(record, words):
    assert words in cause(record)


ROW = {"before": None, "after": {"id": 1}, "source": {"table": "orders"}, "op": "c", "ts_ms": 5}


@pytest.mark.parametrize("form", [lambda content: json.dumps(content).encode(), wrap])
@pytest.mark.parametrize("topic", ["shop.public.orders", "shop.public.tuples"])
@pytest.mark.parametrize(
    ("content", "operation", "words"),
    [
        (ROW, None, "a Debezium row"),
        (ROW, "deleted", "a Debezium row"),
        ({"id": 1, "state": "paid", "ts_ms": 5}, None, "no operation"),
        ({"ts_ms": "soon"}, None, "no operation"),
        ({"reporter_resource_key": 7}, None, "no operation"),
        ({"state": "paid"}, "updated", "the value is not Kessel's: it has 'state'"),
        ({"state": "paid"}, "deleted", "the value is not Kessel's: it has 'state'"),
        ({"order": 1, "payload": None}, None, "'order' beside a `payload`"),
        ({"order": 1, "payload": {"ts_ms": 5}}, None, "'order' beside a `payload`"),
        (ENVELOPE | {"data": {"state": "paid"}}, None, "`data` is not Kessel's: it has 'state'"),
        (ENVELOPE | {"data": {"metadata": {"name": "pod"}}}, None, "`data.metadata` is not Kessel's"),
        (ENVELOPE | {"data": {"metadata": {"id": "a"}, "spec": {}}}, None, "it has 'spec'"),
        (ENVELOPE | {"resource_data": {"n": 1}}, None, "it has 'resource_data'"),
        (ENVELOPE | {"data_base64": "e30="}, None, "it has 'data_base64'"),
        (ENVELOPE | {"data": "text"}, None, "a field cannot be read"),
    ],
)
def test_what_only_resembles_a_known_record_is_rejected(form, topic, content, operation, words):
    headers = [("operation", operation.encode())] if operation else []

    assert words in cause(PlainRecord(form(content), b"a", headers, 5, topic, 0, 0))


def test_only_a_delete_may_be_empty():
    assert "only a delete" in cause(PlainRecord(wrap({}), b"a", [("operation", b"updated")], 5, "t", 0, 0))


@pytest.mark.parametrize(
    "fields",
    [
        {"data": {}, "traceparent": "00-1"},
        {"data": {"metadata": {"id": "a", "deleted_at": None}}},
        {"data": {"metadata": {"resource_type": "host", "new": 1}, "new": {}}, "new": {}},
    ],
)
def test_an_envelope_of_kessel_may_report_little_and_have_unknown_fields(fields):
    assert decode(PlainRecord(value(**fields))).resource.id == "a"


@pytest.mark.parametrize("workspace", [{}, {"workspace_id": None}, {"workspace_id": ""}])
def test_an_exported_resource_may_have_no_workspace(workspace):
    for exported in (
        {"id": "a", "type": "t", **workspace},
        {"metadata": {"id": "a", "resource_type": "t", **workspace}},
    ):
        assert decode_export(PlainRecord(json.dumps(exported).encode())).workspace_id is None


@pytest.mark.parametrize("depth", [101, 100_000])
def test_an_export_that_nests_too_deeply_is_rejected(depth):
    nested = b'{"id": "a", "type": "t", "data": {"x": ' + b"[" * depth + b"]" * depth + b"}}"
    with pytest.raises(UnreadableError, match="nests deeper than 100 levels"):
        decode_export(PlainRecord(nested))


def test_a_topic_holds_one_kind_of_record():
    assert "session_topics" in cause(PlainRecord(json.dumps(SESSION).encode(), timestamp=5), "kessel")
    assert "no schemaVersion" in cause(PlainRecord(value()), "sessions")


def test_exactly_8_mib_is_read():
    record = padded("a", 8 * 1024 * 1024)

    assert len(record.value) == MAX_RECORD_BYTES and decode(record).resource.id == "a"
    assert cause(padded("a", MAX_RECORD_BYTES + 1)) == "the value has 8,388,609 bytes; the limit is 8 MiB"


def test_nesting_is_counted_from_the_envelope_up_to_100():
    def nested(levels):
        lists = levels - 3  # the envelope, its data, and resource_data
        return {"deep": json.loads("[" * lists + "]" * lists), "text": '\\"' + "[{" * 200}

    assert decode(change("a", nested(100))).resource.data == nested(100)
    assert cause(change("a", nested(101))) == "the value nests deeper than 100 levels"
    assert "100 levels" in cause(PlainRecord(b'{"data":' + b"[" * 100_000 + b"]" * 100_000 + b"}"))

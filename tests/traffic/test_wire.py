import json
import re
from itertools import islice
from uuid import UUID

import pytest

from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.tools.traffic.generator import Traffic
from tests.traffic.history import START

SCALARS = {"string": str, "boolean": bool, "int32": int}


@pytest.fixture(scope="module")
def records():
    return list(islice(Traffic(start=START, rate=2, duplicates=0), 20_000))


@pytest.fixture(scope="module")
def upserts(records):
    return [record for record in records if dict(record.headers)["operation"] != b"deleted"]


def assert_describes(schema, value):
    if schema["type"] == "struct":
        assert [field["field"] for field in schema["fields"]] == list(value) == sorted(value)
        for field in schema["fields"]:
            assert_describes(field, value[field["field"]])
    elif schema["type"] == "array":
        assert value, "an empty list vanishes on the wire"
        for item in value:
            assert_describes(schema["items"], item)
    else:
        assert type(value) is SCALARS[schema["type"]]


def test_each_schema_describes_its_payload(records):
    for record in records:
        for wrapped in map(json.loads, (record.key, record.value)):
            assert list(wrapped) == ["schema", "payload"]
            assert_describes(wrapped["schema"], wrapped["payload"])


def test_sizes_are_those_of_real_records(upserts):
    """Those have 2 to 3.5 KB, and a `ready` for each node adds up to 150 bytes."""
    assert all(2000 <= len(record.value) <= 3650 for record in upserts)


def test_the_key_and_headers_identify_the_change(records):
    for record in records:
        report = decode(record, "kessel")
        assert record.headers == (
            ("id", report.event_id.encode()),
            ("operation", report.operation.encode()),
            ("txid", b""),
        )
        assert json.loads(record.key)["payload"] == report.resource.id
        assert UUID(report.event_id).version == UUID(report.resource.id).version == 7


def test_a_delete_has_no_envelope(records):
    assert {record.value for record in records if dict(record.headers)["operation"] == b"deleted"} == {
        b'{"schema":{"type":"struct","fields":[],"optional":true,"name":"payload"},"payload":{}}'
    }


def test_metadata_has_only_what_kessel_sends(upserts):
    for record in upserts:
        envelope = json.loads(record.value)["payload"]
        metadata = envelope["data"]["metadata"]
        time_field = envelope["type"].rpartition(".")[2] + "_at"
        expected = {"id", "org_id", "resource_type", time_field}
        if metadata["resource_type"] not in ("service", "billing_account"):
            expected.add("workspace_id")
        assert set(metadata) == expected
        assert metadata["org_id"] == ""
        assert metadata[time_field] == envelope["time"]
        assert re.fullmatch(r"[-\d]{10}T[:\d]{8}(\.\d{0,8}[1-9])?Z", envelope["time"])


def test_an_event_is_a_little_older_than_its_record(upserts):
    assert all(0 < record.timestamp - decode(record).time <= 300 for record in upserts)


def test_data_can_arrive_empty(upserts):
    assert any(decode(record).resource.data == {} for record in upserts)

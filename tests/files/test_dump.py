import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailwatch.files.dump import dump_line
from tailwatch.pipeline.decoding.decoder import decode
from tailwatch.pipeline.decoding.records import PlainRecord, UnreadableError
from tests.files.samples import event, lines, read


def test_a_line_is_written_as_kcat_writes_it():
    record = PlainRecord(b'{"a":"\xff"}\n', b"k", [("id", b"7"), ("txid", None)], 5, "t", 0, 9)
    assert dump_line(record) == (
        b'{"topic":"t","partition":0,"offset":9,"tstype":"create","ts":5,'
        b'"headers":["id","7","txid",null],"key":"k","payload":"{\\"a\\":\\"\xff\\"}\\n"}\n'
    )


NUMBERS = st.none() | st.integers(-1, 2**63 - 1)
BYTES = st.none() | st.binary() | st.text().map(str.encode)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(BYTES, BYTES, st.lists(st.tuples(st.text(), BYTES)), NUMBERS, st.none() | st.text(), NUMBERS, NUMBERS)
def test_reading_undoes_dumping(value, key, headers, timestamp, topic, partition, offset):
    record = PlainRecord(value, key, headers or (), timestamp, topic, partition, offset, "f:1")
    [back] = read(dump_line(record))
    back.fault = None
    assert back == record


def test_a_dump_that_went_through_jq():
    text = (
        b'{"ts":"5","partition":1.0,"headers":{"id":7,"a":null,"b":"x"},"key":{"payload":"k"},"payload":{}}'
    )
    headers = [("id", b"7"), ("a", None), ("b", b"x")]
    assert read(text) == [PlainRecord(b"{}", b'{"payload":"k"}', headers, 5, None, 1, None, "f:1")]


@pytest.mark.parametrize(
    "value",
    [
        event("a"),
        {"schema": {"type": "struct"}, "payload": event("a")},
        {"schemaVersion": "1.0", "ts": 5, "key": "k", "payload": {}},
        {"ts": 5, "message": "a log line"},
        {"ts_ms": 5},
        json.dumps(event("a")),
        None,
    ],
)
def test_a_bare_value_passes_as_it_is(value):
    assert read(lines(value)) == [PlainRecord(lines(value).rstrip(), place="f:1")]


def test_a_dump_without_a_payload_is_a_tombstone():
    assert read(b'{"topic":"t","key":"k"}') == [PlainRecord(None, b"k", topic="t", place="f:1")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"topic":"t","ts":"noon","payload":"{}"}', "`ts` is not a whole number of milliseconds"),
        (b'{"topic":"t","offset":%s,"payload":"{}"}' % (b"9" * 5000), "`offset` is not a whole number"),
        (b'{"topic":"t","offset":%d,"payload":"{}"}' % 2**64, "`offset` is not a whole number"),
        (b'{"topic":7,"payload":"{}"}', "`topic` is not a string"),
        (b'{"topic":"t","headers":["id"],"payload":"{}"}', "`headers` are neither"),
        (b'{"topic":"t","headers":[null,"x"],"payload":"{}"}', "`headers` are neither"),
        (b'{"topic":"t","value":"{}"}', "a tool that Tailwatch does not read; dump the topic with `kcat"),
        (b'{"topic":"t","payload":"caf\xe9"}', "save the file as UTF-8"),
        (b'{"unread":"caf\xe9"}', "save the file as UTF-8"),
        (b'{"topic":"t","payload":"\\u0000\\u0000\xff"}', "Avro framing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_causes(text, cause):
    [record] = read(text + b"\n")
    with pytest.raises(UnreadableError, match=cause):
        decode(record)


def test_a_binary_header_does_not_spoil_its_record():
    [record] = read(dump_line(PlainRecord(lines(event("a")), headers=[("trace", b"\xff\x00")], topic="t")))
    assert decode(record).event_id == "a"

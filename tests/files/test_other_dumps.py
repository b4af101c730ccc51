"""Dumps by `kafka-console-consumer`, `rpk` and tools that Tailwatch does not read."""

import json
import shlex
import subprocess
from contextlib import closing
from uuid import uuid4

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.decoding.records import PlainRecord
from tests.files.samples import event, lines, read
from tests.support.kafka.jars import find_java, kafka_jars
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change, delete, wrap
from tests.support.topics import Topics

VALUE, KEY = json.dumps(event("a")).encode(), wrap("h1")
HEADERS = [("id", b"e1"), ("operation", b"updated")]
WRAPPED = [
    ("id", wrap("a,b:c")),
    ("txid", b""),
    ("trace", None),
    ("list", b"1,2"),
    ("operation", b'"updated"'),
]


def printed(headers):
    return b",".join(
        b"%b:%b" % (name.encode(), b"null" if value is None else value) for name, value in headers
    )


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize(
    ("fields", "record"),
    [
        (
            [b"CreateTime:5", b"Partition:1", b"Offset:0", printed(HEADERS), KEY],
            PlainRecord(VALUE, KEY, HEADERS, 5, None, 1, 0),
        ),
        ([b"LogAppendTime:5", b"NO_HEADERS", b"null"], PlainRecord(VALUE, timestamp=5)),
        ([b"NO_TIMESTAMP", b"Offset:3", b"Epoch:NOT_PRESENT"], PlainRecord(VALUE, offset=3)),
        ([printed(WRAPPED), b"h1"], PlainRecord(VALUE, b"h1", WRAPPED)),
        ([printed(HEADERS)], PlainRecord(VALUE, None, HEADERS)),
        ([KEY], PlainRecord(VALUE, KEY)),
        ([b'"h1"'], PlainRecord(VALUE, b'"h1"')),
        ([b"17"], PlainRecord(VALUE, b"17")),
        ([b"urn:host:1"], PlainRecord(VALUE, b"urn:host:1")),
        ([b"null"], PlainRecord(VALUE)),
        ([b'{"id":17}'], PlainRecord(None, b'{"id":17}')),
        ([b"Offset:3", b"h1"], PlainRecord(b'{"a":\t1}', b"h1", offset=3)),
        ([b"Offset:3", b"h1"], PlainRecord(b'{\n  "a": 1\n}', b"h1", offset=3)),
    ],
)
def test_a_console_consumers_line_keeps_all_that_it_has(fields, record, chunk):
    line = b"\t".join([*fields, record.value or b"null"]) + b"\r\n"
    found = read(line * 2 + b"Processed a total of 2 messages\n", chunk)
    assert found == [replace(record, place=f"f:{number}") for number in (1, 1 + line.count(b"\n"))]


def test_tabs_between_and_within_events_make_no_key():
    spaced = json.dumps(event("a"), separators=(",\t", ":\t")).encode()
    found = read(VALUE + b"\t" + VALUE + b"\n" + spaced + b"\n\t" + VALUE + b"\t\n")
    assert [(each.key, json.loads(each.value)) for each in found] == [(None, event("a"))] * 4


@pytest.mark.parametrize("indent", [None, 2])
def test_rpk(indent):
    origin = {"topic": "t", "timestamp": 5, "partition": 1, "offset": 0, "key": KEY.decode()}
    headers = [{"key": name, "value": value.decode()} for name, value in HEADERS]
    dump = [origin | {"value": VALUE.decode(), "headers": headers}, origin]
    found = read("\n".join(json.dumps(each, indent=indent) for each in dump).encode())
    assert [replace(each, place="") for each in found] == [
        PlainRecord(VALUE, KEY, HEADERS, 5, "t", 1, 0),
        PlainRecord(None, KEY, (), 5, "t", 1, 0),
    ]


@pytest.mark.parametrize(
    "text",
    [
        wrap({}),
        b"{}",
        KEY + b"\t" + wrap({}),
        b"id:e1,operation:deleted\t" + wrap({}),
        lines({"partition": 0, "offset": 0, "headers": [{"Key": "aWQ=", "Value": "ZTE="}], "payload": {}}),
        lines({"topic": "t", "partition": 0, "offset": 0, "key": "aDE=", "value": "e30="}),
        lines({"partitionID": 0, "offset": 0, "value": {"payload": event("a")}}),
        lines({"Partition": 0, "Offset": 0, "Value": "{}"}),
    ],
)
def test_a_dump_that_cannot_be_used_is_told_how_to_make_a_good_one(text):
    [record] = read(text)
    assert "kcat -b BROKER -t TOPIC -C -e -J" in record.fault and "print.headers=true" in record.fault


def test_an_object_that_only_shares_a_few_names_with_a_dump_is_a_bare_value():
    text = lines({"topic": "weather", "timestamp": 5, "value": 21})
    assert read(text) == [PlainRecord(text.rstrip(), place="f:1")]


@pytest.mark.kafka
@pytest.mark.slow
def test_the_advised_console_consumer_command_makes_a_dump_that_query_reads(broker):
    [advice] = [part for part in read(b"{}")[0].fault.split("`") if part.startswith("kafka-console-consumer")]
    created, topic = change("h1", {"note": "tab\t, é"}, operation="created"), f"t{uuid4().hex}"
    wrapped = replace(
        delete("h1"), headers=[("id", wrap("e2")), ("operation", wrap("deleted")), ("txid", None)]
    )
    sent = [created, wrapped, PlainRecord(None, b"h1", timestamp=wrapped.timestamp)]
    with closing(Topics(broker.address)) as topics:
        topics.create(topic)
        topics.send(topic, sent)
        flags = shlex.split(advice.replace("BROKER", broker.address).replace("TOPIC", topic))[1:]
        tool = [find_java(), "-cp", f"{kafka_jars()}/*", "org.apache.kafka.tools.consumer.ConsoleConsumer"]
        dump = subprocess.run([*tool, *flags, "--max-messages", "3"], capture_output=True, check=True).stdout
    assert [replace(each, place="") for each in read(dump)] == [
        replace(each, partition=0, offset=offset) for offset, each in enumerate(sent)
    ]
    done = tailwatch(
        "query", "-", "-q", "from events | project event.operation, resource.data.note", stdin=dump
    )
    assert done.returncode == 0, done.stderr
    rows = [list(each["row"].values()) for each in json_lines(done.stdout)]
    assert rows == [["created", "tab\t, é"], ["deleted", "tab\t, é"]]

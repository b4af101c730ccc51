"""The log is the same whether records are prepared, here or on another worker, or decoded the general way."""

import json
import tomllib
from collections import Counter
from contextlib import closing
from random import Random

import msgspec
import pytest

from tailwatch.config.sources import SourcesFile
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.prepared import PreparedChange, PreparedState
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.decoding.usual import prepare_usual
from tailwatch.pipeline.log.entries import Reporter, Resource, TopicMarks
from tailwatch.pipeline.sequencing.preparing import decode_records, encode_records, prepare
from tailwatch.pipeline.sequencing.sequencer import Counts, Draft, SequencerSettings
from tailwatch.pipeline.sequencing.stamping import stated_time
from tailwatch.pipeline.sources.avro import AvroSchema
from tailwatch.pipeline.sources.base import BuiltIn
from tailwatch.tables.state.scratch import Scratch

START = 1_778_749_200_000
SOURCES = """
[sources]
orders = { format = "debezium", topic = "orders", type = "order", workspace = "{tenant}" }
codes = { format = "debezium", topic = "codes", type = "code", id = "{code}" }
logs = { format = "json", topic = "logs", type = "{kind}", id = "{code}", time = "at", time_unit = "ms" }
"""
# Each of these is put into the JSON as it stands, so some make it invalid.
ODD = [
    *rb'null "" 7 4.5 true [] {} "x" "a\u0000b" "\ud800" 1e999 -0.0 18446744073709551616'.split(),
    *(
        b'"\xff"',
        b'{"a":\n1}',
        b'{"a":1,"a":2}',
        b'{ "\\u00e9":1.50E+1,"b":-0\r}',
        b'[{"key":"k"}]',
        b"[" * 101 + b"]" * 101,
    ),
    *(b'"0001-01-01T00:00:00Z"', b'"1970-01-01T00:00:00Z"', b'"2026-05-14 09:00:00+02"'),
]


class General(BuiltIn):
    """Reads a topic without the fast path, which only takes sources that have a `kind`."""

    def __init__(self, kind):
        self.decode = BuiltIn(kind).decode


def spoiled(rng, value):
    """Encode a value, after dropping a few of its fields and giving a few an odd value."""
    if rng.random() < 0.015:
        return rng.choice(ODD)
    if type(value) is not dict:
        return json.dumps(value, separators=(",", ":")).encode()
    kept = (b'"%b":%b' % (name.encode(), spoiled(rng, each)) for name, each in value.items())
    return b"{%b}" % b",".join(each for each in kept if rng.random() > 0.04)


def kessel_record(rng, offset, time):
    name, kind = f"r{rng.randrange(6)}", rng.choice(["host", "host", "k8s_cluster"])
    operation = rng.choice(["created", "updated", "updated", "updated", "deleted"])
    metadata = {
        "id": name,
        "resource_type": kind,
        "workspace_id": rng.choice(["prod", "dev", "", None]),
        "org_id": rng.choice(["", f"o{offset}"]),
        "created_at": rng.choice([None, "", format_time(time - 5)]),
        "updated_at": rng.choice([None, format_time(time), format_time(time - 1)]),
        "labels": rng.choice([None, [], [{"key": "n", "value": offset}]]),
    }
    names = "reporter_type reporter_instance_id local_resource_id reporter_version api_href console_href"
    described = {
        "metadata": metadata,
        "reporter_data": rng.choice([None, {each: f"{each}{offset}" for each in names.split()}]),
        "resource_data": rng.choice([None, {}, {"n": offset, "deep": {"x": 0.5, "é": "\n"}}]),
    }
    envelope = {"type": f"redhat.inventory.resources.{kind}.{operation}", "time": format_time(time)}
    envelope |= {"id": f"e{offset}", "subject": f"/resources/{name}", "data": described}
    if rng.random() < 0.02:
        envelope["schemaVersion"] = None
    value = spoiled(rng, envelope)
    if rng.random() < 0.85:
        value = b'{"schema":{"type":"struct"},"payload":%b}' % value
    topic = rng.choice(["kessel"] * 12 + ["sessions", "outbox.kessel.tuples"])
    event_id = rng.choice([f"e{offset}"] * 2 + [f"e{offset // 10}"] * 3 + [f'"e{offset}"', ""])
    event_id = f"{topic}:0:{offset}" if rng.random() < 0.03 else event_id
    header = rng.choice([operation] * 9 + ["", "updated"])
    return topic, value, name.encode(), [("id", event_id.encode()), ("operation", header.encode())]


def declared_record(rng, time):
    topic, number = rng.choice(["orders", "codes", "logs"]), rng.randrange(3)
    before, row = (
        {"code": rng.randrange(3), "tenant": "t", "v": rng.choice([1, 2, "__debezium_unavailable_value"])}
        for _ in range(2)
    )
    if topic == "logs":
        value = row | {"kind": "line", "at": rng.choice([None, time])}
    else:
        source = {"lsn": rng.choice([None, time]), "ts_ms": rng.choice([None, time])}
        value = {"op": rng.choice("ccuuuurrrd" * 3 + "t"), "before": before, "after": row, "source": source}
    return topic, None if rng.random() < 0.1 else spoiled(rng, value), b'{"id":%d}' % number, []


def random_records(rng, count):
    for offset in range(count):
        time = START + offset * 100 + rng.randrange(-300, 300)
        is_kessel = rng.random() < 0.7
        topic, value, key, headers = (
            kessel_record(rng, offset, time) if is_kessel else declared_record(rng, time)
        )
        timestamp = rng.choice([time, time + 50, time + 50, -1, None, START * 2])
        yield PlainRecord(value, key, headers, timestamp, topic, 0, offset)


def settings_with(built_in, folder):
    declared = SourcesFile.model_validate(tomllib.loads(SOURCES), context=folder).built_sources()
    sources = {**declared, "sessions": built_in("sessions")}
    return SequencerSettings(duplicate_count=5, sources=sources, other_sources=built_in("kessel"))


def sequenced(records, settings, seed):
    """All that comes of the records, in batches whose sizes and clock limits depend only on the seed."""
    rng, counts, results, done = Random(seed), Counts(), [], 0
    with closing(Scratch()) as tables:
        while done < len(records):
            draft = Draft(tables, settings, START + 100 * done + 900, counts)
            draft.topics = {topic: TopicMarks(generation=done // 200) for topic in ("kessel", "logs")}
            some = records[done : done + rng.choice([1, 1, rng.randint(2, 60)])]
            results += [stated_time(draft, record) for record in some]
            done += draft.add(some, rng.choice([None, None, draft.wall - 700]))
            tables.append(draft.batch(), draft.accepted)
            assert all(b"\n" not in each.resource for each in draft.accepted)  # the log is JSON Lines
            stored = [json.loads(msgspec.json.encode(draft.batch()))]
            stored += [
                (each.key, each.id_hash, each.place, json.loads(each.resource)) for each in draft.accepted
            ]
            results.append(repr(stored))  # which tells 1 from 1.0 and from true
            results += [(reject.record.value, reject.record.offset, reject.cause) for reject in draft.rejects]
    return results, counts


@pytest.mark.parametrize("seed", range(4))
def test_preparing_changes_nothing(seed, tmp_path):
    records, settings = list(random_records(Random(seed), 1500)), settings_with(BuiltIn, tmp_path)
    expected = sequenced(records, settings_with(General, tmp_path), seed)
    prepared = prepare(records, settings)
    sent = decode_records(encode_records(prepared))
    mixed = [Random(at).choice(forms) for at, forms in enumerate(zip(records, prepared, sent, strict=True))]

    # `prepared` is used again after it has been sequenced, so a draft must not have changed it.
    for form in (records, prepared, sent, prepare(mixed, settings)[:700] + mixed[700:], prepared):
        assert sequenced(form, settings, seed) == expected

    kinds, counts = Counter(map(type, sent)), expected[1]
    usual = sum(prepare_usual(record) is not None for record in records if record.topic == "kessel")
    assert min(usual, kinds[PreparedState], kinds[PlainRecord]) > 150
    assert min(kinds[PreparedChange] - usual, counts.duplicates, counts.rejected, counts.skipped) > 20


def test_a_stored_resource_equals_the_original_and_is_written_again_without_being_decoded():
    original = Resource("r", "host", lazy_reporter=Reporter(*"abcdef"), lazy_data={"n": [1.0, None]})
    stored = msgspec.json.encode(original)
    first, second = (msgspec.json.decode(stored, type=Resource) for _ in range(2))

    assert msgspec.json.encode(first) == stored
    assert type(first.lazy_data) is msgspec.Raw
    assert first == original
    assert (second.reporter, second.labels, second.data) == (Reporter(*"abcdef"), None, {"n": [1.0, None]})
    second.data = {"n": 2}
    assert second != original


def test_a_row_is_not_prepared_until_the_schema_of_its_key_is_known(tmp_path):
    table = {"format": "debezium", "topic": "t", "type": "row", "id": "{code}", "registry": "http://unused"}
    sources = SourcesFile.model_validate({"sources": {"rows": table}}, context=tmp_path).built_sources()
    settings = SequencerSettings(sources=sources)
    value = b'{"op":"c","after":{"code":"a"},"source":{"lsn":5}}'
    record = PlainRecord(value, b"\0\0\0\0\x01\x0e", (), START, "t", 0, 0)  # the key is 7, with schema 1

    assert prepare([record], settings) == [record]
    sources["t"].schemas[1] = AvroSchema(['"int"'])
    assert prepare([record], settings)[0].event_id == "5:c:7"

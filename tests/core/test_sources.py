"""Declared sources, from records to a stored log."""

import json
import tomllib
from base64 import b64encode
from contextlib import closing

import pytest

from tailwatch.config.sources import SourcesFile
from tailwatch.files.bare_values import reader_for
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing import sequencer
from tailwatch.pipeline.sequencing.references import ReferenceUpdate
from tailwatch.pipeline.sequencing.sequencer import Counts, Draft, SequencerSettings
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tests.support.records import change

NOW = 1_778_749_200_000
SOURCES = """
[sources]
orders = { format = "debezium", topic = "o", type = "order", workspace = "{tenant}" }
others = { format = "debezium", topic = "p", type = "order" }
codes = { format = "debezium", topic = "c", type = "code", id = "{code}" }
logs = { format = "json", topic = "l", type = "{kind}", id = "{a.b}", time = "at", time_unit = "s" }
teams = { format = "file", path = "teams.yaml", type = "team", id = "{id}" }
"""
TOAST = "__debezium_unavailable_value"


class Log:
    def __init__(self, folder):
        self.folder, self.counts, self.events, self.rejects = folder, Counts(), [], []
        self.declared = SourcesFile.model_validate(tomllib.loads(SOURCES), context=folder)
        self.replica = Replica(folder / "replica", "scratch")

    def restart(self):
        self.replica.close()
        self.replica = Replica(self.folder / "replica", "scratch")

    def close(self):
        self.replica.close()

    def step(self, work):
        settings = SequencerSettings(sources=self.declared.built_sources())
        draft = Draft(self.replica, settings, NOW + 1000, self.counts)
        result = work(draft)
        self.replica.append(Append.drafted(draft))
        self.events += [each.event for each in draft.accepted]
        self.rejects += [reject.cause for reject in draft.rejects]
        return result

    def feed(self, *records):
        """Each record gets a batch of its own, so that nothing can rely on a batch's memory."""
        for record in records:
            while not self.step(lambda draft, record=record: draft.add([record])):
                pass

    def load(self, text):
        (self.folder / "teams.yaml").write_text(text)
        update = ReferenceUpdate(self.declared.read_references()[0])
        while not update.is_done:
            self.step(update.step)

    def data(self):
        return {each.id: each.data for _, each, _ in self.replica.resources_between(b"", b"\xff")}


@pytest.fixture
def log(tmp_path):
    with closing(Log(tmp_path)) as log:
        yield log


def row(op, key, lsn, topic="o", schema=None, **after):
    value = {"op": op, "after": after or None, "source": {"lsn": lsn, "ts_ms": NOW}}
    if schema:
        value = {"schema": {"fields": [{"field": "after", "fields": schema}]}, "payload": value}
    return PlainRecord(json.dumps(value).encode(), key and b'{"id":%d}' % key, timestamp=NOW, topic=topic)


def tombstone(key, topic="o"):
    return PlainRecord(None, key, timestamp=NOW, topic=topic)


def test_a_stretch_that_is_sent_again_changes_nothing(log):
    stretch = [
        row("t", None, 1),
        row("c", 1, 2, v=1),
        row("r", 1, 3, v=1),
        row("d", 1, 4),
        tombstone(b'{"id":1}'),
        row("c", 1, 5, v=2),
    ]
    log.feed(*stretch, *stretch)

    assert log.data() == {"orders:1": {"v": 2}}
    assert [event.operation for event in log.events if not event.seeded] == ["created", "deleted", "created"]
    assert log.counts.duplicates == 5


def test_a_tombstone_that_compaction_has_left_alone_deletes(log):
    log.feed(row("c", 1, 1, v=1), tombstone(b'{"id":1}'))
    assert log.data() == {}


def test_a_snapshot_is_an_event_only_where_it_corrects_a_row(log):
    log.feed(row("r", 1, 9, v=1), row("r", 2, 9, v=1), row("r", 1, 20, v=1), row("r", 2, 20, v=True))
    assert [(event.resource.id, event.operation) for event in log.events if not event.seeded] == [
        ("orders:2", "updated")
    ]


@pytest.mark.parametrize("placeholder", [TOAST, b64encode(TOAST.encode()).decode(), [TOAST], {TOAST: TOAST}])
def test_a_large_value_survives_a_change_of_key(log, placeholder):
    log.feed(
        row("c", 1, 1, big="kept"), row("d", 1, 2), tombstone(b'{"id":1}'), row("c", 2, 2, big=placeholder)
    )
    log.feed(row("u", 3, 3, big=placeholder))
    assert log.data() == {"orders:2": {"big": "kept"}, "orders:3": {"big": None}}


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("org.apache.kafka.connect.data.Decimal", "+w==", -0.05),
        ("io.debezium.data.VariableScaleDecimal", {"scale": 0, "value": "AQAAAAAAAAAB"}, 2**64 + 1),
        ("io.debezium.time.Date", -1, "1969-12-31"),
        ("io.debezium.time.MicroTime", 34_200_500_000, "09:30:00.500"),
        ("io.debezium.time.Timestamp", NOW, "2026-05-14T09:00:00.000Z"),
        ("io.debezium.time.MicroTimestamp", NOW * 1000 + 1, "2026-05-14T09:00:00.000001Z"),
        ("io.debezium.time.MicroTimestamp", 9_223_372_036_825_200_000, "infinity"),
        ("io.debezium.data.Json", '{"a": [1]}', {"a": [1]}),
    ],
)
def test_a_logical_type_becomes_plain(log, name, written, read):
    one = {"name": name, "parameters": {"scale": "2"}}
    schema = [{"field": "one", **one}, {"field": "many", "items": one}]
    log.feed(row("c", 1, 1, schema=schema, one=written, many=[written, None]))
    assert log.data() == {"orders:1": {"one": read, "many": [read, None]}}


def test_a_truncate_goes_on_after_a_restart_and_touches_no_other_source(log, monkeypatch):
    monkeypatch.setattr(sequencer, "STEP_RESOURCES", 3)
    log.feed(*(row("c", n, n, v=0) for n in range(1, 11)), row("c", 1, 1, "p", v=0))
    log.feed(change("orders:5", id="1:c:1", time=NOW), row("t", None, 20))
    log.step(Draft.continue_truncation)
    assert len(log.data()) == 8
    log.restart()
    log.feed(row("c", 2, 21, v=1))

    assert log.data().keys() == {"orders:2", "orders:5", "others:1"} and not log.counts.duplicates
    assert {event.resource.origin for event in log.replica.events_named("1:c:1", EVERYTHING)} == {
        False,
        "orders",
        "others",
    }


def test_objects_are_mapped_or_rejected_with_the_key_and_the_path(log):
    good = {"kind": "line", "a": {"b": 7}, "at": NOW / 1000 + 0.123}
    values = [good, good, good | {"a": {}}, good | {"kind": ""}, good | {"at": NOW * 1000}, []]
    log.feed(*(PlainRecord(json.dumps(value).encode(), topic="l") for value in values), tombstone(b"7", "l"))

    assert [(event.type, event.time) for event in log.events] == [
        ("line.created", NOW + 123),
        ("line.updated", NOW + 123),
        ("line.deleted", NOW),
    ]
    causes = ["`id` needs the field a.b", "`type` needs the field kind", "`time_unit`", "not a JSON object"]
    assert all(cause in whole for cause, whole in zip(causes, log.rejects, strict=True))


def test_a_file_enters_as_its_difference_in_steps(log, monkeypatch):
    monkeypatch.setattr(sequencer, "STEP_RESOURCES", 3)
    monkeypatch.setattr("tailwatch.pipeline.sequencing.references.STEP_RESOURCES", 3)
    log.load(json.dumps([{"id": n} for n in range(10, 30)]))
    assert log.replica.head.batch >= 7
    log.events.clear()
    log.load("".join(f"- id: {n}\n" for n in range(20, 39)) + "- {id: 10, since: 2026-05-14}\n")

    changes = {int(event.resource.id[6:]): event.operation for event in log.events}
    assert changes == {10: "updated"} | dict.fromkeys(range(11, 20), "deleted") | dict.fromkeys(
        range(30, 39), "created"
    )
    assert log.data()["teams:10"]["since"] == "2026-05-14" and log.replica.head.clock == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a list"),
        ("- [", "not valid YAML"),
        ("- {id: 1}\n- {id: 1}", "item 2"),
        ("- {}", "field id"),
        ("- id: 1\n  tags: [a, a]\n  id: 2", "line 3 repeats the key 'id'"),
        pytest.param("[" * 200, "nests deeper", id="deep"),
        pytest.param(
            "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases", id="aliases"
        ),
    ],
)
def test_a_broken_file_is_refused_whole(log, text, cause):
    with pytest.raises(TailwatchError, match=cause):
        log.load(text)


def test_yaml_keeps_as_text_what_only_looks_like_a_number_or_a_boolean(log):
    texts = {"id": "0123", "on": "NO", "at": "12:30", "hash": "12e34", "since": "2026-05-14 09:00:00"}
    lines = "".join(f"  {name}: {text}\n" for name, text in texts.items())
    log.load(f"\ufeff- &first\r\n{lines}- {{<<: *first, id: 7, a: [-1.5, true, ~, id, id], b: }}")

    more = {"id": 7, "a": [-1.5, True, None, "id", "id"], "b": None}
    assert log.data() == {"teams:0123": texts, "teams:7": texts | more}


def changed(topic, key, op, source, before=None, **after):
    value = {"op": op, "before": before, "after": after or None, "source": source}
    return PlainRecord(json.dumps(value).encode(), key, timestamp=NOW, topic=topic)


def test_an_update_of_the_mapped_id_moves_the_row_but_a_swap_loses_none(log):
    changes = [
        changed("c", None, "c", {"lsn": 1}, code="a", v=1),
        changed("c", None, "c", {"lsn": 2}, code="b", v=2),
        changed("c", None, "u", {"lsn": 3}, {"code": "a", "v": 1}, code="b", v=1),
        changed("c", None, "u", {"lsn": 4}, {"code": "b", "v": 2}, code="a", v=2),
        changed("c", None, "u", {"lsn": 5}, {"code": "b", "v": 1}, code="z", v=TOAST),
    ]
    log.feed(*changes, *changes)

    assert log.data() == {"codes:a": {"code": "a", "v": 2}, "codes:z": {"code": "z", "v": 1}}
    assert [event.type for event in log.events[-2:]] == ["code.deleted", "code.created"]
    assert log.counts.duplicates == 5


def test_an_empty_key_is_an_id_and_a_mapped_id_needs_no_readable_key(log):
    log.feed(changed("o", b'{"id":""}', "c", {}, v=1), changed("c", b"Struct{code=a}", "c", {}, code="a"))
    assert log.data().keys() == {"orders:", "codes:a"}
    log.feed(changed("c", b"Struct{code=a}", "d", {}, {"code": "a"}), tombstone(b"Struct{code=a}", "c"))
    assert log.data().keys() == {"orders:"} and not log.rejects


def test_states_that_share_a_position_of_mysql_are_no_duplicates(log):
    key, place = b'{"id":1}', {"file": "bin.1", "pos": 4, "row": 0}
    reread = changed("o", key, "r", {"snapshot": "incremental", "file": "", "pos": 0, "row": 0}, v=0)
    updates = [changed("o", key, "u", place, v=v) for v in (1, 2)]
    log.feed(reread, *updates, *updates, reread)
    assert [event.resource.data["v"] for event in log.events] == [0, 1, 2, 0]


def test_the_placeholder_of_an_array_of_dates_is_not_read_as_dates(log):
    schema = [{"field": "days", "items": {"name": "io.debezium.time.Date"}}]
    log.feed(
        row("c", 1, 1, schema=schema, days=[1]), row("u", 1, 2, schema=schema, days=list(TOAST.encode()))
    )
    assert log.data() == {"orders:1": {"days": ["1970-01-02"]}}


def test_a_string_full_of_brackets_does_not_stop_the_sequencer(log):
    text = json.dumps("{" * 200)
    log.feed(row("c", 1, 1, schema=[{"field": "doc", "name": "io.debezium.data.Json"}], doc=text))
    log.feed(PlainRecord(text.encode(), topic="l"))
    assert log.data() == {"orders:1": {"doc": "{" * 200}} and log.rejects == [
        "the value is not a JSON object"
    ]


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ({"key": "k", "payload": "{}", "ts": 1}, b"k"),
        ({"key": "k", "payload": None}, b"k"),
        (
            {"topic": "t", "partition": 0, "offset": 1, "key": "k", "payload": "{}", "value_schema_id": 3},
            b"k",
        ),
        ({"key": "k", "payload": "some words", "ts": 1}, None),
    ],
)
def test_an_edited_dump_is_told_from_a_bare_value(line, key):
    assert reader_for("l")(json.dumps(line).encode(), "").key == key

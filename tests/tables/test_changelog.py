from random import Random

import pytest

from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.frames import FRAME_BYTES


class Copy:
    """A table, which writes a changelog or follows one."""

    def __init__(self):
        self.stored = {}
        self.restart()

    @property
    def items(self):
        return {key: value for key, value in self.stored.items() if not key.startswith(b"~")}

    def scan(self, start, stop):
        return [(key, value) for key, value in self.stored.items() if start <= key < stop]

    def restart(self):
        self.changelog = Changelog("topic", self)

    def write(self, key, value):
        records, notes = self.changelog.encode([(key, value)])
        self._apply([(key, value), *notes])
        return records

    def follow(self, records):
        self._apply(self.changelog.decode(records))
        return self

    def _apply(self, writes):
        self.stored = {key: value for key, value in (self.stored | dict(writes)).items() if value is not None}


def compacted(records):
    latest = {key: at for at, (key, _) in enumerate(records)}
    return [record for at, record in enumerate(records) if latest[record[0]] == at]


def live(records):
    return [(key, value) for key, value in compacted(records) if value is not None]


@pytest.mark.parametrize(
    ("key_bytes", "value_bytes", "count"),
    [
        (1, 0, 1),
        (1, FRAME_BYTES - 1, 1),
        (1, FRAME_BYTES, 3),
        (1, 3 * FRAME_BYTES, 5),
        (2 * FRAME_BYTES, 0, 4),
    ],
)
def test_an_item_of_any_size_goes_through_records_that_kafka_takes(key_bytes, value_bytes, count):
    key, value = b"k" * key_bytes, Random(0).randbytes(value_bytes)
    writer = Copy()

    records = writer.write(key, value)

    assert len(live(records)) == count
    assert max(len(key) + len(value or b"") for key, value in records) < FRAME_BYTES + 100
    assert Copy().follow(records).items == {key: value}
    assert live(records + writer.write(key, None)) == []


@pytest.mark.parametrize(("size", "count"), [(FRAME_BYTES, 3), (10, 1)])
def test_an_item_that_shrinks_after_a_restart_leaves_no_parts_behind(size, count):
    writer = Copy()
    records = writer.write(b"k", b"a" * 4 * FRAME_BYTES)
    writer.restart()
    records += writer.write(b"k", b"b" * size)

    assert len(live(records)) == count
    assert Copy().follow(records).items == Copy().follow(live(records)).items == {b"k": b"b" * size}


def test_a_reader_may_not_stop_within_an_item():
    *parts, join = Copy().write(b"k", b"a" * FRAME_BYTES)
    reader = Copy().follow(parts)

    assert (reader.items, reader.changelog.is_between_items) == ({}, False)
    assert reader.follow([join]).changelog.is_between_items


def test_a_reader_ends_with_the_table_wherever_compaction_overtakes_it(monkeypatch):
    monkeypatch.setattr("tailwatch.tables.storage.changelog.FRAME_BYTES", 16)
    for seed in range(500):
        random, writer, records = Random(seed), Copy(), []
        for _ in range(8):
            size = random.choice([None, 0, 5, 20, 60])
            records += writer.write(
                random.choice([b"a", b"b", b"long" * 6]), None if size is None else random.randbytes(size)
            )
            if random.random() < 0.3:
                writer.restart()
        read, cleaned = sorted(random.choices(range(len(records) + 1), k=2))

        reader = Copy().follow(records[:read]).follow(compacted(records[read:cleaned]) + records[cleaned:])

        assert reader.stored == Copy().follow(live(records)).stored == writer.stored, seed
        assert reader.changelog.is_between_items, seed


def test_a_copy_of_the_table_gets_the_same_notes_as_the_writer(store):
    writer, copy = (Changelog("topic", store.state_table) for _ in range(2))
    large, noted = b"x" * (FRAME_BYTES + 1), 0
    for writes in (
        [(b"a", b"small"), (b"b", None)],
        [(b"a", large), (b"b", large * 2), (b"c", b"small")],
        [(b"a", b"small"), (b"b", large)],
        [(b"b", None), (b"c", large), (b"c", b"small")],
    ):
        notes = copy.notes_for(writes)
        assert notes == writer.encode(writes)[1]
        noted += len(notes)
    assert noted == 7

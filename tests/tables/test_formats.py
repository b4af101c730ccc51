from contextlib import closing
from random import Random

import pytest

from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.formats import FORMAT, StorageError
from tailwatch.tables.storage.frames import FRAME_BYTES, Joiner, frames

NEWER = f"has format {FORMAT + 1}, but this release reads only up to {FORMAT}; run a newer Tailwatch"


@pytest.mark.parametrize(("size", "count"), [(1, 1), (FRAME_BYTES, 1), (FRAME_BYTES + 1, 2), (2**21, 4)])
def test_a_value_comes_back_with_its_last_frame(size, count):
    value = Random(0).randbytes(size)

    assert list(map(Joiner("topic").add, frames(value))) == [None] * (count - 1) + [value]


@pytest.mark.parametrize("kept", [slice(1, None), slice(2)], ids=["no beginning", "no end"])
def test_part_of_a_value_is_passed_over(kept):
    broken = list(frames(b"a" * 3 * FRAME_BYTES))[kept]

    assert list(map(Joiner("topic").add, [*broken, *frames(b"next")])) == [None, None, b"next"]


def test_a_newer_frame_is_refused():
    with pytest.raises(StorageError, match=f"a record of topic {NEWER}"):
        Joiner("topic").add(bytes([FORMAT + 1, 3]))


def test_a_newer_changelog_record_is_refused(store):
    with pytest.raises(StorageError, match=f"a record of topic {NEWER}"):
        Changelog("topic", store.state_table).decode([(b"kkey", bytes([FORMAT + 1]))])


def test_a_newer_directory_is_refused_and_left_as_it_is(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr("tailwatch.tables.storage.database.FORMAT", FORMAT + 1)
        with closing(Database(tmp_path, ["added"], "process")) as database:
            database.write({"added": [(b"k", b"v")]})

    with pytest.raises(StorageError, match=NEWER):
        Database(tmp_path, ["state"], "process")

    monkeypatch.setattr("tailwatch.tables.storage.formats.FORMAT", FORMAT + 1)
    with closing(Database(tmp_path, ["added"], "process")) as database:
        assert database["added"].get(b"k") == b"v"


def test_a_directory_in_use_is_refused(tmp_path):
    with closing(Database(tmp_path, [], "process")), pytest.raises(StorageError, match="another Tailwatch"):
        Database(tmp_path, [], "process")


def test_an_older_directory_keeps_its_format_until_it_is_written(tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("tailwatch.tables.storage.database.FORMAT", FORMAT - 1)
        Database(tmp_path, ["state"], "process").close()

    for expected in (FORMAT - 1, FORMAT):
        Database(tmp_path, ["state"], "process").close()
        with closing(Database(tmp_path, ["state"], "process")) as database:
            assert database.format == expected
            database.write({"state": [(b"k", b"v")]})


def test_a_configuration_that_holds_the_format_down_is_refused_with_the_way_on(tmp_path):
    config = tmp_path / "tailwatch.toml"
    config.write_text(f'[upgrade]\nsettle = "10m"\nformat = {FORMAT}')
    Settings.read(config)

    config.write_text("[upgrade]\nformat = 1")
    with pytest.raises(TailwatchError, match=r"upgrade\.format: .* stop all workers, then remove this key"):
        Settings.read(config)

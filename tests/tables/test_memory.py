from contextlib import closing

import pytest

from tailwatch.agents.host.memory import adopt_budget
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.state import PAGE
from tailwatch.tables.state.cached_state import CachedState
from tailwatch.tables.storage.database import Database
from tailwatch.tables.storage.memory import MIB, Budget, budget, set_budget


@pytest.fixture(autouse=True)
def _keep_the_budget():
    before = budget()
    yield
    set_budget(before)


@pytest.fixture
def database(tmp_path):
    set_budget(Budget(256 * MIB, 4))
    with closing(Database(tmp_path, ["state"], "scratch")) as database:
        yield database


def test_state_is_weighed_in_bytes(database):
    state = CachedState(database["state"])
    for number in range(1000):
        state.put(b"small %d" % number, number)
    assert not state.is_full
    for number in range(40):
        state.put(b"large %d" % number, "x" * 100_000)
    assert state.is_full
    database.write({"state": state.drain()})
    assert not state.is_full
    assert all(state.get(b"large %d" % number) for number in range(40))
    assert state.is_full


@pytest.mark.parametrize("period", [2, 3, 4, 8])
def test_large_entries_are_seen_whatever_their_rhythm(database, period):
    """A `for` view stores a row and a timer in turn."""
    state, row = CachedState(database["state"]), "x" * 1000
    for number in range(period * state.room // len(row)):
        state.put(b"%d" % number, row if number % period == 1 else number)
    assert state.is_full


@pytest.mark.parametrize("count", [3, PAGE, 3 * PAGE + 1])
def test_a_space_is_cleared_without_decoding_its_values(database, count):
    table = database["state"]
    unreadable = [(b"a%05d" % number, b"\xc1") for number in range(count)]
    database.write({"state": [*unreadable, (b"b", b"another space")]})
    state = CachedState(table)
    state.space(b"a", 0).clear()
    database.write({"state": state.drain()})
    assert [key for key, _ in table.scan(b"")] == [b"b"]


def test_a_value_that_grew_in_place_does_not_stay_cached(database):
    state, value = CachedState(database["state"]), []
    state.put(b"key", value)
    assert not state.is_full
    value.append("x" * 4 * MIB)
    database.write({"state": state.drain()})
    assert state.get(b"key") == value
    assert state.get(b"key") is not value


def test_too_small_a_budget_is_refused_with_one_that_will_do(tmp_path):
    with pytest.raises(TailwatchError, match='shards = 64; set memory = "432MiB"'):
        adopt_budget(Settings(memory="256MiB", shards=64), tmp_path)
    adopt_budget(Settings(memory="432MiB", shards=64), tmp_path)
    assert budget() == Budget(432 * MIB, 64)
    adopt_budget(Settings(shards=256), tmp_path)


@pytest.mark.parametrize(
    ("groups", "limits", "warns"),
    [
        ("0::/pod/app", {"pod/app/memory.max": "max", "pod/memory.max": 512 * MIB}, True),
        ("3:cpu:/\n2:memory:/unseen", {"memory/memory.limit_in_bytes": 512 * MIB}, True),
        ("0::/", {"memory.max": 1024 * MIB}, False),
    ],
)
def test_a_lower_cgroup_limit_is_warned_of(tmp_path, caplog, groups, limits, warns):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    adopt_budget(Settings(), tmp_path)
    assert ("allows only 512 MiB" in caplog.text) == warns

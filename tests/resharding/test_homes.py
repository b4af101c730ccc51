"""No kind of key can be left behind by a change of shards."""

import importlib
import pkgutil
from contextlib import closing

import pytest

from tailwatch.agents.host.resharding.homes import Homes
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.storage.formats import StorageError

_WRITERS = ("tables.shards", "pipeline.shards", "agents.host", "agents.sinks")
_NOT_IN_THE_STATE = {"_FORMAT_1_TIMES", "_PROGRESS_SUFFIX", "_NO_ROWS", "_LINE_START"}


@pytest.fixture
def homes(tmp_path):
    with closing(ShardStore(tmp_path, "scratch")) as store:
        yield Homes([store], 3)


def test_every_prefix_that_a_shard_may_write_has_a_rule(homes):
    """Give a new kind of key a rule in homes.py, or list other bytes in `_NOT_IN_THE_STATE`."""
    packages = (importlib.import_module(f"tailwatch.{name}") for name in _WRITERS)
    found = (each for top in packages for each in pkgutil.walk_packages(top.__path__, f"{top.__name__}."))
    constants = {
        (each.name, name): value
        for each in found
        if not each.name.startswith("tailwatch.agents.host.alerts")  # its tables are temporary
        for name, value in vars(importlib.import_module(each.name)).items()
        if isinstance(value, bytes) and value and name not in _NOT_IN_THE_STATE
    }

    assert len(constants) > 15
    assert {place: value for place, value in constants.items() if value[0] not in homes.rules} == {}


def test_a_key_of_an_unknown_kind_is_an_error(homes):
    with pytest.raises(StorageError, match="unknown kind b'Z'"):
        homes.of(b"Zebra", b"")

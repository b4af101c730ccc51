from contextlib import closing

import pytest

from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import ShardStore


@pytest.fixture
def replica(tmp_path):
    with closing(Replica(tmp_path / "replica", "scratch")) as replica:
        yield replica


@pytest.fixture
def store(tmp_path):
    with closing(ShardStore(tmp_path / "shard", "scratch")) as store:
        yield store

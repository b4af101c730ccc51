"""A store that is topped up from Kafka ends as the owner's did."""

import asyncio
from contextlib import closing
from functools import partial
from uuid import uuid4

import msgspec
import pytest
from aiokafka import AIOKafkaProducer

from tailwatch.agents.host.node import Node
from tailwatch.agents.worker import topics as worker_topics
from tailwatch.agents.worker.shards.copying import ShardCopy, copier
from tailwatch.agents.worker.shards.standby import Standby
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.settings import Settings
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.shard_store import Run, ShardStore
from tailwatch.tables.storage.changelog import Changelog
from tailwatch.tables.storage.frames import FRAME_BYTES, frames
from tailwatch.tables.storage.memory import budget, set_budget
from tests.support.processes import PATIENCE_SECONDS
from tests.support.topics import Topics

pytestmark = pytest.mark.kafka


class Shard:
    """An owner's two topics, and a standby's store. The topics can lose their beginnings."""

    def __init__(self, topics, folder):
        kafka = {"brokers": [topics.address], "prefix": f"t{uuid4().hex[:12]}"}
        settings = Settings.model_validate({"kafka": kafka})
        self.topics, self.kafka, self.names = topics, settings.kafka, worker_topics.Topics(settings)
        topics.create(self.names.state)
        topics.create(self.names.deliveries)
        self.store = ShardStore(folder / "standby", "process")
        self._changelog = Changelog(self.names.state, self.store.state_table)

    def commit(self, writes, *runs):
        changes, _ = self._changelog.encode(list(writes.items()))
        packed = [frame for run in runs for frame in frames(msgspec.json.encode(run))]
        messages = {
            (self.names.state, 0): [(key, value, ()) for key, value in changes],
            (self.names.deliveries, 0): [(None, frame, ()) for frame in packed],
        }

        async def commit():
            async with fence(self.kafka, "shard-0", {}) as transactions:
                return await transactions.commit(messages)

        ends = self.topics.run(commit())
        self.topics.run(self._fence())  # which waits until the partitions are marked
        return ends

    def catch_up(self, let_go=False):
        """Returns how many records it read."""
        copy = ShardCopy(self.store, self.names, 0)

        def step():
            copy.is_held = not let_go

        async def catch_up():
            async with copier(self.kafka, self.names, [0], step) as reader:
                await reader.catch_up([copy])

        self.topics.run(catch_up())
        return copy.records_read

    def state(self):
        return dict(self.store.state_table.scan(b"", b"~"))

    def seqs(self):
        found = [0]
        while stored := self.store.run_after("sub", found[-1]):
            found.append(stored.last_seq)
        return found[1:]

    def close(self):
        self.store.close()

    async def _fence(self):
        async with fence(self.kafka, "shard-0", {}):
            pass


def run(seq, size=1):
    delivery = msgspec.Raw(msgspec.json.encode("x" * size))
    return Run("sub", "name", wall_clock(), seq, ["row"], [delivery], "key", None, b"", [None], [[]])


@pytest.fixture(scope="module")
def topics(broker):
    with closing(Topics(broker.address)) as topics:
        yield topics


@pytest.fixture
def shard(topics, tmp_path):
    with closing(Shard(topics, tmp_path)) as shard:
        yield shard


def test_each_round_reads_only_what_is_new_be_it_split_or_deleted(shard):
    large = b"v" * (3 * FRAME_BYTES)
    shard.commit({b"a": b"1", b"b": large, b"c": large}, run(1, 3 * FRAME_BYTES))
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == ({b"a": b"1", b"b": large, b"c": large}, [1])

    shard.commit({b"a": large, b"b": None, b"c": b"2"}, run(2))
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == ({b"a": large, b"c": b"2"}, [1, 2])
    assert shard.catch_up() == 0


def test_a_store_that_is_let_go_in_mid_round_is_left_alone_and_can_be_taken_up(shard):
    many = {b"a%05d" % number: b"1" for number in range(1999)}
    writes = many | {b"split": b"v" * (2 * FRAME_BYTES)}
    shard.commit(writes, run(1))
    shard.catch_up(let_go=True)
    assert shard.state().items() <= many.items() and shard.seqs() == []
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == (writes, [1])


def test_an_open_transaction_is_not_read_nor_is_it_once_aborted(shard):
    async def die_before_committing():
        producer = AIOKafkaProducer(
            bootstrap_servers=shard.topics.address, transactional_id=f"{shard.kafka.prefix}.shard-0"
        )
        await producer.start()
        await producer.begin_transaction()
        await producer.send_and_wait(shard.names.state, b"\x01half", b"kh", partition=0)
        await producer.stop()

    shard.topics.run(die_before_committing())
    assert shard.catch_up() == 0
    shard.commit({b"a": b"1"})
    shard.catch_up()
    assert shard.state() == {b"a": b"1"}


@pytest.mark.parametrize(
    "marks",
    [
        pytest.param({"current_at": wall_clock() - worker_topics.TOMBSTONE_LIFE}, id="old"),
        pytest.param({"state": 1000}, id="ahead of the changelog"),
        pytest.param({"deliveries": 1000}, id="ahead of the deliveries"),
    ],
)
def test_a_store_that_may_have_missed_a_deletion_is_filled_again(shard, marks):
    shard.commit({b"a": b"1"}, run(1))
    shard.catch_up()
    shard.store.write([(b"deleted long ago", b"1")], (), **marks)
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == ({b"a": b"1"}, [1])
    assert shard.catch_up() == 0


def test_topics_whose_beginnings_have_passed_the_store(shard):
    shard.commit({b"a": b"1"}, run(1))
    shard.catch_up()
    ends = shard.commit({b"a": None}, run(2, 2 * FRAME_BYTES))
    shard.commit({b"b": b"2"}, run(3))
    shard.topics.delete_records(shard.names.deliveries, ends[shard.names.deliveries] - 1)
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == ({b"b": b"2"}, [1, 3])

    ends = shard.commit({b"b": None})
    shard.commit({b"c": b"3"})
    shard.topics.delete_records(shard.names.state, ends[shard.names.state])
    shard.catch_up()
    assert (shard.state(), shard.seqs()) == ({b"c": b"3"}, [3])


def test_a_standby_keeps_only_what_the_owner_does_and_writes_nothing(shard, tmp_path, request):
    request.addfinalizer(partial(set_budget, budget()))
    runs = [run(seq, 1000) for seq in (1, 2, 3)]
    with closing(ShardStore(tmp_path / "owner", "scratch")) as owner:
        owner.write((), owner.deliveries.place(runs))
        owner.deliveries.expire_early(None, 1, False, None)
        changes = dict(owner.ledger.drain())
    shard.commit({b"a": b"1"} | changes, *runs)
    settings = Settings(data_dir=tmp_path / "var", shards=1)

    async def stand_by():
        node = Node(settings, {}, "process")
        standby = Standby(node, shard.kafka, shard.names)
        store = standby.store(0)
        with standby.keeping(0):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not (first := store.run_after("sub", 0)) or first.first_seq == 1:
                    await asyncio.sleep(0.05)
        found = first.first_seq, store.state_table.get(b"a")
        standby.close_store(0)
        await node.close()
        return found

    assert shard.topics.run(stand_by()) == (2, b"1")
    assert [len(shard.topics.read(name)) for name in (shard.names.state, shard.names.deliveries)] == [2, 3]

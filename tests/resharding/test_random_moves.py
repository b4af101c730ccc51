"""Shards on real RocksDB change their number at random moments, and deliver what an undisturbed one does."""

import asyncio
import json
from collections import Counter
from contextlib import closing
from itertools import count

import pytest
from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.embedded.resharding import reshard
from tailwatch.agents.host.node import Node
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.pipeline.shards.shard import Shard, shard_of
from tailwatch.tables.log.batches import Append
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.shards.sink_ledger import Fate, Lane, LaneState, Outgoing, Parked, Span
from tailwatch.tables.storage.memory import budget, set_budget
from tests.properties.examples import examples
from tests.properties.in_memory import add_to, define
from tests.properties.queries import Query
from tests.properties.test_joining import closed_stream, random_configurations

_HELD = "from resources | where resource.data.n > {} | until resource.data.n < 1 | project resource.id"
"""An edit of this view inherits the rows that the old one held."""


class CrashError(Exception):
    pass


def step(shard, store, rng=None):
    """With `rng`, it does only a little, so that subscriptions are found at every stage."""
    ends_at = shard.buffer.stopwatch() + (rng.choice([1, 3, 30]) if rng else 1e9)
    if shard.unread > 0:
        shard.step_front(ends_at, is_metered=False)
    for principal in list(shard.principals_behind) if not rng or rng.random() < 0.3 else ():
        shard.step_behind(principal, ends_at + 3)
    checkpoint = store.prepare(shard.checkpoint(), 1)
    store.commit(checkpoint)
    return checkpoint.runs


def retained(store, incarnation):
    found = []
    while run := store.run_after(incarnation, len(found)):
        found += map(json.loads, map(bytes, run.deliveries))
    return found


class World:
    """One log, with shards that are moved, and beside them one shard that is not and that never lags."""

    def __init__(self, folder, rng, stages):
        self._rng, self._stages = rng, stages
        self.node = Node(Settings(data_dir=folder, shards=rng.randint(1, 3)), {}, "process")
        self._replica = self.node.replica
        self._replica.set_marks(shards=self.node.settings.shards)
        self._steady_store = ShardStore(folder / "steady", "scratch")
        self._steady = self._shard(0, 1, self._steady_store)
        self._written = {}
        """Each definition that has had deliveries, by incarnation, with the last that was seen of them."""
        self._told = {}
        self._open()

    def add(self, item, definitions):
        replica = self._replica
        if definitions:
            self._configure(definitions)
        add_to(draft := Draft(replica, SequencerSettings(), LATEST), [item])
        replica.append(Append.of(draft.batch()))
        while self._steady.has_work:
            step(self._steady, self._steady_store)
        for shard, store in zip(self._shards, self._stores, strict=True):
            while self._rng.random() < 0.6:
                self._step(shard, store, self._rng)

    def begin_to_inherit(self, definitions):
        """Edit the view `held`, and have its shard take that in, but go no further."""
        number = shard_of("held", len(self._stores))
        shard, store = self._shards[number], self._stores[number]
        while shard.has_work:
            self._step(shard, store)
        edited = replace(definitions[-1], query=_HELD.format(self._rng.random()))
        self._configure([*definitions[:-1], edited])
        shard.step_front(float("inf"), is_metered=False)
        store.commit(store.prepare(shard.checkpoint(), 1))

    def change_shards(self, monkeypatch):
        """Sometimes it crashes at a write, and then starts with yet another number."""
        rng, node = self._rng, self.node
        self._stages.update(member.stage for shard in self._shards for member in shard.members.values())
        members = (member for shard in self._shards for member in shard.members.values())
        self._stages["inheriting"] += any(member.progress.legacy for member in members)
        self._stages["uneven"] += len({shard.front for shard in self._shards}) > 1
        before = {each: retained(self._home(run.key), each) for each, run in self._written.items()}
        self._close_stores()
        for crash_at in (rng.randrange(30), None) if rng.random() < 0.7 else (None,):
            shards = rng.choice([each for each in (1, 2, 3, 4) if each != node.settings.shards])
            node.settings = node.settings.model_copy(update={"shards": shards})
            with monkeypatch.context() as patched:
                patched.setattr(ShardStore, "write", crashing(ShardStore.write, crash_at))
                try:
                    asyncio.run(reshard(node))
                except CrashError:
                    self._stages["half moved"] += bool(self._replica.mark("moving_to"))
        self._open()
        assert len(list(node.settings.data_dir.glob("shard-*"))) == shards
        for incarnation, run in self._written.items():
            self._check_moved(run, before[incarnation])
        for store in self._stores:
            stored = sum(len(value) for _, value in store.state_table.scan(b"R", b"S"))
            assert sum(store.deliveries.sizes().values()) == stored

    def finish(self):
        for shard, store in zip(self._shards, self._stores, strict=True):
            while shard.has_work:
                self._step(shard, store)
        for key, definition in self._replica.definitions.items():
            expected = retained(self._steady_store, definition.incarnation)
            assert retained(self._home(key), definition.incarnation) == expected, definition
        assert operator_state(self._stores).keys() <= {
            each.incarnation.encode() for each in self._replica.definitions.values()
        }

    def close(self):
        self._close_stores()
        self._steady_store.close()
        asyncio.run(self.node.close())

    def _configure(self, definitions):
        replica = self._replica
        draft = Draft(replica, SequencerSettings(), wall=max(replica.head.clock, 1))
        draft.configure(definitions, replica.definitions, replica.head.global_seq.to_bytes(8))
        replica.append(Append.of(draft.batch()))
        while self._steady.has_work:
            step(self._steady, self._steady_store)

    def _check_moved(self, run, before):
        home, lane, incarnation = self._home(run.key), Lane("sink", run.first_incarnation), run.incarnation
        after = retained(home, incarnation)
        assert after[: len(before)] == before  # levelling may have added some
        assert [each["seq"] for each in after] == list(range(1, len(after) + 1))
        assert home.owed["sink"][incarnation].last == len(after)
        assert home.grants(run.grants) is not None
        assert home.ledger.parked.size(lane) == home.ledger.state_of(lane).held_back == self._told[lane]
        assert home.ledger.fates.size(Lane("sink", incarnation)) == 1
        for other in (each for each in self._stores if each is not home):
            assert not other.run_after(incarnation, 0) and incarnation not in other.owed.get("sink", ())
            assert not any(section.size(lane) for section in other.ledger.sections)

    def _step(self, shard, store, rng=None):
        """It also leaves records in the ledger, as a sink's pump would."""
        for run in step(shard, store, rng):
            self._written[run.incarnation] = run
            lane = Lane("sink", run.first_incarnation)
            told = self._told[lane] = self._told.get(lane, 0) + 1
            outgoing = Outgoing(run.incarnation, "", run.key, "p", 1, "row", 1, Raw(b"{}"), b"", None, ())
            store.ledger.parked.append(lane, Parked(outgoing, 1, "down"))
            store.ledger.lane_states.put(lane, b"", LaneState(held_back=told))
            store.ledger.fates.put(Lane("sink", run.incarnation), b"1", Span(1, Fate("parked")))
        store.commit(store.prepare({}, 1))

    def _home(self, key):
        return self._stores[shard_of(key, len(self._stores))]

    def _shard(self, number, shards, store):
        limits = self.node.settings.limits.for_queries()
        return Shard(number, shards, self._replica, store.state, limits, None, count().__next__)

    def _open(self):
        shards = self.node.settings.shards
        self._stores = [self.node.open_shard_store(number) for number in range(shards)]
        self._shards = [self._shard(number, shards, store) for number, store in enumerate(self._stores)]

    def _close_stores(self):
        while self._stores:
            self._stores.pop().close()


def crashing(write, at):
    calls = count()

    def write_or_crash(*arguments, **marks):
        if next(calls) == at:
            raise CrashError
        write(*arguments, **marks)

    return write_or_crash


def operator_state(stores):
    return Counter(key[1:25] for store in stores for key, _ in store.state_table.scan(b"o", b"p"))


@pytest.mark.slow
def test_changing_the_number_of_shards_changes_no_delivery(tmp_path, monkeypatch, request):
    request.addfinalizer(lambda former=budget(): set_budget(former))  # noqa: B008
    monkeypatch.setattr("tailwatch.agents.host.resharding.moving._PAGE_STEPS", 25)
    monkeypatch.setattr("tailwatch.tables.log.replica._SNAPSHOT_PAGE", 2)
    stages = Counter()
    for number, rng in enumerate(examples("resharding", 3)):
        stream = closed_stream(rng)
        configurations = {
            at: [
                replace(each, sinks=("sink",))
                for each in (*wanted, define(Query(_HELD.format(at % 4 + 1)), name="held", start="now"))
            ]
            for at, wanted in random_configurations(rng, stream).items()
        }
        moves = {at + rng.randrange(4) for at in rng.sample(sorted(configurations), 3)}
        with closing(World(tmp_path / str(number), rng, stages)) as world:
            for at, item in enumerate(stream):
                world.add(item, configurations.get(at))
                if at == max(moves):
                    world.begin_to_inherit(configurations[max(each for each in configurations if each <= at)])
                if at in moves:
                    world.change_shards(monkeypatch)
            world.finish()
    assert all(
        stages[each]
        for each in ("front", "behind", "loading", "waiting", "inheriting", "uneven", "half moved")
    ), stages

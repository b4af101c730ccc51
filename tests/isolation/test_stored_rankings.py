"""A ranking is stored as its changes, and read whole."""

import json
import random
from contextlib import closing

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer
from tailwatch.tables.shards.runs import RUN_BYTES
from tailwatch.tables.shards.shard_store import ShardStore
from tests.isolation.storing import readable
from tests.properties.in_memory import MemoryState

INCARNATION = "1" * 24


class Ranked:
    """A ranking whose deliveries go to a store."""

    def __init__(self, store, limit):
        self.store, self.buffer = store, DeliveryBuffer()
        self.program = compile_query(f"from events | sort by event.time | limit {limit}")
        self.channel = Channel(
            Definition("top", "alice", "", {}, "now", (), EVERYTHING, INCARNATION), self.buffer
        )
        self.channel.origins = []
        self.space = Space(MemoryState(), b"", 10**6)
        self.delivered, self.written = [], 0
        self.restart()

    def restart(self):
        self.store.reload()
        self.ranking = Ranking(self.space, self.program, self._emit)

    def _emit(self, kind, row, key, shows, rows):
        self.channel.emit(kind, row, key, shows).rows = rows
        self.delivered.append(rows)

    def checkpoint(self, wall=1):
        deliveries = [delivery for _, delivery in self.buffer.take()]
        checkpoint = self.store.prepare({self.channel: deliveries} if deliveries else {}, wall)
        self.store.commit(checkpoint)
        # This is also all that a worker sends to Kafka.
        self.written += sum(len(key) + len(value or b"") for key, value in checkpoint.state)
        self.written += sum(len(packed) for _, packed in checkpoint.logged)

    def rise(self, number, wall=1):
        self.ranking.insert(int_key(-number), {"n": number, "text": "x" * 1000}, keep_the_rest=False)
        self.ranking.publish()
        self.checkpoint(wall)


@pytest.fixture
def store(tmp_path):
    with closing(ShardStore(tmp_path / "shard", "scratch")) as store:
        yield store


@pytest.mark.parametrize(("limit", "events"), [(100, 150), (100, 1500), (1000, 1500)])
def test_a_change_takes_the_same_room_whatever_the_length_of_the_ranking(store, limit, events):
    ranked = Ranked(store, limit)
    for number in range(events):
        ranked.rise(number)

    assert ranked.written / events < 3000
    for seq in (0, events // 2, events - 1):
        run = store.run_after(INCARNATION, seq)
        assert json.loads(bytes(run.deliveries[0]))["rows"] == ranked.delivered[seq]
        assert sum(map(len, run.deliveries[:-1])) < RUN_BYTES


@pytest.mark.parametrize("seed", range(5))
def test_every_retained_delivery_reads_as_it_was_made(store, seed):
    chance, ranked, placed = random.Random(seed), Ranked(store, 12), {}
    walls, expired_before = [], 0
    for wall in range(1, 400):
        for _ in range(chance.choice((1, 1, 3))):
            name = chance.randrange(20)
            row = {
                "text": chance.choice(('"rows":[]', "é")) * chance.choice((0, 40)),
                "n": chance.randrange(2),
            }
            new = None if chance.random() < 0.2 else (int_key(chance.randrange(30)) + int_key(name), row)
            ranked.ranking.move(placed.get(name), new)
            placed[name] = new
            ranked.ranking.publish()
        top = [row for _, row in sorted(filter(None, placed.values()), key=lambda each: each[0])[:12]]
        assert next((rows for rows in ranked.delivered[::-1] if rows is not None), []) == top
        assert ranked.ranking.bytes == sum(
            len(json.dumps(row, separators=",:", ensure_ascii=False).encode()) for row in top
        )
        if chance.random() < 0.02:
            ranked.channel.notify("restored", "")
            ranked.delivered.append(None)
        ranked.checkpoint(wall)
        walls += [wall] * (len(ranked.delivered) - len(walls))
        if chance.random() < 0.02:
            ranked.restart()
        if chance.random() < 0.1:
            expired_before = max(expired_before, wall + 1 - chance.choice((0, 5, 100)))
            while store.deliveries.expire("alice", expired_before):
                ranked.checkpoint(wall)
            kept = [
                (seq, rows)
                for seq, rows in enumerate(ranked.delivered, 1)
                if walls[seq - 1] >= expired_before
            ]
            assert [(each["seq"], each.get("rows")) for each in readable(store, INCARNATION)] == kept


def test_nothing_is_left_of_a_ranking_that_has_expired(store):
    ranked = Ranked(store, 50)
    for number in range(200):
        ranked.rise(number, wall=number * DAY // 100)
    while store.deliveries.expire("alice", 2 * DAY):
        pass
    list(store.deliveries.forget_incarnations(()))
    ranked.checkpoint()

    assert {key[:1] for key, _ in store.state_table.scan(b"")} == {b"g", b"G"}, "only its grants"
    assert store.delivery_bytes() == {}

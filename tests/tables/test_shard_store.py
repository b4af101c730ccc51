import json

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.pipeline.subscriptions.subscription import Channel, DeliveryBuffer
from tailwatch.tables.log.batches import Append
from tests.support.records import change
from tests.tables.logs import append

ONE = "1" * 24


def channel(incarnation=ONE):
    made = Channel(
        Definition("name", None, "", {}, "now", ("a", "b"), EVERYTHING, incarnation), DeliveryBuffer()
    )
    made.origins = []
    return made


def prepare(store, channel, count, wall=0):
    return store.prepare({channel: [channel.emit("row", {}) for _ in range(count)]} if count else {}, wall)


def cursors(store):
    return {sink: (owed.sent, owed.last) for sink, all in store.owed.items() for owed in all.values()}


def test_nothing_can_be_read_before_it_is_committed(store):
    checkpoint = prepare(store, channel(), 3)
    assert (cursors(store), store.run_after(ONE, 0)) == ({}, None)

    store.commit(checkpoint, offset=7)

    assert (cursors(store), store.mark("offset")) == ({"a": (0, 3), "b": (0, 3)}, 7)
    assert [json.loads(bytes(each))["seq"] for each in store.run_after(ONE, 0).deliveries] == [1, 2, 3]


def test_a_run_holds_the_next_delivery_of_its_own_subscription(store):
    store.commit(prepare(store, channel(), 501))
    store.commit(prepare(store, channel("2" * 24), 600))

    runs = [store.run_after(ONE, seq) for seq in (0, 499, 500, 501)]
    assert [run and (run.first_seq, run.last_seq) for run in runs] == [(1, 500), (1, 500), (501, 501), None]


def test_a_cursor_is_stored_with_the_next_checkpoint(store):
    store.commit(prepare(store, channel(), 3))
    store.acknowledge("a", ONE, 3)
    store.reload()
    assert cursors(store) == {"a": (0, 3), "b": (0, 3)}

    store.acknowledge("a", ONE, 3)
    store.acknowledge("b", ONE, 1)
    store.commit(prepare(store, None, 0))
    store.reload()
    assert cursors(store) == {"b": (1, 3)}


def test_a_sink_may_move_on_while_a_checkpoint_is_being_made(store):
    source = channel()
    store.commit(prepare(store, source, 3))
    checkpoint = prepare(store, source, 2)
    store.acknowledge("a", ONE, 3)
    store.commit(checkpoint)
    assert cursors(store) == {"a": (3, 5), "b": (0, 5)}

    store.commit(prepare(store, None, 0))
    store.reload()
    assert cursors(store) == {"a": (3, 5), "b": (0, 5)}


def test_trim_drops_the_runs_written_before_a_time(store):
    source = channel()
    for wall in (10, 20):
        store.commit(prepare(store, source, 2, wall))

    assert [store.deliveries.expire(None, time) for time in (10, 20, 20)] == [False, True, False]
    assert store.run_after(ONE, 0).first_seq == 3


def test_a_shard_that_retention_has_overtaken_says_so_and_goes_on(replica, store):
    def catch_up():
        store.reload()
        shard = Shard(0, 1, replica, store.state, DEFAULT_LIMITS)
        while shard.has_work:
            shard.step_front(float("inf"), is_metered=False)
            for principal in list(shard.principals_behind):
                shard.step_behind(principal, float("inf"))
        deliveries = shard.checkpoint()
        store.commit(store.prepare(deliveries, 0))
        return [(each.seq, each.code or each.row["id"]) for some in deliveries.values() for each in some]

    query = "from events | project resource.id as id"
    draft = Draft(replica, SequencerSettings(), 1)
    draft.configure([Definition("name", None, query, {}, "earliest", (), EVERYTHING)], {}, b"nonce")
    replica.append(Append.of(draft.batch()))
    append(replica, change("read", time=10))
    assert catch_up() == [(1, "read")]

    append(replica, change("lost", time=20))
    append(replica, change("kept", time=30))
    replica.trim(replica.head.global_seq - 1)
    assert catch_up() == [(2, "gap"), (3, "kept")]

    append(replica, change("new", time=40))
    assert catch_up() == [(4, "new")]

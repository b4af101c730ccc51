from contextlib import closing
from itertools import product
from random import Random

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.log.identity import id_hash
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.pipeline.subscriptions.subscription import as_seen_by
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.event_ids import blocks_between
from tailwatch.tables.log.event_indexes import HISTORY
from tailwatch.tables.log.inventory import IDS
from tailwatch.tables.log.replica import Replica
from tests.support.records import change, delete
from tests.tables.logs import append

STATES = [
    {},
    {"a": 1},
    {"a": 1, "ab": 1},
    {"a": 2, "ab": 1},
    {"a": 2},
    {"a": 2, "c": 1},
    {"a": 2, "ab": 2, "c": 1},
]
"""At each position of the log that `fill` writes."""


def fill(replica):
    append(replica, change("a", {"v": 1}, time=10, id="1"), change("ab", {"v": 1}, time=20, id="2"))
    append(replica, change("a", {"v": 2}, time=20, id="3"), delete("ab", time=30, id="4"))
    # The first id has been forgotten by now, and comes again.
    append(replica, change("c", {"v": 1}, time=40, id="1"), change("ab", {"v": 2}, time=50, id="6"))


def state_at(replica, position):
    found, start = [], b""
    while start is not None:
        page, start = replica.snapshot(position, start, EVERYTHING)
        found += [(resource.id, resource.data["v"]) for resource in page]
    return found


@pytest.mark.parametrize("page", [1, 1000])
def test_a_snapshot_is_the_state_at_its_position_in_order(replica, monkeypatch, page):
    monkeypatch.setattr("tailwatch.tables.log.replica._SNAPSHOT_PAGE", page)
    fill(replica)

    assert [state_at(replica, position) for position in range(7)] == [list(each.items()) for each in STATES]


def test_a_position_is_just_before_the_first_entry_of_that_time(replica):
    assert replica.position_at(10) == 0
    fill(replica)

    assert list(map(replica.position_at, [-1, 10, 11, 20, 21, 40, 50, 51])) == [0, 0, 1, 1, 3, 4, 5, 6]


@pytest.mark.parametrize(("written_before", "earliest"), [(20, 0), (21, 2), (31, 4), (99, 6)])
def test_old_batches_expire_but_can_still_be_read(replica, written_before, earliest):
    fill(replica)

    replica.expire(written_before)

    assert (replica.earliest, len(replica.read(0))) == (earliest, 6)


@pytest.mark.parametrize(("position", "floor"), [(1, 0), (2, 2), (3, 2), (4, 4), (6, 6)])
def test_trim_drops_whole_batches(replica, position, floor):
    fill(replica)

    assert replica.trim(position) == (floor > 0)
    assert not replica.trim(position)

    assert replica.floor == replica.position_at(0) == floor
    assert [entry.global_seq for entry in replica.read(floor)] == list(range(floor + 1, 7))
    assert [dict(state_at(replica, position)) for position in range(floor, 7)] == STATES[floor:]


def test_trim_drops_history_but_no_id(replica):
    fill(replica)

    replica.trim(4)

    assert all(replica.sighting(id_hash(id)) for id in "12346")
    assert [replica.knows(Resource(name).key()) for name in ("a", "ab", "c", "d")] == [True] * 3 + [False]
    assert [event.global_seq for event in replica.events_of(Resource("ab").key(), 6, 9)] == [6]


def test_the_indexes_hold_at_most_twice_what_is_retained_also_across_restarts(replica):
    for time in range(1, 60):
        append(replica, change(f"r{time}", time=time, id=str(time)), delete(f"r{time}", time=time))
        replica.trim(replica.head.global_seq - 10)
        if time % 7 == 0:
            replica.reload()

        for names in (HISTORY, IDS):
            assert sum(len(list(replica.database[name].scan(b""))) for name in names) <= 2 * 12
        retained = range(max(1, time - 4), time + 1)
        assert [n for n in range(60) if replica.knows(Resource(f"r{n}").key())] == list(retained)
        assert all(replica.event_named(str(n), None, EVERYTHING) for n in retained)


def test_an_id_that_came_again_is_found_with_its_latest_event(replica):
    for time, event_id in enumerate("abcdefgbhibjklb"):
        append(replica, change("r", time=time, id=event_id))
        replica.trim(1 + time // 4)

        seen = replica.sighting(id_hash(event_id))
        assert replica.sightings([id_hash("never"), id_hash(event_id)]) == {id_hash(event_id): seen}
        assert replica.head.events - seen.ordinal < 3


@pytest.mark.parametrize(("floor", "kept"), [(0, "123467"), (2, "13467"), (4, "167"), (6, "167")])
def test_ids_are_swept_once_expired_and_trimmed_but_not_one_that_came_again(replica, floor, kept):
    fill(replica)
    replica.trim(floor)

    append(replica, change("d", time=60, id="7"))

    assert "".join(id for id in "123467" if replica.sighting(id_hash(id))) == kept
    assert len(list(blocks_between(replica.state_table, 0, 7))) == 4 - min(floor, 4) // 2


def test_a_snapshot_undoes_the_first_later_event_in_whichever_place(replica):
    for number, workspace in enumerate("abcab"):
        append(replica, change("r", {"v": number}, workspace=workspace, time=number))

    assert [state_at(replica, position) for position in range(1, 6)] == [[("r", v)] for v in range(5)]


def test_all_of_it_outlives_a_restart(tmp_path):
    with closing(Replica(tmp_path, "process")) as replica:
        fill(replica)
        replica.trim(2)
        before = replica.head, replica.floor, replica.read(3)

    with closing(Replica(tmp_path, "process")) as replica:
        assert (replica.head, replica.floor, replica.read(3)) == before
        append(replica, change("a", time=60, id="6"))
        assert replica.head.global_seq == 6


def test_a_search_finds_just_the_allowed_events_through_moves_trims_and_restarts(replica):
    rng, places = Random(0), list(product("abc", ["host", "other"]))
    grants = Grants(workspaces={"a": None, "b": frozenset({"host"})})
    for time in range(300):
        name, (workspace, kind) = rng.choice("xy"), rng.choice(places)
        moved = change(name, workspace=workspace, kind=kind, time=time)
        append(replica, rng.choice([moved, change(name, workspace=None, time=time), delete(name, time=time)]))
        if rng.random() < 0.3:
            replica.trim(replica.head.global_seq - rng.randrange(6))
        if rng.random() < 0.1:
            replica.reload()

        retained = reversed(replica.read(replica.floor))
        allowed = [
            each.global_seq for each in retained if as_seen_by(grants, each) and each.resource.id == "x"
        ]
        assert replica.global_seqs_of([Resource("x").key()], replica.head.global_seq, 99, grants) == allowed

    append(replica, delete("x", time=300), delete("y", time=300))
    replica.trim(replica.head.global_seq)
    assert not any(replica.database["places"].scan(b""))


def test_a_sequencer_sees_what_it_copied_while_another_was_the_sequencer(replica):
    append(replica, change("a", {"v": 1}, time=10))
    other = Draft(replica, SequencerSettings(), 20)
    other.add([change("a", {"v": 2}, time=20)])

    replica.append(Append.unpacked(Append.drafted(other).packed))

    assert replica.resource(Resource("a").key())[0].data == {"v": 2}


def test_a_resource_that_came_back_stays_listed_while_trimming_takes_many_steps(replica, monkeypatch):
    monkeypatch.setattr("tailwatch.tables.log.event_indexes._ENDINGS_A_STEP", 1)
    for time, workspace in enumerate("abcdc"):
        append(replica, change("r", workspace=workspace, time=time))

    while replica.trim(5):
        pass

    (resource,), _ = replica.snapshot(5, b"", Grants(workspaces={"c": None}))
    assert resource.workspace_id == "c"


def test_retention_leaves_a_replica_alone_while_it_is_filled(replica):
    fill(replica)
    state = [*replica.state_table.scan(b"j"), *replica.state_table.scan(b"", b"i")]  # all but the ids' labels
    batches = [packed for _, packed in replica.database["log"].scan(b"")]

    replica.clear()
    replica.restore(state)
    list(replica.list_resources())
    for packed in batches:
        replica.backfill(packed, with_ids=False)
    replica.trim(2)
    replica.settle()

    assert [state_at(replica, at) for at in range(2, 7)] == [list(each.items()) for each in STATES[2:]]

"""Reading the replica costs what the reader can see, and each call does a bounded share of the work."""

from collections import Counter
from contextlib import closing, contextmanager
from itertools import chain, product
from random import Random

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.ad_hoc.log_warnings import LogInspection
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.log.entries import Batch, Event, Head, Resource
from tailwatch.pipeline.log.revisions import Revision
from tailwatch.tables.log.batch_cache import BatchCache
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.event_indexes import HISTORY
from tailwatch.tables.log.insights import revision_writes
from tailwatch.tables.log.packing import Packed
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.storage.database import Table
from tests.support.work import counting

MINE = Grants(workspaces={"mine": None})
MANY = Grants(workspaces={f"w{number}": None for number in range(2500)})


def write(replica, changes):
    """One batch. A change is a resource, or the id of one to delete."""
    head, entries, drafted = replica.head, [], {}
    for seq, change in enumerate(changes, head.global_seq + 1):
        resource = Resource(change) if isinstance(change, str) else change
        key = resource.key()
        previous = drafted[key] if key in drafted else replica.resource(key)[0]
        drafted[key] = change if resource is change else None
        operation, shown = ("updated", change) if resource is change else ("deleted", previous or resource)
        entries.append(Event(seq, seq, str(seq), None, operation, seq, shown, previous))
    append = Append.of(Batch(Head(1, head.batch + 1, seq, seq, seq), seq, entries))
    replica.append(append)
    return append


def write_all(replica, changes, size=1000):
    for at in range(0, len(changes), size):
        write(replica, changes[at : at + size])
    replica._recent = BatchCache()


def hosts(count, workspace, name="h", kind="host", **data):
    return [Resource(f"{name}{n:06}", kind, workspace.format(n % 2500), lazy_data=data) for n in range(count)]


def pages(replica, position, grants, start=b""):
    while start is not None:
        page, start = replica.snapshot(position, start, grants)
        yield page


def whole(replica, position, grants, start=b""):
    return [each for page in pages(replica, position, grants, start) for each in page]


@pytest.fixture
def fresh(tmp_path):
    @contextmanager
    def opened(name="replica"):
        with closing(Replica(tmp_path / str(name), "process")) as replica:
            yield replica

    return opened


@pytest.fixture
def work(monkeypatch):
    """Counts the items that are read from RocksDB, the batches that are opened, and the bytes unpacked."""
    counts, counted = counting(monkeypatch, scanned="reads")
    monkeypatch.setattr(Table, "get", counted("reads", Table.get))
    monkeypatch.setattr(Table, "finder", lambda table, real=Table.finder: counted("reads", real(table)))
    monkeypatch.setattr(Table, "seeker", lambda table, real=Table.seeker: counted("reads", real(table)))
    monkeypatch.setattr(Packed, "__init__", counted("batches", Packed.__init__))
    monkeypatch.setattr(Packed, "_block", counted("bytes", Packed._block, len))
    return counts


def steps_of(calls, work):
    """What each `next` costs."""
    work.clear()
    steps = []
    for _ in calls:
        steps.append(Counter(work))
        work.clear()
    return [*steps, Counter(work)]


@pytest.mark.parametrize("seed", range(4))
def test_a_snapshot_is_what_the_grants_allow_at_any_position_from_any_start(fresh, monkeypatch, seed):
    """Through moves, deletions and trims, also on a replica that was filled from the changelog."""
    rng, places = Random(seed), list(product(["a", "b", "c", None], ["host", "other"]))
    monkeypatch.setattr("tailwatch.tables.log.snapshots.STEP_WORK", [1, 30, 3000, 1][seed])
    monkeypatch.setattr("tailwatch.tables.log.snapshots._MOST_WALKS", [1000, 1000, 1000, 1][seed])
    monkeypatch.setattr("tailwatch.tables.log.event_indexes._ENDINGS_A_STEP", 1)
    monkeypatch.setattr("tailwatch.tables.log.packing._BLOCK", 1)
    names = ["", "a", "a\0", "ab", *"bcdefgh"]
    some = Grants(workspaces={"a": None, "b": frozenset({"host"}), "nowhere": None})
    states, appends = [{}], []

    def check(replica):
        for position, grants in product(
            range(replica.floor, replica.head.global_seq + 1), [some, EVERYTHING]
        ):
            key = Resource(rng.choice(names)).key()
            start = rng.choice([b"", b"", key, key[:-2], key + b"\0"])
            live = sorted(states[position].values(), key=Resource.key)
            allowed = [each for each in live if grants.allow(each.workspace_id, each.type)]
            assert whole(replica, position, grants, start) == [
                each for each in allowed if each.key() >= start
            ]

    with fresh() as replica:
        for _ in range(25):
            changes = []
            for name in rng.choices(names[: rng.choice([3, 11])], k=rng.choice([1, 3, 12])):
                workspace, kind = rng.choice(places)
                if (old := states[-1].get(name)) and rng.random() < 0.4:
                    workspace, kind = old.workspace_id, old.type
                made = (
                    None
                    if rng.random() < 0.2
                    else Resource(name, kind, workspace, lazy_data={"v": len(states)})
                )
                changes.append(made or name)
                states.append({id: each for id, each in (states[-1] | {name: made}).items() if each})
            appends.append(write(replica, changes))
            for _ in range(rng.randrange(4)):
                replica.trim(replica.head.global_seq - 10)
            check(replica)

        with fresh("filled") as filled:
            for append in appends:
                filled.restore(append.state)
            list(filled.list_resources())
            for append in appends[-3:]:
                filled.backfill(append.packed, with_ids=False)
            filled.settle()
            check(filled)
            for each in (replica, filled):
                write(each, names)
                while each.trim(each.head.global_seq):
                    pass
                assert not any(any(each.database[name].scan(b"")) for name in ("places", "log"))


def test_resources_of_format_1_are_listed_though_their_events_are_gone(fresh):
    with fresh() as replica:
        write(replica, hosts(3, "mine"))
        replica.trim(3)
        replica.database.clear("places")
    with fresh() as replica:
        assert whole(replica, 3, MINE) == hosts(3, "mine")


@pytest.mark.parametrize(
    ("grants", "theirs"),
    [(MINE, "theirs"), (Grants(workspaces={"mine": frozenset({"host"})}), "mine")],
    ids=["other workspaces", "other types"],
)
def test_hidden_resources_add_no_work_to_a_snapshot(fresh, work, grants, theirs):
    def cost(hidden):
        with fresh(hidden) as replica:
            write_all(replica, hosts(10, "mine") + hosts(hidden, theirs, "h0000011", "other"))
            position = replica.head.global_seq
            write_all(replica, hosts(hidden, theirs, "h0000011", "other", v=2))
            work.clear()
            assert whole(replica, position, grants) == hosts(10, "mine")
            assert whole(replica, replica.head.global_seq, grants) == hosts(10, "mine")
            return dict(work)

    assert cost(3000) == cost(30)


@pytest.mark.parametrize(
    ("grants", "workspace"), [(MINE, "mine"), (MANY, "w{}"), (EVERYTHING, "w{}")], ids=["one", "many", "all"]
)
def test_a_snapshot_is_linear_and_its_pages_are_short_while_the_log_goes_on(fresh, work, grants, workspace):
    def cost(count):
        with fresh(count) as replica:
            write_all(replica, hosts(count, workspace))
            position, found = replica.head.global_seq, []
            write_all(replica, [each.id for each in hosts(count, workspace)[::10]])

            def read():
                for page in pages(replica, position, grants):
                    yield found.extend(page)
                    write(replica, hosts(1, workspace, "new"))

            steps = steps_of(read(), work)
            assert found == hosts(count, workspace)
            assert max(step["reads"] for step in steps) < 1100
            assert max(step["bytes"] for step in steps) < 2_000_000
            return sum(steps, Counter())["reads"] / count

    assert cost(10_000) <= 1.1 * cost(1000)


@pytest.mark.parametrize("grants", [MINE, EVERYTHING], ids=["one", "all"])
def test_a_long_history_adds_no_work_to_a_snapshot(fresh, work, grants):
    def cost(versions):
        with fresh(versions) as replica:
            write_all(replica, [each for v in range(versions) for each in hosts(5, "mine", v=v)], 10)
            work.clear()
            assert whole(replica, 5 * versions // 2, grants) == hosts(5, "mine", v=versions // 2 - 1)
            return work["reads"]

    assert cost(400) == cost(4)


def test_a_page_of_large_resources_is_short(fresh):
    with fresh() as replica:
        write_all(replica, hosts(40, "mine", text="x" * 100_000), 10)
        write(replica, hosts(20, "mine"))
        for position, grants in product([40, 60], [MINE, EVERYTHING]):
            sizes = [sum(bool(each.data) for each in page) for page in pages(replica, position, grants)]
            assert max(sizes) <= 11
            assert sum(sizes) == (40 if position == 40 else 20)


def test_a_snapshot_gets_on_though_each_page_is_asked_at_a_new_position(fresh):
    with fresh() as replica:
        write(replica, hosts(10, "w{}"))
        found, start = [], b""
        for _ in range(10):
            write(replica, hosts(1, "theirs", "other"))
            if start is not None:
                page, start = replica.snapshot(replica.head.global_seq, start, MANY)
                found += page
        assert (found, start) == (hosts(10, "w{}"), None)


@pytest.mark.parametrize("size", [1, 70, 5000])
@pytest.mark.parametrize("every", [1, 5, 1500])
def test_reading_some_workspaces_finds_all_their_events_in_short_steps(fresh, work, size, every):
    changes = hosts(5000 if size > 1 else 1600, "theirs", text="x" * 1000)
    for at in range(0, len(changes), every):
        changes[at].workspace_id = "mine"
    with fresh() as replica:
        write_all(replica, changes, size)
        found, goal = [], len(changes) - 20

        def read(position=7):
            while position < goal:
                entries = replica.read_in(position, goal, MINE.workspaces)
                position = entries[-1].global_seq
                assert entries[-1].stamp == position <= goal
                yield found.extend(each.global_seq for each in entries if type(each) is Event)

        steps = steps_of(read(), work)
        assert found == [seq for seq in range(8, goal + 1) if (seq - 1) % every == 0]
        assert max(step["bytes"] for step in steps) < 2_000_000
        assert max(step["batches"] for step in steps) < 200


def test_an_inspection_opens_no_batches_for_hidden_events(fresh, work):
    program = compile_query("from events | where resource.data.never = 1", {}, sees_everything=False)

    def cost(hidden):
        with fresh(hidden) as replica:
            write_all(replica, hosts(10, "mine", v=1) + hosts(hidden, "theirs", "other", never=1), 600)
            inspection = LogInspection(replica, MINE, [program])
            total = sum(steps_of(inspection.run(), work), Counter())
            assert [each.code for each in inspection.warnings(program)] == ["unknown_field"]
            return total["batches"], total["bytes"]

    assert cost(23_990) == cost(2390)


def test_a_large_batch_is_trimmed_in_short_steps_across_a_restart(fresh, work):
    left = hosts(2000, "mine", text="x" * 1000)
    with fresh() as replica:
        write(replica, [*left, *hosts(2000, "theirs"), *left])
        assert replica.trim(6000)
        assert replica.floor == 6000
    with fresh() as replica:
        steps = steps_of(iter(lambda: replica.trim(6000), False), work)
        assert max(step["reads"] for step in steps) < 300
        assert not any(step["batches"] for step in steps)
        assert not any(any(replica.database[name].scan(b"")) for name in HISTORY)
        assert whole(replica, 6000, MINE) == left


def insight(seq, namespace="notes", **workspaces):
    fields = {"insightId": f"i{seq}", "revision": 1, "globalSeq": seq, "status": "confirmed"}
    fields |= {"namespace": namespace, "subject": {"type": "host", "id": "h"}, "evidenceEventIds": ["e"]}
    needed = {name: kind and frozenset({kind}) for name, kind in workspaces.items()}
    return Revision(fields, seq, Grants(False, needed, frozenset({namespace})), [1], [], "")


def store(replica, revisions):
    replica.write_insights(revision_writes([(each.id, 1, each) for each in revisions], 1))


READER = Grants(False, {"mine": None, "shared": frozenset({"host"})}, frozenset({"notes"}))
TERMS = [("status", ["confirmed"]), ("subject", ["host", "h"]), ("evidence", ["e"])]
SEEN = [insight(1, mine="host"), insight(2, shared="host"), insight(3), insight(4, mine=None, shared="host")]


def test_hidden_insights_add_no_work_to_a_search_that_they_match(fresh, work):
    def cost(hidden):
        kinds = [{"theirs": "host"}, {"shared": "other"}, {"namespace": "private", "mine": "host"}]
        with fresh(hidden) as replica:
            store(replica, SEEN + [insight(5 + number, **kinds[number % 3]) for number in range(hidden)])
            work.clear()
            assert list(chain(*replica.insights.visible_after(1, READER))) == SEEN[1:]
            for term in TERMS:
                assert list(chain(*replica.insights.visible_before(10**6, READER, [term]))) == SEEN[::-1]
            return dict(work)

    assert cost(900) == cost(3)


@pytest.mark.parametrize(
    "grants", [EVERYTHING, Grants(False, MANY.workspaces, frozenset("*"))], ids=["all", "many"]
)
def test_many_insights_come_in_order_in_short_steps(fresh, work, grants):
    revisions, found = [insight(seq, **{f"w{seq % 700}": "host"}) for seq in range(1, 1500)], []
    with fresh() as replica:
        store(replica, revisions)
        steps = steps_of(map(found.extend, replica.insights.visible_after(0, grants)), work)
    assert found == revisions
    assert max(step["reads"] for step in steps) < 700


def test_insights_of_format_1_are_given_their_audiences(fresh):
    with fresh() as replica:
        store(replica, SEEN)
        replica.database.delete_range("insights", b"a", b"b")
    with fresh() as replica:
        assert list(chain(*replica.insights.visible_after(0, READER))) == SEEN

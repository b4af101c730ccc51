"""What reconciling with an export changes, and what it must leave alone."""

import json
from contextlib import closing

import pytest

from tailwatch.cli.commands.seed import SeedOptions, run_seed
from tailwatch.client import Client
from tailwatch.pipeline.basics.times import HOUR, MINUTE, format_time
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.seeding.export import file_export
from tailwatch.tools.seeding.reconciliation import Reconciliation
from tests.support.records import change, delete
from tests.support.site import Site

START = wall_clock() - 5 * HOUR
ORDERS = (
    '[sources.orders]\nformat = "json"\ntopic = "orders"\ntype = "order"\nid = "{id}"\nworkspace = "prod"'
)


def at(minute):
    return START + minute * MINUTE


def row(name, minute=0, **fields):
    usual = {"id": name, "type": "host", "workspace_id": "prod", "data": {"n": 1}}
    return usual | {"updated_at": format_time(at(minute))} | fields


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"), more=ORDERS)) as site:
        yield site.start()


@pytest.fixture
def ops(site):
    """A client of a server that has none of Kessel's resources."""
    client = Client(site.urls, "ops-token")
    if left := client.stored_resources().ids:
        site.send(*(delete(each, time=at(-10)) for each in left))
    return client


@pytest.fixture
def reconcile(ops, tmp_path, capsys):
    def run(*rows, as_of=None, max_deletes=None, yes=True, dry_run=False):
        export = tmp_path / "export.jsonl"
        export.write_text("\n".join(each if isinstance(each, str) else json.dumps(each) for each in rows))
        time = None if as_of is None else format_time(at(as_of))
        try:
            status = run_seed(ops, SeedOptions([str(export)], None, True, time, max_deletes, yes, dry_run))
        except SystemExit as refused:
            status = refused.code
        output = capsys.readouterr()
        counts = {name: count for name, count in json.loads(output.out or "{}").items() if count}
        counts.pop("applied", None)
        return status, counts, output.err

    return run


def state(ops, field="data.n"):
    query = (
        f'from resources | where resource.type = "host" | project resource.id as id, resource.{field} as it'
    )
    return {each["id"]: each["it"] for page in ops.pages(query, page_size=1000) for each in page.rows}


def test_only_what_is_older_than_the_export_changes(site, ops, reconcile):
    site.send(
        *(change(name, {"n": 0}, time=at(0)) for name in ("stale", "gone", "re-created", "deleted-since")),
        delete("re-created", time=at(1)),
        delete("deleted-since", time=at(11)),
        change("changed-since", {"n": 2}, time=at(11)),
        change("made-since", {"n": 2}, time=at(11)),
        change("newer-than-its-row", {"n": 2}, time=at(6)),
        change("uncommitted", {"n": 2}, time=at(10) - 1),
    )
    rows = [row(name, 5) for name in ("stale", "re-created", "deleted-since", "changed-since")]
    rows += [row("newer-than-its-row", 5), row("missing", 10), row("stale", 2, data={"n": 9})]
    before, expected = state(ops), {"added": 2, "corrected": 1, "deleted": 1, "newer": 5}
    assert reconcile(*rows, dry_run=True)[:2] == (0, expected) and state(ops) == before
    assert reconcile(*rows)[:2] == (0, expected)
    assert state(ops) == dict.fromkeys(["stale", "re-created", "missing"], 1) | dict.fromkeys(
        ["changed-since", "made-since", "newer-than-its-row", "uncommitted"], 2
    )
    assert reconcile(*rows)[1] == {"same": 3, "newer": 5}


def test_an_event_that_comes_after_the_plan_wins_whatever_its_time(site, ops, tmp_path):
    site.send(*(change(name, {"n": 0}, time=at(0)) for name in ("corrected", "removed")))
    export = tmp_path / "export.jsonl"
    export.write_text(json.dumps([row("corrected", 5), row("added", 5)]))
    with closing(Reconciliation(ops)) as run:
        run.read(file_export([str(export)], lambda _: None, at(10)), pytest.fail)
        run.plan(lambda _: None)
        assert +run.counts == {"add": 1, "correct": 1, "delete": 1}
        site.send(*(change(name, {"n": 2}, time=at(1)) for name in ("corrected", "removed")))
        site.send(delete("added", time=at(1)))
        assert +run.apply(True, lambda _: None) == {"newer": 3}
    assert state(ops) == {"corrected": 2, "removed": 2}


def test_what_the_export_does_not_say_is_kept_and_what_debezium_drops_is_no_difference(site, ops, reconcile):
    ops.seed([row(name, labels={"team": "a"}) for name in ("unsaid", "cleared", "pruned")])
    unsaid = {"id": "unsaid", "type": "host", "updated_at": format_time(at(5))}
    pruned = row("pruned", data={"n": 1, "nodes": [], "reason": None})
    assert reconcile(unsaid, row("cleared", 5, workspace_id=None), pruned)[1] == {"corrected": 2, "same": 1}
    assert state(ops, "workspace_id") == {"unsaid": "prod", "cleared": None, "pruned": "prod"}
    assert set(state(ops, "labels.team").values()) == {"a"} and set(state(ops).values()) == {1}


def test_an_export_that_may_be_partial_deletes_nothing(ops, reconcile):
    rows = [row(f"h{n}", workspace_id="small" if n >= 28 else "prod") for n in range(30)]
    cluster = row("cluster", type="k8s_cluster")
    ops.seed([*rows, cluster])

    def held(*rows, **flags):
        status, counts, told = reconcile(*rows, **{"as_of": 10} | flags)
        assert status != 0 and "deleted" not in counts and len(ops.stored_resources().ids) == 31
        return told

    assert "the export has no resources" in held(as_of=None)
    assert "the export is empty" in held()
    assert "may be partial" in held(cluster, *rows[11:])
    assert "nothing of the type 'k8s_cluster'" in held(*rows)
    assert "nothing of the workspace 'small'" in held(cluster, *rows[:28])
    assert "rejected values" in held(cluster, *rows[:29], json.dumps(rows[29])[:-9], max_deletes=5)
    assert "more than --max-deletes 0" in held(cluster, *rows[1:], max_deletes=0)
    assert "future time" in held(cluster, *rows[2:], row("h1", 1000), as_of=None)

    assert reconcile(*rows[:5], as_of=10, max_deletes=26)[:2] == (0, {"deleted": 26, "same": 5})
    assert reconcile(cluster, *rows, as_of=5)[1] == {"newer": 26, "same": 5}
    assert reconcile(cluster, *rows, as_of=10)[1] == {"added": 26, "same": 5}, "a mistake can be undone"


def test_agent_sessions_and_declared_sources_are_never_touched(ops, reconcile):
    session = {"schemaVersion": "1.0", "eventId": "1", "type": "run.started", "sessionId": "s"}
    order = {"topic": "orders", "partition": 0, "offset": 0, "ts": at(0), "payload": '{"id": 17}'}
    ops.append([session | {"timestamp": format_time(at(0))}, order])
    ids, before = ["orders:17", "session:s"], list(ops.query("from resources"))
    assert [each["resource"]["id"] for each in before] == ids

    assert reconcile(as_of=10, max_deletes=9)[1] == {}
    assert reconcile(*(row(each, 5) for each in ids), as_of=10)[1] == {"same": 2}
    ops.reconcile([{"absent": each} for each in ids], as_of=format_time(at(10)), position=2**40, apply=True)
    assert list(ops.query("from resources")) == before


def test_more_deletes_than_one_batch_of_the_log_holds(ops, reconcile):
    ops.seed([row(f"large-{n}", data={"blob": "x" * 1_000_000}) for n in range(7)])
    assert reconcile(as_of=10, max_deletes=7)[1] == {"deleted": 7} and state(ops) == {}

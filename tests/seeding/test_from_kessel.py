"""`tailwatch seed --from-kessel`, against a real PostgreSQL with Kessel's tables."""

import json
from traceback import format_exception

import pytest

from tailwatch.cli.commands.seed import SeedOptions
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.tools.seeding.kessel_database import kessel_export
from tests.seeding.kessel import id_of
from tests.support.api import free_port
from tests.support.processes import tailwatch
from tests.support.records import change


def exported(dsn, meanwhile=lambda: None):
    with kessel_export(dsn, lambda _: None) as export:
        meanwhile()
        resources = map(decode_export, export.records)
        return {each.reporter.local_resource_id: (each.workspace_id, each.data) for each in resources}


def test_each_live_resource_has_its_last_state_as_of_one_snapshot(kessel):
    kessel.sql("""
        SELECT report('moved', 'prod', '{"n": 1}'), report('moved', 'staging', '{"n": "é"}');
        SELECT report('kept', 'prod', '{"n": 1}'), report('kept', NULL, '{"n": 2}');
        SELECT report('cleared', 'prod', '{}'), report('cleared', '', '{}');
        SELECT report('gone', 'prod', '{}'), remove('gone');
        SELECT report('back', 'prod', '{"n": 1}'), report('back', 'prod', '{"n": 2}'), remove('back');
        SELECT report('back', NULL, '{"n": 3}');
        UPDATE resource SET created_at = '0001-01-01Z';
    """)
    later = "SELECT report('late', 'prod', '{}'), remove('kept'), report('moved', 'prod', '{}')"
    assert exported(f"{kessel.dsn}?options=-cTimeZone%3DEurope/Amsterdam", lambda: kessel.sql(later)) == {
        "moved": ("staging", {"n": "é"}),
        "kept": ("prod", {"n": 2}),
        "cleared": (None, {}),
        "back": (None, {"n": 3}),
    }


def test_a_user_who_sees_only_some_rows_is_refused(kessel):
    kessel.sql("""
        SELECT report('a', 'prod', '{}');
        CREATE ROLE reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;
    """)
    dsn = f"{kessel.dsn}?user=reader"
    assert list(exported(dsn)) == ["a"]
    kessel.sql("ALTER TABLE resource ENABLE ROW LEVEL SECURITY")
    with pytest.raises(TailwatchError, match="must be able to read all rows"):
        exported(dsn)


def test_a_connection_that_breaks_is_an_error_and_not_a_short_export(kessel):
    kessel.sql("SELECT report('a', 'prod', '{}')")
    end = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name ~ 'seed'"
    with pytest.raises(TailwatchError, match="cannot read Kessel's database"):
        exported(kessel.dsn, lambda: kessel.sql(end))


@pytest.mark.parametrize(
    ("dsn", "cause"),
    [
        ("postgresql://u:hunter2@127.0.0.1:{closed}/d", "refused"),
        ("postgresql://nobody:hunter2@127.0.0.1:{port}/postgres", 'role "nobody" does not exist'),
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/template1", "must name inventory-api's database"),
        ("postgresql://u:x@hunter2@127.0.0.1:{port}/d", "DSN cannot be read"),
        ("postgresql://127.0.0.1:hunter2/x@127.0.0.1:{port}/d", "DSN cannot be read"),
        ("postgresql://u:hunter2%zz@127.0.0.1:{port}/d", "DSN cannot be read"),
        ("postgres:/u:hunter2@127.0.0.1:{port}/d", "DSN cannot be read"),
        ("host=127.0.0.1 port={port} password=x hunter2", "DSN cannot be read"),
    ],
)
def test_no_error_shows_the_password(kessel, dsn, cause):
    with pytest.raises(TailwatchError, match=cause) as raised:
        exported(dsn.format(port=kessel.port, closed=free_port()))
    assert "hunter2" not in "".join(format_exception(raised.value))


def test_a_dsn_in_place_of_a_file_is_not_shown():
    with pytest.raises(TailwatchError, match=r"after --from-kessel$"):
        SeedOptions(["postgresql://u:hunter2@db/d"], None, False, None, None, False, False).check()


@pytest.mark.slow
def test_what_a_broken_connector_lost_is_mended_and_views_and_alerts_follow(kessel, make_site):
    site = make_site().start()
    alice = site.api("alice")
    failed = 'from resources | where resource.data.state = "failed" | project resource.id as id'
    alice.put("failed", failed, start="earliest", sinks=["file"])
    names = {id_of(name): name for name in ("healed", "broken", "moved", "gone", "same", "new", "newer")}
    kessel.sql("""
        SELECT report(name, 'prod', '{"state": "failed"}') FROM unnest('{healed,moved,gone,same}'::text[])
        name; SELECT report(name, 'prod', '{"state": "ok"}') FROM unnest('{broken,newer}'::text[]) name;
    """)

    def seed(*flags):
        login = ["--url", site.urls[-1], "--token", "ops-token"]
        done = tailwatch("seed", "--from-kessel", kessel.dsn, *login, *flags)
        assert done.returncode == 0, done.stderr
        return {name: value for name, value in json.loads(done.stdout).items() if value}, done.stderr.decode()

    def told(count):
        site.until(lambda: len(site.alerts()) >= count)
        return [(each["kind"], names[each["key"]]) for each in site.alerts()]

    assert seed() == ({"seeded": 6}, "")
    assert sorted(told(4)) == [("enter", name) for name in ("gone", "healed", "moved", "same")]
    kessel.sql("""
        SELECT report('healed', NULL, '{"state": "ok"}'), report('moved', 'staging', '{"state": "failed"}');
        SELECT report(name, 'prod', '{"state": "failed"}') FROM unnest('{broken,new,newer}'::text[]) name;
        SELECT remove('gone');
    """)
    site.send(change(id_of("newer"), {"state": "ok"}))

    plan = {"added": 1, "corrected": 3, "deleted": 1, "same": 1, "newer": 1}
    counts, shown = seed("--reconcile")
    assert counts == plan and f"To delete: 1\n  {id_of('gone')}  host  prod\n" in shown and "--yes" in shown
    assert seed("--reconcile", "--yes")[0] == {"applied": True, **plan}
    assert sorted(told(9)[4:]) == [
        *(("enter", name) for name in ("broken", "new")),
        *(("leave", name) for name in ("gone", "healed", "moved")),
    ]
    assert sorted(names[row["id"]] for row in alice.query(failed)["rows"]) == ["broken", "new", "same"]
    assert len(alice.query("from events | project eventId")["rows"]) == 1

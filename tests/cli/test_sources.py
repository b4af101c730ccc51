"""Declared sources in `query`, `test` and `init`."""

import json
from pathlib import Path

import pytest

from tests.language.running import answers
from tests.language.test_cases import each, load


def write_lines(path, values):
    Path(path).write_text("".join(json.dumps(value) + "\n" for value in values))


@each(load("sources.jsonl"))
def test_a_case_gives_its_deliveries_and_counts(run, case):
    write_lines("records.jsonl", case["records"])
    files = {"sources.toml": case["sources"], "case.toml": case.get("policy", "")} | case.get("files", {})
    for name, text in files.items():
        Path(name).write_text(text)
    flags = ["--policy", "case.toml", "--as", case["as"]] if "as" in case else []
    flags += ["--source", case["source"]] if "source" in case else []
    outcome = run("query", "records.jsonl", "--sources", "sources.toml", "--query", case["query"], *flags)

    assert answers(outcome.deliveries) == answers(case["expect"])
    assert case.get("counts", {}).items() <= outcome.last.items()


CLOUD_EVENTS = [
    {"specversion": "1.0", "id": state, "source": "ci", "subject": "api", "time": "2026-05-14T09:00:00Z"}
    | {"data": {"team": 'pro"d', "status": state}}
    for state in ("ok", "failed")
]
KUBERNETES = [{"metadata": {"uid": "u", "namespace": "prod"}, "reason": "BackOff"}]
ROWS = [{"op": "c", "source": {}, "after": {"id": 1, "Org Id": 2, "org_id": 7, "state": "new"}}]


@pytest.mark.parametrize("records", [CLOUD_EVENTS, KUBERNETES, ROWS, [{"name": "a"}]])
def test_init_writes_a_source_and_a_rule_that_fires_on_the_dump(run, records):
    write_lines("things.jsonl", records)
    assert run("init", "new", "--dump", "things.jsonl").status == 0

    assert run("check", "--config", "new/tailwatch.toml").status == 0
    tested = run("test", "new/tailwatch.test.toml")
    assert tested.status == 0, tested
    flags = ["--subscriptions", "new/tailwatch.toml", "--policy", "new/policy.toml", "--source", "things"]
    outcome = run("query", "things.jsonl", *flags, "--until", "2100-01-01T00:00:00Z")
    assert [delivery["kind"] for delivery in outcome.deliveries] == ["enter"]


def test_init_knows_kessel_and_refuses_a_field_that_is_not_there(run):
    assert run("init", "kessel", "--dump", "events.jsonl").status == 0
    assert "[sources" not in Path("kessel/tailwatch.toml").read_text()
    write_lines("things.jsonl", KUBERNETES)
    assert "metadata.namespace" in run("init", "new", "--dump", "things.jsonl", "--workspace-field", "x").err


def test_bare_values_may_have_any_fields_and_files_of_them_are_merged_by_time(run):
    source = 'logs = { format = "json", type = "line", id = "{key}", time = "ts", time_unit = "s" }'
    Path("sources.toml").write_text(f"[sources]\n{source}")
    write_lines("a.jsonl", [{"key": "a", "ts": 1}, {"key": "c", "ts": 3, "payload": {}}])
    write_lines("b.jsonl", [{"key": "b", "ts": 2}])
    flags = [
        "--sources",
        "sources.toml",
        "--source",
        "logs",
        "--query",
        "from events | project resource.id as id",
    ]

    assert [row["id"] for row in run("query", "a.jsonl", "b.jsonl", *flags).rows] == [
        "logs:a",
        "logs:b",
        "logs:c",
    ]


def test_init_keeps_the_fields_of_bare_values_that_are_named_like_a_dumps(run):
    lines = [{"id": n, "ts": 1_778_749_200 + n, "tenant": "acme", "payload": {"ok": True}} for n in range(5)]
    write_lines("logs.jsonl", lines)
    run("init", "new", "--dump", "logs.jsonl")
    assert 'workspace = "{tenant}"' in Path("new/tailwatch.toml").read_text()

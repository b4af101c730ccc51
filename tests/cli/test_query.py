import json
import sys

import pytest

from tailwatch.files.dump import dump_line
from tests.support.records import change

ALL = ("--query", "from events")
DELETES = ("--query", 'from events | where event.operation = "deleted" | project resource.id as id')
BY_ID = "from events | window 1h | group by resource.id as id | summarize count() as n"


def test_stdout_has_deliveries_and_stderr_ends_with_the_counts(run):
    query = "from events | where eventId = $id | project resource.id as id"
    outcome = run("query", "events.jsonl", "-q", query, "--param", "id=e03")

    (delivery,) = outcome.deliveries
    assert len(delivery.pop("deliveryId")) == 32
    assert delivery == {"seq": 1, "globalSeq": 3, "phase": "replay", "kind": "row", "row": {"id": "us-1"}}
    assert outcome.last == {"records": 38, "events": 38, "duplicates": 0, "skipped": 0, "rejected": 0}
    assert outcome.status == 0


def test_a_rejected_record_is_named_and_the_run_goes_on(run, examples):
    first, second = (dump_line(change(name, id=name)) for name in "ab")
    (examples / "mixed").write_bytes(first + b'{"type": "other"}\n' + first + b"null\n" + second)

    outcome = run("query", "mixed", "-q", "from events | project resource.id as id")

    assert outcome.rows == [{"id": "a"}, {"id": "b"}]
    assert outcome.err.startswith("mixed:2: rejected: the type 'other' does not begin with ")
    assert outcome.last == {"records": 5, "events": 2, "duplicates": 1, "skipped": 1, "rejected": 1}
    assert outcome.status == 1


def test_a_principal_sees_its_own_but_the_operator_counts_all(run):
    query = "from events | project resource.workspace_id as w, resource.type as t"
    outcome = run("query", "events.jsonl", "-q", query, "--policy", "policy.toml", "--as", "pat")

    assert {(row["w"], row["t"]) for row in outcome.rows} == {("prod", "host")}
    assert {delivery["globalSeq"] for delivery in outcome.deliveries} == {None}
    assert outcome.last["events"] == 38


@pytest.mark.parametrize(("flags", "partial"), [((), True), (("--until", "2026-05-15T00:00:10Z"), False)])
def test_a_window_is_partial_unless_the_clock_has_closed_it(run, flags, partial):
    outcome = run("query", "events.jsonl", "-q", "from events | window 1d | summarize count() as n", *flags)

    assert [(each["row"]["n"], each.get("partial", False)) for each in outcome.deliveries] == [(38, partial)]


def test_a_query_file_from_windows_gives_the_same_deliveries(run, examples):
    (examples / "query.txt").write_text(DELETES[1].replace(" |", "\r\n|"), "utf-16")

    expected = run("query", "events.jsonl", *DELETES).deliveries
    assert run("query", "events.jsonl", "--query-file", "query.txt").deliveries == expected != []


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (ALL, "invalid_parameter", "give either FILE... or --url"),
        (["events.jsonl"], "invalid_parameter", "give one of --query and --query-file"),
        (["events.jsonl", *ALL, "--formt", "jsonl"], "invalid_parameter", "No such option"),
        (["events.jsonl", *ALL, "--format", "xml"], "invalid_parameter", "'xml' is not one of"),
        (["events.jsonl", "absent", *ALL], "invalid_parameter", "cannot read absent: No such file"),
        ([".", *ALL], "invalid_parameter", "it is a directory"),
        (["events.jsonl", "--query-file", "absent"], "invalid_parameter", "cannot read the query file"),
        (["events.jsonl", *ALL, "--until", "2026-05-14"], "invalid_parameter", "a time and a zone"),
        (["events.jsonl", *ALL, "--param", "a"], "invalid_parameter", "NAME=VALUE"),
        (["events.jsonl", *ALL, "--param", "a=1", "--param", "$a=2"], "invalid_parameter", "given twice"),
        (["events.jsonl", *ALL, "--param", "a=\udcff"], "invalid_parameter", "--param is not UTF-8"),
        (["events.jsonl", *ALL, "--session-workspace", "\udcff"], "invalid_parameter", "is not UTF-8"),
        (["events.jsonl", *ALL, "--as", "sam"], "invalid_parameter", "--policy and --as go together"),
        (["events.jsonl", *ALL, "--policy", "policy.toml", "--as", "sma"], "permission_denied", "mean sam?"),
        (["events.jsonl", *ALL, "--policy", "cycle.toml", "--as", "x"], "invalid_parameter", "a -> b -> a"),
        (["events.jsonl", *ALL, "--subscriptions", "tailwatch.toml"], "invalid_parameter", "the place of"),
        (["events.jsonl", "--subscriptions", "policy.toml"], "invalid_parameter", "no [subscriptions.NAME]"),
        (["events.jsonl", "-q", 'from events | where eventId = "\udcff"'], "parse_error", "valid Unicode"),
    ],
)
def test_a_refusal_exits_with_2_and_ends_with_the_error(run, examples, arguments, code, words):
    (examples / "cycle.toml").write_text('[workspaces]\na = "b"\nb = "a"\n[principals.x]\n')

    outcome = run("query", *arguments)

    assert (outcome.status, outcome.out, outcome.last["error"]["code"]) == (2, "", code)
    assert words in outcome.last["error"]["message"]


def test_arguments_that_the_locale_left_undecoded_are_read_as_utf_8(run):
    query = 'from events | where eventId = "e01" | project "é" as a, $b as b'
    raw = [text.encode().decode("ascii", "surrogateescape") for text in (query, "b=ü")]

    assert run("query", "events.jsonl", "-q", raw[0], "--param", raw[1]).rows == [{"a": "é", "b": "ü"}]


def test_an_error_is_underlined_and_has_its_span(run):
    outcome = run("query", "events.jsonl", "-q", 'from events\n| where "日本" = resorce.id')

    assert outcome.err.splitlines()[:3] == [
        "type_error: there is no field resorce.id; did you mean resource.id?",
        '  2 | | where "日本" = resorce.id',
        "                       ^^^^^^^^^^",
    ]
    assert outcome.last["error"]["span"] == {"line": 2, "column": 16, "length": 10}


def test_a_long_line_is_cut_around_its_fault(run):
    filler = 'eventId != "x" and ' * 30
    outcome = run("query", "events.jsonl", "-q", f"from events | where {filler}wrong = 1 and {filler}true")

    line, underline = outcome.err.splitlines()[1:3]
    assert (len(line), line[6:9], line[-3:]) == (160, "...", "...")
    assert line[underline.index("^") : len(underline)] == "wrong"


def test_the_state_limit_fails_the_run(run):
    outcome = run("query", "events.jsonl", "-q", BY_ID, "--state-limit", 2)

    assert [(each["kind"], each["code"]) for each in outcome.deliveries] == [("notice", "resource_limit")]
    assert (outcome.status, outcome.last["error"]["code"]) == (3, "resource_limit")


def test_one_subscription_at_its_limit_does_not_stop_the_others(run, examples):
    (examples / "two.toml").write_text(
        f"limits.state_entries = 2\nsubscriptions.big.query = '{BY_ID}'\n"
        "subscriptions.all = { query = 'from events', start = 'whenever', sinks = ['absent'] }"
    )

    outcome = run("query", "events.jsonl", "--subscriptions", "two.toml")

    assert sum(each["subscription"] == "all" for each in outcome.deliveries) == 38
    assert outcome.status == 3
    assert outcome.last["error"]["message"].startswith("subscription big: ")


def test_a_fault_of_ours_is_not_taken_for_a_finished_run(run, monkeypatch):
    monkeypatch.setattr("tailwatch.agents.embedded.backtest.Backtest.feed", lambda *_: 1 / 0)

    outcome = run("query", "events.jsonl", *ALL)

    assert (outcome.status, outcome.last["error"]["code"]) == (3, "internal_error")


def test_a_closed_stdout_is_refused_and_a_closed_stderr_is_not(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert run("query", "events.jsonl", *ALL).last["error"]["message"] == "stdout is closed"
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        outcome = run("query", "events.jsonl", *ALL)
        sys.stderr.close()
    assert (outcome.status, len(outcome.deliveries)) == (0, 38)


def test_sessions_get_the_workspace_that_is_given(run, examples):
    event = {"schemaVersion": "1.0", "eventId": "1", "type": "x", "sessionId": "s"}
    (examples / "session").write_text(json.dumps(event | {"timestamp": "2026-05-14T09:00:00Z"}))

    query = "from events | project resource.id as id, resource.workspace_id as w"
    outcome = run("query", "session", "-q", query, "--session-workspace", "ml")

    assert outcome.rows == [{"id": "session:s", "w": "ml"}]

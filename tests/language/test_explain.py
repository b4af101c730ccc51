import json
import sys

import pytest

from tailwatch.cli.commands.explain import explain_text
from tailwatch.cli.main import main
from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tests.language.running import POLICY


def indexes(text, grants=EVERYTHING, **parameters):
    explanation = explain_text(text, parameters, grants)
    return [part["indexes"] for part in [explanation["source"], *explanation["stages"]]]


def granted(workspaces):
    return Grants(workspaces={f"w{number}": None for number in range(workspaces)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'from events | where resource.type = "a" or resource.id < "b"',
            [["equality(resource.type)", "range(resource.id)"]],
        ),
        (
            'from events | where resource.id matches "a" and changed(resource.data)',
            [["regex(resource.id)", "condition(changed(resource.data))"]],
        ),
        (
            'from events | where resource.type = "a" | where resource.id = "b"',
            [["equality(resource.type)"], ["equality(resource.id)"]],
        ),
        (
            'from resources | where resource.data.x in ["a"] | for 1m',
            [["equality(resource.data.x)"], ["timers"]],
        ),
        ("from resources | for 0s", [[]]),
        ("from events | sort by event.time | limit 1", [["ordered rows"], []]),
        ("from events | match true then true within 1m", [["partitions", "timers"]]),
        ('from events | match true within 1m | where resource.id = "a"', [[], []]),
        (
            "from events | window 1m | summarize min(event.time) as t | sort by t",
            [["panes", "timers"], [], []],
        ),
        (
            "from resources | group by resource.type | summarize min(resource.id) as m | sort by m | limit 1",
            [["groups"], ["ordered values"], ["ordered rows"], []],
        ),
    ],
)
def test_each_stage_names_the_indexes_that_serve_it(text, expected):
    assert indexes(text) == [[], *expected]


def test_grants_use_the_workspace_index_and_a_very_long_list_uses_none():
    text, ids = "from events | where resource.id in $ids", [f"r{number}" for number in range(257)]

    assert indexes(text, granted(64), ids=ids[1:]) == [["workspace"], ["equality(resource.id)"]]
    assert indexes(text, granted(64), ids=ids) == [["workspace"], []]


def test_row_types_run_from_stage_to_stage():
    text = (
        "from events | window 1m | group by resource.type | summarize count() as n | where n > 1 | project n"
    )
    summary = "row(window.start, window.end, resource.type, n)"

    stages = explain_text(text, {}, EVERYTHING)["stages"]

    assert [(stage["ordinal"], stage["op"], stage["inputType"], stage["outputType"]) for stage in stages] == [
        (1, "window", "event", "events by window"),
        (2, "group", "events by window", "events by window and group"),
        (3, "summarize", "events by window and group", summary),
        (4, "where", summary, summary),
        (5, "project", summary, "row(n)"),
    ]


@pytest.mark.parametrize(
    ("text", "shape", "entries", "decided_by_data"),
    [
        ("from events", "filter", 0, False),
        ("from events | sort by eventId | limit 7", "top-n", 7, False),
        ("from events | window 5m every 1m grace 0s | summarize count() as n", "window", 5, False),
        ("from events | match true then true within 1m", "pattern", 1_000_000, True),
        ("from events | match not true until true within 1m", "pattern", 1_000_000, True),
        ("from events | window 1m grace 0s | summarize collect(eventId, 9) as a", "window", 1, False),
        (
            "from events | window 1m grace 0s | summarize count() as n | where lag(n, 9m) > 1",
            "window",
            11,
            False,
        ),
        ("from resources | summarize collect(resource.id, 9) as a", "grouped-view", 1_000_000, True),
        ("from resources", "view", 0, False),
        ("from resources | summarize count() as n", "grouped-view", 1, False),
        ("from resources | sort by resource.id | limit 7", "ranked-view", 1_000_000, True),
    ],
)
def test_each_shape_has_a_bound(text, shape, entries, decided_by_data):
    explanation = explain_text(text, {}, EVERYTHING)

    bound = explanation["bound"]
    assert (explanation["shape"], bound["entries"], bound["decidedByData"]) == (
        shape,
        entries,
        decided_by_data,
    )


def test_the_string_of_a_parameter_is_not_shown():
    explanation = explain_text("from events | where resource.id = $id", {"id": "unlisted"}, EVERYTHING)
    assert "unlisted" not in json.dumps(explanation)


@pytest.fixture
def explain(monkeypatch, capsys):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["tailwatch", "explain", *map(str, flags)])
        monkeypatch.setattr("gc.set_threshold", lambda *_: None)
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_a_plan_file_is_explained_as_its_text_is(explain, tmp_path):
    flags = ("--param", "wait=5m", "--policy", POLICY, "--as", "sam")
    status, out, _ = explain("--query", "from resources|for $wait # why", *flags)
    (tmp_path / "plan.json").write_text(json.dumps(json.loads(out)["plan"]))

    assert (status, json.loads(out)["sessionql"]) == (0, "from resources\n| for $wait")
    assert explain("--plan", tmp_path / "plan.json", *flags) == (0, out, "")


def test_text_has_nothing_that_a_terminal_would_act_on(explain):
    status, out, _ = explain("--format", "text", "--query", "from events | project eventId as `\x1b[2J`")

    assert status == 0
    assert "no state entries" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--query", "from events | limit 1"], "unsupported_capability"),
        (["--query", "from resources | for $wait"], "invalid_parameter"),
        (
            ["--query", "from events | project globalSeq", "--policy", POLICY, "--as", "sam"],
            "permission_denied",
        ),
        ([], "invalid_parameter"),
        (["--query", "from events", "--plan", POLICY], "invalid_parameter"),
        (["--plan", POLICY], "parse_error"),
        (["--plan", POLICY.with_name("absent.json")], "invalid_parameter"),
    ],
)
def test_a_refusal_exits_with_2_and_its_code(explain, flags, code):
    status, out, err = explain(*flags)
    assert (status, out, json.loads(err.splitlines()[-1])["error"]["code"]) == (2, "", code)


def test_a_plan_file_that_is_all_brackets_is_refused(explain, tmp_path):
    (tmp_path / "plan.json").write_text("[" * 100_000)
    status, _, err = explain("--plan", tmp_path / "plan.json")
    assert (status, json.loads(err.splitlines()[-1])["error"]["code"]) == (2, "resource_limit")


@pytest.mark.parametrize(("source", "key"), [("events", "resource.id"), ("insights", "insight.insightId")])
def test_a_pattern_is_explained_with_the_partition_that_it_has_by_default(source, key):
    (stage,) = explain_text(f"from {source} | match true then true within 1m", {}, EVERYTHING)["stages"]

    assert stage["notes"][0] == f"an event is tried on each live attempt with the same {key}"

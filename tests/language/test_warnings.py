"""The warnings about rules that cannot fire, as a backtest gives them."""

import json
import subprocess

import pytest

from tailwatch.cli.printing.rule_tests_report import as_json, as_text
from tailwatch.files.dump import dump_line
from tailwatch.pipeline.basics.times import EARLIEST, MINUTE, parse_time
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.warnings.evidence import Evidence
from tailwatch.tools.rule_tests.run import run_file
from tests.language.running import warnings
from tests.support.processes import TAILWATCH
from tests.support.records import change

CLUSTER = {"status": "FAILED", "cores": 8, "size": "16", "up": "true", "gone": None, "spec": {"zone": "eu"}}
SESSION = {"schemaVersion": "1.0", "eventId": "s", "type": "tool.started", "sessionId": "s"}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("warnings") / "events.jsonl"
    records = [
        change("c1", CLUSTER | {"nodes": [{"cpu": 2, "tags": ["gpu"]}], "mixed": "1"}, kind="k8s_cluster"),
        change("h1", {"status": "READY", "mixed": 1}),
        change("h2", {"status": "failed", "secret": 1}, workspace="vault", kind="safe"),
    ]
    session = SESSION | {"timestamp": "2026-05-14T09:00:00Z", "workspaceId": "prod", "payload": {"exit": 1}}
    path.write_bytes(b"".join(map(dump_line, records)) + json.dumps(session).encode() + b"\n")
    path.with_name("policy.toml").write_text('[principals.pat]\ngrants = [{ workspace = "prod" }]\n')
    return path


def as_pat(query, events, *params):
    return warnings(query, events, params, events.with_name("policy.toml"), "pat")


FIELD, TYPES, VALUE = "unknown_field", "type_mismatch", "unknown_value"
SLIPS = [
    ("where «resource.data.staus» = 1", FIELD, "mean resource.data.status?"),
    ("where «previous.data.staus» = 1", FIELD, "mean previous.data.status?"),
    ("where changed(«resource.data.staus»)", FIELD, "mean resource.data.status?"),
    ("where «resource.data.zone» = 1", FIELD, "mean resource.data.spec.zone?"),
    ("where «resource.data.spek.zone» = 1", FIELD, "mean resource.data.spec.zone?"),
    ("where «resource.labels.status» = 1", FIELD, "mean resource.data.status?"),
    ("where «resource.labels.team» = 1", FIELD, "anything else below resource.labels"),
    (
        "where «resource.data.nodes.cpu» = 1",
        FIELD,
        "any(each in resource.data.nodes where each.cpu ...), or name one element",
    ),
    ("where any(n in resource.data.nodes where «n.cpus» > 1)", FIELD, "mean n.cpu?"),
    ("where any(n in «resource.data.node» where n.cpu > 1)", FIELD, "mean resource.data.nodes?"),
    ("where all(n in «resource.data.spec» where n.cpu > 1)", TYPES, "name a list"),
    ('where any(n in previous.data.nodes where «n.cpu» = "2")', TYPES, "without quotes"),
    ('where any(n in resource.data.nodes where any(t in n.tags where t = «"GPU"»))', VALUE, 'mean "gpu"?'),
    ("where any(n in resource.data.nodes where «n.tags.name» = 1)", FIELD, "any(each in n.tags where"),
    ("where round(«resource.data.size») > 1", TYPES, "number("),
    ('where starts_with(«resource.data.cores», "8")', TYPES, "holds only numbers"),
    ("project if(«resource.data.up», 1, 2) as n", TYPES, '= "true"'),
    ("window 1m | summarize percentile(«resource.data.size», 9) as n", TYPES, "number("),
    ("where «payload.exti» = 1", FIELD, "mean payload.exit?"),
    ("where «resource.data.secret» = 1", FIELD, "did you mean"),
    ("project «resource.data.core» as n", FIELD, "mean resource.data.cores?"),
    ("match a: true then b: «a.resource.data.core» = 1 within 1m", FIELD, "mean a.resource.data.cores?"),
    ("match true then not «payload.exti» = 1 within 1m", FIELD, "mean payload.exit?"),
    ("where «resource.data.size» > 4", TYPES, "number(resource.data.size)"),
    ("where 4 < «resource.data.size»", TYPES, "number(resource.data.size)"),
    ("where «resource.data.size» in [1, 2]", TYPES, "number("),
    ("where «resource.data.size» between 1 and 20", TYPES, "number("),
    ("where «resource.data.size» * 2 > 1", TYPES, "number("),
    ("where «resource.data.size» > resource.data.cores", TYPES, "number(resource.data.size)"),
    ("window 1m | summarize sum(«resource.data.size») as n", TYPES, "number("),
    ('where «resource.data.cores» = "8"', TYPES, "without quotes"),
    ("where «resource.data.up»", TYPES, '= "true"'),
    ('where «resource.data.nodes» = "a"', TYPES, "contains("),
    ('where resource.data.status = «"failed"»', VALUE, 'mean "FAILED"?'),
    ('where resource.data.status in ["READY", «"Failed"»]', VALUE, 'mean "FAILED"?'),
    ("where resource.data.status = «$status»", VALUE, 'mean "FAILED"?'),
    ('where event.operation = «"Updated"»', VALUE, 'mean "updated"?'),
    ('where resource.type = «"k8s-cluster"»', VALUE, 'mean "k8s_cluster"?'),
    ('where resource.type = «"safe"»', VALUE, '"agent_session", "host", "k8s_cluster"'),
    ('match a: true within 1m | where a.resource.data.status = «"ready"»', VALUE, 'mean "READY"?'),
    (
        'window 1m | group by resource.data.status as s | summarize count() as n | where s = «"ready"»',
        VALUE,
        "READY",
    ),
]


@pytest.mark.parametrize(("marked", "code", "fix"), SLIPS)
def test_a_slip_is_named_with_its_place_and_its_fix(events, marked, code, fix):
    before, rest = f"from events | {marked}".split("«")
    slip, after = rest.split("»")
    (warning,) = as_pat(before + slip + after, events, "status=failed")
    assert (warning.code, warning.span) == (code, (1, len(before) + 1, len(slip)))
    assert fix in warning.message


@pytest.mark.parametrize(
    "stages",
    [
        'where resource.data.status = "OFFLINE"',
        'where resource.data.status in ["failed", "FAILED"]',
        'where lower(resource.data.status) = "failed" and resource.data.status != "failed"',
        'where resource.data.mixed > 1 or resource.data.mixed = "2"',
        "where resource.data.gone > 1 or number(resource.data.size) > 4 or resource.data.nodes[0].cpu = 9",
        'where any(resource in resource.data.nodes where resource.cpu > 1 and contains(resource.tags, "a"))',
        "window 1m | summarize count() as payload | where payload > 1",
        "project resource.data.spec as payload | sort by payload.zone | limit 1",
    ],
)
def test_a_rule_that_can_fire_has_no_warning(events, stages):
    assert as_pat(f"from events | {stages}", events) == []


def test_what_one_principal_cannot_see_clears_the_query_for_another(events):
    query = 'from resources | where resource.data.secret = 1 and resource.data.status = "failed"'
    assert [each.code for each in as_pat(query, events)] == [FIELD, VALUE]
    assert warnings(query, events) == []


def test_without_data_nothing_is_claimed(tmp_path):
    (tmp_path / "none").write_text("")
    assert warnings('from events | where resource.type = "a" and payload.b = 1', tmp_path / "none") == []


def test_the_last_record_can_clear_a_query_and_a_cleared_one_costs_no_more(tmp_path, monkeypatch):
    file, takes = tmp_path / "events", []
    file.write_bytes(b"".join(dump_line(change("h", {"a" if n < 2999 else "b": 1})) for n in range(3000)))
    assert warnings("from events | where resource.data.b = 1", file) == []
    monkeypatch.setattr("tailwatch.pipeline.sequencing.sequencer.BATCH_BYTES", 10_000)
    take = Evidence.take
    monkeypatch.setattr(Evidence, "take", lambda self, rows: takes.append(take(self, rows)))
    assert warnings("from events | where resource.data.a = 1", file) == []
    assert len(takes) == 1


def test_the_command_tells_people_and_programs(events, tmp_path):
    config = tmp_path / "tailwatch.toml"
    config.write_text('[subscriptions.down]\nquery = """\nfrom resources\n| where resource.data.staus = 1"""')
    command = [TAILWATCH, "query", events, "--subscriptions", config, "--format", "jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    *told, last = done.stderr.splitlines()
    (warning,) = json.loads(last)["warnings"]
    assert warning["span"] == {"line": 2, "column": 9, "length": 19}
    assert warning["message"].startswith("subscription down: no resource that you can see has")
    assert told == [
        f"warning: unknown_field: {warning['message']}",
        "  2 | | where resource.data.staus = 1",
        f"{'':14}{'^' * 19}",
    ]


def test_rule_tests_are_judged_on_all_the_events_of_their_file(tmp_path):
    def case(data):
        event = f'{{ id = "h", type = "host", workspace = "w", data = {{ {data} }} }}'
        return f"[[test]]\nname = '{data}'\nevents = [{event}]\nexpect = []\n"

    file = tmp_path / "t.toml"
    query = "query = 'from events | where resource.data.cores > 9 and resource.data.staus = 1'\n"
    file.write_text(query + case("status = 1") + case("cores = 1"))
    results = run_file(file)
    (warning,) = json.loads(as_json(results))["warnings"]
    assert "resource.data.staus; did you mean resource.data.status?" in warning["message"]
    assert as_text(results).count("warning: unknown_field") == 1
    assert all(result.passed for result in results)


NINE = "2026-05-14T09:00:00Z"


@pytest.mark.parametrize(
    ("stages", "since"),
    [
        ("where true", None),
        (f"where event.time >= {NINE}", parse_time(NINE)),
        (f"where event.time > {NINE} - 1m and event.time < {NINE}", parse_time(NINE) - MINUTE),
        (f"where event.time between {NINE} and {NINE} + 1h", parse_time(NINE)),
        (f"where event.time < {NINE}", EARLIEST),
        (f'where event.time > {NINE} or eventId = "a"', EARLIEST),
        (
            f"window 1m | summarize count() as n | where window.start >= {NINE} and n > lag(n, 5m)",
            parse_time(NINE) - 5 * MINUTE,
        ),
        (f"window 1m | summarize count() as n | where window.end >= {NINE}", parse_time(NINE) - MINUTE),
    ],
)
def test_how_far_back_a_query_asks(stages, since):
    assert compile_query(f"from events | {stages}").since == since

"""The edges of the functions, and what keeps them from costing too much or showing a secret."""

import json

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.explain import explain
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tests.language.running import answers
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query
from tests.properties.streams import START

X = "resource.data.x"


def delivered(text, *values, limits=DEFAULT_LIMITS):
    """Run a query on one event for each value of `resource.data.x`."""
    host = MemoryHost([define(Query(text))], limits)
    reports = ({"id": "h", "type": "host", "data": {"x": value}} for value in values)
    host.apply(entries_of([Change(f"e{n}", "updated", START, START, each) for n, each in enumerate(reports)]))
    host.end()
    return host.deliveries["s"]


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        (f"round({X}, 2)", 2.675, 2.68),
        (f"round({X})", 0.49999999999999994, 0),
        (f"round({X}, -2)", -1250, -1300),
        (f"round({X}, 0.5)", 1, None),
        (f"round({X}, 1e300)", 5e-324, 5e-324),
        (f"round({X}, 400)", 1.5e308, 1.5e308),
        (f"round({X}, -1e300)", 7, 0),
        (f"round({X}, -308)", 1.7e308, None),
        (f"round({X})", True, None),
        (f"floor({X})", -0.5, -1),
        (f"{X} % 0", 1, None),
        (f"{X} % -2", 7.5, 1.5),
        ("abs(event.time - (event.time + 1s)) = 1s", None, True),
        (
            f'concat({X}, true, 1.5, 2s, version("v1.2"), event.time)',
            "",
            "true1.520001.2.02026-05-14T15:00:00.000Z",
        ),
        (f'concat("a", {X})', None, None),
        (f"string({X})", {"b": [1.0, None], "a": "é"}, '{"a":"é","b":[1,null]}'),
        (f'extract({X}, "(a)|b")', "b", None),
        (f'extract({X}, "é(x*)")', "é", ""),
        (f'extract({X}, "(\\\\C)")', "é", "\ufffd"),
        (f'[{X} matches "(a)", extract({X}, "(a)")]', "a", [True, "a"]),
        (f'hour(timestamp({X}), "Pacific/Kiritimati")', "9999-12-31T23:59:59Z", 13),
        (f"weekday(timestamp({X}))", "0001-01-01T00:00:00Z", 1),
        (f"any(n in {X} where any(n in n where n = 2))", [[1], [2]], True),
        (f"all(a in {X} where any(b in {X} where b = -a))", [1, -1, 2], False),
        ("any(t in [event.time] where hour(t) = 15)", None, True),
    ],
)
def test_values(expression, x, expected):
    got = delivered(f"from events | project {expression} as a", x)
    assert answers(got) == answers([{"kind": "row", "row": {"a": expected}}])


def test_a_percentile_is_taken_as_it_is_written():
    (got,) = delivered(f"from events | window 1h | summarize percentile({X}, 0.1) as a", *range(1000))
    assert got["row"]["a"] == 0


@pytest.mark.parametrize(
    ("condition", "is_light"),
    [
        (f"any(n in coalesce({X}, []) where n.ready = false and n.name in $names)", True),
        (f'all(n in {X} where any(c in n.conditions where c.type = "Ready"))', True),
        (f"any(n in {X} where n.name = resource.id)", False),
        (f"any(n in {X} where any(m in {X} where m > 1))", False),
        (f"any(n in {X} where contains($names, n))", False),
        ("any(a in [1, 2] where any(b in [1, 2] where b > 1))", False),
    ],
)
def test_a_loop_is_light_only_if_its_work_is_in_proportion_to_its_list(condition, is_light):
    program = compile_query(f"from events | where {condition}", {"names": ["a"]})
    assert (program.cost.check is None) is is_light


def nested(form, innermost, levels):
    return form.format(nested(form, innermost, levels - 1)) if levels else innermost


@pytest.mark.parametrize(
    ("expression", "small", "large"),
    [
        (f"any(a in {X} where any(b in {X} where a + b < 0))", list(range(100)), list(range(5000))),
        (nested(f"any(n in {X} where {{}})", "false", 40), [1], [1, 2]),
        (nested("string([{}])", X, 16), '"', '"' * 10_000),
        (f"concat({', '.join([X] * 2000)})", "a", "a" * 10_000),
        (f'extract({X}, "{"(.*)" * 200}")', "a", "a" * 10_000),
    ],
    ids=["pairs", "deep loops", "doubled escapes", "copies", "groups"],
)
def test_work_that_grows_fast_stops_at_the_limit(expression, small, large):
    row, notice = delivered(f"from events | project {expression} as a", small, large, small)
    assert (row["kind"], notice["code"]) == ("row", "resource_limit")
    assert "limits.work" in notice["message"]


def test_loops_share_the_limit_and_a_pattern_counts_its_captured_lists_too():
    loop = f"any(n in a.{X} where n = {X})"
    texts = [f"from events | match a: true then {' or '.join([loop] * n)} within 1m" for n in (1, 10)]
    alone, together = (delivered(text, list(range(100)), -1, limits=Limits(work=500_000)) for text in texts)
    assert (alone, [each["code"] for each in together]) == ([], ["resource_limit"])


@pytest.mark.parametrize("innermost", ['""', "[]", f"{X} is null"])
def test_text_that_doubles_from_nothing_is_refused(innermost):
    with pytest.raises(TailwatchError) as refusal:
        compile_query(f"from events | where {nested('string([{}])', innermost, 30)} is null")
    assert refusal.value.code == "resource_limit"


@pytest.mark.parametrize("aggregate", [f"collect({X}, 9)", f"last({X})"])
def test_kept_values_count_towards_the_size_of_the_state(aggregate):
    text = f"from events | window 1h | summarize {aggregate} as a"
    (notice,) = delivered(text, "a", "b" * 2000, limits=Limits(state_bytes=1000))
    assert "limits.state_bytes" in notice["message"]


SECRET = "hunter2"
LAGGED = "window 1m | summarize count() as n"


@pytest.mark.parametrize(
    ("stages", "value"),
    [
        ("project concat($s) as a", SECRET),
        ("project if(true, $s, 1) as a", SECRET),
        ("project extract(eventId, $s) as a", f"({SECRET})"),
        ('where extract(eventId, $s) = "a"', f"({SECRET}"),
        ("where hour(event.time, $s) = 1", SECRET),
        ('where hour(event.time, concat($s, "")) = 1', SECRET),
        ("window 1d in $s | summarize count() as n", "UTC"),
        ("window 1m | summarize last($s) as a", SECRET),
        ("window 1m | summarize collect(eventId, $s) as a", 7),
        (f"{LAGGED} | where lag(n, $s) > 1", "7m"),
    ],
)
def test_a_secret_cannot_be_shown(stages, value):
    with pytest.raises(TailwatchError) as refusal:
        compile_query(f"from events | {stages}", {"s": value}, secrets=["s"])
    assert SECRET not in refusal.value.message
    assert refusal.value.code in ("invalid_parameter", "type_error")


def test_a_secret_can_be_tested_and_its_length_changes_no_explanation():
    text = f"from events | project any(n in {X} where n = $s) as a, starts_with(eventId, $s) as b"
    short, long = (
        explain(compile_query(text, {"s": value}, secrets=["s"]), {"s": value}, EVERYTHING)
        | {"queryHash": ""}
        for value in (SECRET, SECRET * 99)
    )
    assert short == long
    assert SECRET not in json.dumps(short)


def test_a_row_with_a_lag_is_rechecked_against_what_the_earlier_window_held():
    query = Query("from events | window 1s grace 0s | summarize count() as n | project lag(n, 1s) as before")
    host = MemoryHost([define(query, {"dev": None, "prod": None})])
    origins = host.subscriptions["s"].channel.origins = []
    reports = ({"id": name, "type": "host", "workspace_id": name} for name in ("dev", "prod"))
    times = (START, START + 1000)
    changes = [Change(each["id"], "updated", at, at, each) for each, at in zip(reports, times, strict=True)]
    _, second = host.apply(entries_of([*changes, START + 2000]))
    assert (second["row"], set(origins[1][1])) == ({"before": 1}, {("dev", "host"), ("prod", "host")})

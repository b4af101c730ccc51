"""No step of a subscription is large, its work follows its job, and a costly one falls behind alone."""

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.ad_hoc.cursors import PageMark
from tailwatch.pipeline.ad_hoc.one_off import OneOff
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import DAY, MINUTE
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.explain import explain
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.operators.pattern import Pattern
from tests.properties.conftest import host  # noqa: F401
from tests.properties.in_memory import MemoryHost, MemoryState, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.on_disk import HURRIED, STEADY, Pace
from tests.properties.queries import Query
from tests.properties.streams import START, product_grants

BY_ID = "from events | window 3m every 1m | group by resource.id as id | summarize count() as n"
HEAVY_REGEXES = " or ".join(f'resource.data.text matches "[a-f].{{900}}!{n}"' for n in range(25))


def report(name, data=None, workspace="prod", at=0, number=0):
    reported = {"id": str(name), "type": "host", "workspace_id": workspace, "data": data or {}}
    return Change(f"{name}-{number}", "updated", START + at, START + at, reported)


def own(principal, text, grants=None, start="earliest"):
    return replace(define(Query(text), grants, principal, start), principal=principal)


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        (f"from resources | project [{', '.join(['resource'] * 5000)}] as x", {}, "1,000 values"),
        (
            f"from events | project [{', '.join(['lower($p)'] * 900)}] as x",
            {"p": "x" * 500_000},
            "parameters",
        ),
    ],
    ids=["wide", "constants"],
)
def test_what_the_plan_shows_to_be_too_costly_is_refused(text, parameters, cause):
    with pytest.raises(TailwatchError, match=cause) as refusal:
        compile_query(text, parameters)
    assert refusal.value.code == "resource_limit"


@pytest.mark.parametrize(
    ("text", "limits", "setting"),
    [
        (f"from events | where {HEAVY_REGEXES}", Limits(), "work"),
        (
            "from resources | group by resource.data.text as t | summarize count() as n"
            ' | where t matches "[a-f].{900}!"',
            Limits(),
            "work",
        ),
        ("from events | project [resource, resource] as x", Limits(row_bytes=30_000), "row_bytes"),
        ("from events | sort by eventId | limit 9", Limits(row_bytes=50_000), "row_bytes"),
        ("from resources | for 1h", Limits(state_bytes=50_000), "state_bytes"),
        ("from resources | sort by resource.id | limit 1", Limits(state_bytes=50_000), "state_bytes"),
        ("from events | match a: true then false within 1h", Limits(state_bytes=50_000), "state_bytes"),
        (
            "from events | window 1h | group by eventId | summarize max(resource.data.text) as t",
            Limits(state_bytes=50_000),
            "state_bytes",
        ),
    ],
)
def test_past_a_budget_a_subscription_stops_and_names_it_but_hidden_data_costs_nothing(text, limits, setting):
    memory = MemoryHost([own("a", text, {"prod": None}), own("b", text, {"dev": None})], limits)
    large = [report(n, {"text": f"{n}" + "abc" * 7000}) for n in range(5)]

    memory.apply(entries_of([*large, report("small", {"text": "abc"}, "dev")]))

    notice = memory.deliveries["a"][-1]
    assert notice["code"] == "resource_limit" and notice["message"].endswith(f"limits.{setting}")
    assert not memory.subscriptions["b"].stopped


def test_very_long_keys_use_up_the_budget_before_they_fill_the_memory_of_rocksdb():
    """The costly-query fuzzer took 1.3 GiB with these."""
    text = "from events | window 1h | group by resource.data.text | summarize count_distinct(eventId) as n"
    memory = MemoryHost([own("a", text, {"prod": None}), own("b", text, {"dev": None})], Limits())
    long = [report(n, {"text": "ab" * 100_000}) for n in range(20)]
    short = [report(f"s{n}", {"text": "ab" * 500}, "dev") for n in range(2000)]

    memory.apply(entries_of(long + short))

    assert memory.deliveries["a"][-1]["message"].endswith("limits.state_bytes")
    assert not memory.subscriptions["b"].stopped


def test_ordinary_queries_are_light_and_explain_says_what_the_others_cost():
    ordinary = (
        'from events | where changed(resource.data) and lower(resource.id) matches "^(web|db)-[0-9]{1,3}$"'
        ' and version(resource.data.v) < version("1.28") | project resource, previous'
    )
    light, heavy = (
        explain(compile_query(text), {}, product_grants(None))["cost"]
        for text in (ordinary, f"from events | where {HEAVY_REGEXES}")
    )
    assert (light["mostWork"], light["stateBytes"], heavy["mostWork"]) == (None, 0, Limits().work)
    assert 0 < light["workPerByte"] < 500 and heavy["workPerByte"] > 100_000


@pytest.mark.parametrize(
    "steps",
    [
        "a: resource.data.n = 0 then b: resource.data.n = 1 and resource.id = a.resource.id",
        "a: resource.data.n = 0 then not a.resource.id = resource.id",
        "a: resource.data.n = 0 then not resource.data.n = 9 until b: resource.id = a.resource.id",
    ],
)
def test_a_pattern_tries_an_event_only_on_the_attempts_that_it_could_affect(steps, monkeypatch):
    tried, advance = [], Pattern._advance
    monkeypatch.setattr(Pattern, "_advance", lambda *all: tried.append(advance(*all)))
    memory = MemoryHost(
        [own("a", f"from events | match partition by resource.workspace_id {steps} within 1h")]
    )

    memory.apply(entries_of([report(name, {"n": n}, number=n) for n in (0, 1) for name in range(500)]))

    assert (len(tried), memory.subscriptions["a"].space.entries) == (500, 0)


@pytest.mark.parametrize("pace", [HURRIED, Pace(readings=(0.0,) * 300 + (0.01,), restarts=True)])
@pytest.mark.parametrize(
    "text",
    [
        BY_ID,
        f"{BY_ID} | sort by n, id desc",
        f"{BY_ID} | sort by n | limit 5",
        "from events | window 3m every 1m | summarize p95(event.time) as p, count_distinct(eventId) as d",
        "from events | match partition by 1 a: true then b: event.time > a.event.time + 117s within 1h",
        "from resources | for 5m | project resource.id as id",
        "from resources | group by resource.id as id | summarize count() as n",
    ],
)
def test_large_jobs_give_the_same_however_they_are_cut_up(host, monkeypatch, text, pace):  # noqa: F811
    stream = [report(n % 170, {"n": n}, at=n * 400, number=n) for n in range(300)]
    whole = None
    for own_pace in (STEADY, pace):
        host.begin(own_pace)
        host.append(stream[:150])
        host.configure([own("a", text, start="now")])
        host.append([*stream[150:], START + DAY])
        host.catch_up()
        whole = whole or host.deliveries["a"]
        for name in ("sorting._IN_MEMORY", "panes._READ_AT_ONCE", "panes._HELD_AT_ONCE"):
            monkeypatch.setattr(f"tailwatch.pipeline.operators.{name}", 20)
    assert whole and host.deliveries["a"] == whole


def test_windows_that_are_all_due_at_once_close_a_little_at_a_time(host):  # noqa: F811
    text = "from events | window 24h every 1m | group by resource.id as id | summarize count() as n"
    host.begin()
    host.configure([own("a", text)])
    host.append([report(n) for n in range(600)])
    program = compile_query(text, one_off=True)
    work = OneOff(
        host.replica,
        MemoryState(),
        b"q",
        program,
        product_grants(None),
        PageMark(0, host.replica.head.global_seq),
    )
    assert sum(1 for _ in work.page(100)) < 110, "without a stopwatch it pauses once for each row"

    host.append([START + 2 * DAY])
    for _ in range(6):
        before = len(host.deliveries["a"])
        host.step()
        assert len(host.deliveries["a"]) - before < 10_000
    assert host.shard.has_work and host.deliveries["a"]


def test_a_costly_subscription_falls_behind_alone_and_catches_up(host, monkeypatch):  # noqa: F811
    host.begin()
    cheap = "from events | project eventId"
    host.configure(
        [own("costly", cheap), replace(own("cheap", cheap), principal="costly"), own("other", cheap)]
    )
    host.catch_up()

    def slowly(_):
        host.now += 0.02
        return True

    host.shard.members["costly"].subscription._where = slowly
    host.append([report(n) for n in range(100)])
    for _ in range(8):
        host.step()

    assert {name: len(got) == 100 for name, got in host.deliveries.items()} == {
        "costly": False,
        "cheap": True,
        "other": True,
    }
    host.catch_up()
    assert [each["row"] for each in host.deliveries["costly"]] == [
        each["row"] for each in host.deliveries["other"]
    ]
    assert {member.stage for member in host.shard.members.values()} == {"front"}


def test_new_grants_and_edits_during_a_replay_hold_nobody_else_up(host):  # noqa: F811
    text = "from events | window 1h | summarize count() as n"
    host.begin()
    host.append([report(n, workspace="dev" if n % 2 else "prod") for n in range(400)])
    other = own("other", "from events | project eventId", start="now")
    for grants, query in [
        ({"prod": None}, text),
        ({"prod": None, "dev": None}, text),
        (None, text + " | project n"),
    ]:
        host.configure([own("a", query, grants, "now"), other])
    host.append([report("live"), START + 61 * MINUTE])

    host.shard.step_front(float("inf"), is_metered=True)

    assert (host.shard.unread, host.shard.members["a"].stage) == (0, "behind")
    assert host.shard.members["other"].channel.seq == 1
    host.restart()
    host.catch_up()
    assert host.deliveries["a"][-1]["row"] == {"n": 401}


def test_a_window_that_hidden_entries_closed_before_the_start_is_replayed(host):  # noqa: F811
    host.begin()
    host.append([report("seen"), report("hidden", workspace="dev", at=61 * MINUTE)])
    host.configure([own("a", "from events | window 1h | summarize count() as n", {"prod": None})])
    host.append([report("later", at=62 * MINUTE)])

    host.shard.step_front(float("inf"), is_metered=True)
    host.catch_up()

    assert [(each["row"]["n"], each["phase"]) for each in host.deliveries["a"]] == [(1, "replay")]


@pytest.mark.parametrize("end", ["removed", "stopped", "regranted"])
def test_a_large_state_is_deleted_a_little_at_a_time_and_wholly(host, end):  # noqa: F811
    text = "from events | window 1h | group by resource.id | summarize count() as n"
    host.begin(limits=Limits(state_entries=2000))
    host.configure([own("a", text)])
    host.append([report(n) for n in range(2000)])
    host.catch_up()

    if end == "stopped":
        host.append([report("one too many")])
    else:
        host.configure([own("a", text, {"dev": None})] * (end == "regranted"))
    host.step()
    left = len(list(host.store.state_table.scan(b"o", b"p")))
    host.restart()
    host.catch_up()

    assert left > 500
    assert len(list(host.store.state_table.scan(b"o", b"p"))) == (end != "removed")
    assert not any(host.store.state_table.scan(b"x", b"y"))

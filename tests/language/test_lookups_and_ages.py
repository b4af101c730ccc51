"""What the reference says of `lookup`, `age`, `until` and `keep`, beyond the property tests."""

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import DAY, format_time
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.explain import explain
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.warnings.inspection import Inspection
from tailwatch.pipeline.log.entries import Resource
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query
from tests.properties.streams import START

LOOKUP = "lookup c where c.id = resource.data.on"
REFUSED = {
    "unsupported_capability": [
        "from resources | lookup c where c.data.n > resource.data.n",
        "from resources | lookup c where c.data.n > 1",
        f"from resources | {LOOKUP} or c.data.n = 1",
        f"from resources | {LOOKUP} and resource.data.n = 1",
        f"from resources | {LOOKUP} and c.data.n + resource.data.n = 1",
        f"from resources | {LOOKUP} and age(c) > 1h",
        "from resources" + "".join(f" | lookup c{n} where c{n}.id = resource.id" for n in range(5)),
        f"from resources | summarize count() as n | {LOOKUP}",
        f"from resources | {LOOKUP} | for 1m | {LOOKUP}",
        f"from insights | {LOOKUP}",
        "from events | where age(resource) > 1h",
        "from resources | where age(resource) = 1h",
        "from resources | where age(resource) > 5",
        "from resources | where age(resource) between 1h and 2h",
        "from resources | where age(resource) > age(resource.created_at)",
        "from resources | where age(resource) > resource.updated_at - resource.created_at",
        "from resources | project age(resource) > 1h as old",
        "from resources | group by age(resource) > 1h as old | summarize count() as n",
        "from resources | summarize max(resource.created_at) as t | where age(t) > 1h",
        "from resources | where true | until age(resource) > 1h",
        "from resources | keep 1m | for 1m",
        "from resources | until true | where true",
        "from resources | keep 1m | summarize count() as n",
        "from resources | keep 1m | sort by resource.id | limit 1",
        "from events | until true",
    ],
    "type_error": [
        "from resources | lookup resource where resource.id = resource.id",
        "from events | lookup previous where previous.id = resource.id",
        f"from resources | {LOOKUP} | {LOOKUP}",
        f"from resources | where c.id is null | {LOOKUP}",
        f"from resources | {LOOKUP} | where c.nothing = 1",
        "from resources | lookup c where c.id = resource.created_at",
        "from resources | lookup c where c.id = resuorce.id",
        f"from events | {LOOKUP} | match c: true within 1m",
        f"from events | {LOOKUP} | where changed(c.data)",
        "from resources | where age(resource.data.expires) > 1h",
        "from resources | summarize count() as n | until resource.data.n = 1",
    ],
    "resource_limit": ["from resources | keep 32d"],
}


@pytest.mark.parametrize(("code", "query"), [(code, each) for code, some in REFUSED.items() for each in some])
def test_it_is_refused(code, query):
    with pytest.raises(TailwatchError) as refusal:
        compile_query(query)
    assert (refusal.value.code, refusal.value.span is not None) == (code, True)


def test_a_slip_in_a_lookups_name_or_field_gets_advice():
    lookup = "from resources | lookup cluster where cluster.id = resource.data.on"
    with pytest.raises(TailwatchError, match=r"did you mean cluster\.data\.name"):
        compile_query(f"{lookup} | project clster.data.name")
    program = compile_query(f'{lookup} and cluster.data.stauts = "x"')
    inspection = Inspection([program])
    inspection.take([Resource("c", lazy_data={"status": "x", "on": "c"})], [])
    assert [each.message.split("; ")[1] for each in inspection.warnings(program)] == [
        "did you mean cluster.data.status?"
    ]


def report(name, data, time=START):
    return Change(f"{name} {data} {time}", "updated", time, time, {"id": name, "type": "host", "data": data})


def deliveries(text, stream, **limits):
    host = MemoryHost([define(Query(text))], Limits(**limits))
    host.apply(entries_of(stream))
    return host.deliveries["s"]


@pytest.mark.parametrize(
    ("own", "theirs", "wrap", "is_found"),
    [
        (1, 1.0, "", True),
        (1, True, "", False),
        (1, "1", "", False),
        (None, None, "", False),
        ([1, {"a": None, "b": 2}], [1.0, {"b": 2, "a": None}], "", True),
        ([1], [True], "", False),
        ([], {}, "", False),
        ("x" * 99, "x" * 99, "", True),
        ("x" * 99, "x" * 100, "", False),
        ("1.2-el9_0", "v1.2.0-el9.0", "version", True),
    ],
)
def test_a_lookup_finds_what_is_equal(own, theirs, wrap, is_found):
    equality = f"{wrap}(c.data.theirs) = {wrap}(resource.data.own)"
    text = (
        f'from events | where resource.id = "h" | lookup c where {equality} | project c is not null as found'
    )
    (made,) = deliveries(text, [report("c", {"theirs": theirs}), report("h", {"own": own})])
    assert made["row"] == {"found": is_found}


@pytest.mark.parametrize("source", ["events", "resources"])
def test_a_row_without_project_holds_each_partner_under_its_name(source):
    text = f'from {source} | {LOOKUP} | lookup settings where settings.id = "missing"'
    row = deliveries(text, [report("h", {"on": "h"})])[-1]["row"]
    assert (row["c"], row["settings"]) == (row["resource"], None)
    assert set(row) <= set(compile_query(text).columns)


def test_each_element_of_a_list_can_have_an_age():
    text = "from resources | where any(t in resource.data.ends where age(timestamp(t) - 30d) >= 0s)"
    host = report("h", {"ends": [format_time(START + days * DAY) for days in (90, 40)]})
    assert deliveries(text, [host, START + 10 * DAY - 1]) == []
    assert [each["kind"] for each in deliveries(text, [host, START + 10 * DAY])] == ["enter"]


def test_a_heavy_query_is_charged_for_its_partners():
    text = f'from events | where resource.id = "h" | {LOOKUP} | where c.data.text matches "[a-f].{{900}}!"'
    (notice,) = deliveries(text, [report("c", {"text": "a" * 100_000})])
    assert notice["code"] == "resource_limit"


def test_explain_counts_the_resources_on_both_sides():
    lookup = f'{LOOKUP} and c.type = "k8s_cluster"'
    text = f'from resources | where resource.type = "host" | {lookup} | where age(c) > 1h'
    explained = explain(compile_query(text), {}, EVERYTHING)
    assert explained["bound"]["decidedByData"] and "the lookup c can find" in explained["bound"]["words"]
    indexes = [stage["indexes"] for stage in explained["stages"]]
    assert indexes == [["equality(resource.type)"], ["partners", "equality(resource.type)"], ["timers"]]
    stream = [report(name, {"on": "a"}) for name in "abc"]
    assert deliveries(f"from resources | {LOOKUP}", stream, state_entries=6)[-1]["kind"] == "enter"
    assert deliveries(f"from resources | {LOOKUP}", stream, state_entries=5)[-1]["code"] == "resource_limit"


@pytest.mark.parametrize("pauses", [False, True])
def test_groups_that_fall_due_together_each_name_an_event_of_their_own(pauses):
    text = "from resources | where age(resource) > 1h | group by resource.id | summarize count() as n"
    host, reports = MemoryHost([define(Query(text))]), [report(name, {}) for name in "abcde"]
    subscription = host.subscriptions["s"]
    subscription.channel.origins, subscription.operator.must_pause = [], lambda: pauses
    entries = entries_of([*reports, START + DAY])
    host.apply(entries)
    named = [list(causes) for _, _, causes, *_ in subscription.channel.origins]
    assert named == [[event.cause] for event in entries[:-1]]


@pytest.mark.parametrize(
    "ending",
    [
        "where c is null | project resource.id",
        "project c is null as alone",
        "until c is not null | project resource.id",
        "group by c is null as c | summarize count_if(c is null) as n | where c is not null",
    ],
)
def test_asking_whether_there_is_a_partner_reads_only_its_id(ending):
    """Otherwise each report of the partner would refresh all of its rows."""
    (lookup,) = compile_query(f"from resources | {LOOKUP} | {ending}").lookups
    assert set(lookup.term.reads) == {"resource.id"}

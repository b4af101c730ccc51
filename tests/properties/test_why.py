"""An explanation agrees with what the rule delivered, and a query of the past with one that ran then."""

from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from tailwatch.pipeline.ad_hoc.cursors import PageMark
from tailwatch.pipeline.ad_hoc.moments import moment_at, present
from tailwatch.pipeline.basics.times import DAY, LATEST, parse_time
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.why.explain import explain
from tailwatch.pipeline.why.inquiry import Inquiry
from tailwatch.pipeline.why.rules import compile_rule, version_of
from tests.properties.examples import examples
from tests.properties.in_memory import MemoryState, define
from tests.properties.linked import linked_stream
from tests.properties.queries import SHAPES, Query, random_query
from tests.properties.reader import contents
from tests.properties.streams import IDS, after_everything, random_grants, random_stream
from tests.properties.test_feed import hurried, page_of
from tests.properties.test_views_over_time import LOOKUP, Model, random_rule, sequence

FLEET = [f"h{number}" for number in range(7)] + ["c0", "c1"]
BY_ID = "match partition by resource.workspace_id {} within 6ms grace 2ms | project a.eventId as a{}"
PATTERNS = [
    BY_ID.format("a: resource.data.n > 2 then b: resource.data.n < a.resource.data.n", ", b.eventId as b"),
    BY_ID.format("a: resource.data.n > 1 next b: resource.data.n > 1", ", b.eventId as b"),
    BY_ID.format("a: resource.data.n > 2 then not resource.data.n = 0", ""),
    BY_ID.format("not resource.data.n = 0 until a: resource.data.n > 1", ""),
]


def rules_of(log, name):
    version, rules = version_of(log, log.definitions[name]), []
    while version:
        rules.append(compile_rule(version, {}, version.definition.grants, DEFAULT_LIMITS))
        version = version.earlier(log)
    return rules


def findings(log, rules, resource_id, moment=None):
    grants = rules[0].version.definition.grants
    work = explain(
        Inquiry(log, grants, moment or present(log), MemoryState(), b"w", hurried()), rules, resource_id
    )
    while True:
        try:
            next(work)
        except StopIteration as finished:
            msgspec.json.encode(finished.value)
            return finished.value


def at(log, time):
    return moment_at(log, time, LATEST, DAY)


def run(host, stream, queries, grants):
    host.begin()
    host.configure([define(query, grants, str(number)) for number, query in enumerate(queries)])
    host.append(stream)
    host.catch_up()
    return host.replica


def key_of(finding):
    return finding.group.key if finding.group else finding.resource.id


def assert_adds_up(condition):
    """The parts of a term give its value by the rules of the language."""
    values = [each.value for each in condition.terms]
    if condition.stage != "lookup" and len(values) > 1 and condition.terms[0].element is None:
        possible = [
            decisive if decisive in values else None if None in values else not decisive
            for decisive in (True, False)
        ]
        assert condition.value in possible, condition
    for term in condition.terms:
        assert_adds_up(term)


@pytest.mark.parametrize("first_look_back", [2, DAY])
def test_a_view_is_explained_as_the_model_holds_it_at_any_time(host, monkeypatch, first_look_back):
    monkeypatch.setattr("tailwatch.pipeline.why.views._FIRST_LOOK_BACK", first_look_back)
    monkeypatch.setattr("tailwatch.pipeline.why.views._GROWTH", 2)
    seen = Counter()
    for rng in examples(f"why views {first_look_back}", 4):
        stream, grants, cases = linked_stream(rng), random_grants(rng), [random_rule(rng) for _ in range(8)]
        log, moments = run(host, stream, [case.query for case in cases], grants), sequence(stream)
        for number, case in enumerate(cases):
            time, rules = rng.randint(moments[10].stamp, moments[-1].stamp), rules_of(log, str(number))
            so_far = [each for each in moments if each.stamp <= time]
            model = Model(case, grants).take([*so_far, *sequence([time])])
            held = [key for key, _ in model.contents()]
            for finding in (each for name in FLEET for each in findings(log, rules, name, at(log, time))):
                assert (finding.state == "firing") == (key_of(finding) in held), (case.query, grants, finding)
                seen.update([finding.state, *(f"{each.kind} {each.elapsed}" for each in finding.timers)])
                for timer in finding.timers:
                    assert timer.due is None or timer.elapsed == (parse_time(timer.due) <= time), finding
    assert seen.keys() >= {
        "firing",
        "pending",
        "inactive",
        "for False",
        "keep False",
        "age True",
        "age False",
    }


def test_a_timer_is_due_when_the_rule_then_acts(host):
    checked = 0
    for rng in examples("why timers", 3):
        cases = [replace(random_rule(rng), where="resource.data.n > 2", counts_fresh=False) for _ in range(8)]
        log = run(host, linked_stream(rng), [case.query for case in cases], random_grants(rng))
        expected = [
            (parse_time(timer.due), str(number), key_of(finding), "enter" if timer.kind == "for" else "leave")
            for number in range(len(cases))
            for name in FLEET
            for finding in findings(log, rules_of(log, str(number)), name)
            for timer in finding.timers
            if not timer.elapsed
        ]
        for time in range(log.head.clock + 1, log.head.clock + 10):
            for deliveries in host.deliveries.values():
                deliveries.clear()
            host.append([time])
            host.catch_up()
            for _, name, key, kind in (each for each in expected if each[0] == time):
                assert (key, kind) in [(each["key"], each["kind"]) for each in host.deliveries[name]]
                checked += 1
    assert checked > 5


@pytest.mark.parametrize("start", ["now", "earliest"])
def test_what_an_edit_keeps_firing_is_explained_as_firing(host, start):
    firing = 0
    for rng in examples(f"why edits {start}", 2):
        stream, grants, cut = linked_stream(rng), random_grants(rng), rng.randint(30, 44)
        cases = [replace(random_rule(rng), until=rng.random() < 0.8) for _ in range(6)]
        host.begin()
        for part, hold in ((stream[:cut], 0), (stream[cut:], 20)):
            queries = [replace(case, hold=hold).query for case in cases]
            host.configure([define(query, grants, str(at), start) for at, query in enumerate(queries)])
            host.append(part)
            host.catch_up()
        for name, deliveries in host.deliveries.items():
            edit = max((at for at, each in enumerate(deliveries) if each["seq"] == 1), default=0)
            has_any = host.shard.members[name].channel.seq
            held = [key for key, _ in contents(deliveries[edit:])] if has_any else []
            rules = rules_of(host.replica, name)
            for finding in (each for resource in FLEET for each in findings(host.replica, rules, resource)):
                assert (finding.state == "firing") == (key_of(finding) in held), (
                    rules[0].program.text,
                    finding,
                )
                firing += finding.state == "firing"
    assert firing > 10


@pytest.mark.parametrize("shape", SHAPES)
def test_any_rule_can_be_explained_and_its_terms_give_its_answer(host, shape):
    for rng in examples(f"why {shape}", 1):
        stream, grants = random_stream(rng), random_grants(rng)
        queries = [random_query(rng, shape) for _ in range(5)]
        plain = [Query(query.text.split("| project")[0], query.parameters) for query in queries]
        log = run(host, stream, plain if shape in ("filter", "view") else queries, grants)
        for name, deliveries in host.deliveries.items():
            rules = rules_of(log, name)
            for finding in (each for resource in IDS for each in findings(log, rules, resource)):
                for condition in finding.conditions:
                    assert_adds_up(condition)
                passes = all(each.value for each in finding.conditions)
                if shape == "filter":
                    delivered = finding.event.event_id in [each["row"]["eventId"] for each in deliveries]
                    assert delivered == passes == (finding.state == "matched"), finding
                elif shape == "view":
                    is_held = finding.resource.id in dict(contents(deliveries))
                    assert is_held == (passes and not finding.resource.deleted) == (finding.state == "firing")
                elif shape == "grouped-view":
                    assert (finding.state == "firing") == (
                        finding.group.key in [k for k, _ in contents(deliveries)]
                    )


def test_a_window_and_a_pattern_are_explained_by_what_they_delivered(host):
    window = (
        f"from events | {LOOKUP} | where resource.data.n > 0 | window 8ms every 4ms grace 1ms"
        " | group by c.id as k | summarize count() as n | where n > 1 or n < lag(n, 4ms)"
    )
    queries, seen = [Query(window), *(Query(f"from events | {each}") for each in PATTERNS)], Counter()
    for rng in examples("why events", 3):
        log = run(host, linked_stream(rng), queries, random_grants(rng))
        for name, deliveries in host.deliveries.items():
            rows, rules = [each["row"] for each in deliveries if each["kind"] == "row"], rules_of(log, name)
            for finding in (each for resource in FLEET for each in findings(log, rules, resource)):
                seen.update([(name == "0", finding.state), *(each.outcome for each in finding.attempts)])
                for attempt in finding.attempts:
                    row = dict(zip("ab", [each.event_id for each in attempt.events], strict=False))
                    assert (row in rows) == (attempt.outcome == "matched"), finding
                if name != "0":
                    is_in_a_match = any(finding.event.event_id in row.values() for row in rows)
                    assert is_in_a_match == (finding.state == "matched"), finding
                elif finding.group.member and finding.group.window.closed:
                    bounds = {
                        "window.start": finding.group.window.start,
                        "window.end": finding.group.window.end,
                    }
                    assert (bounds | finding.group.values in rows) == (finding.state == "matched"), finding
    assert seen.keys() >= {(True, "matched"), (False, "matched"), "waiting", "ended", "expired"}


def test_a_query_of_the_past_gives_what_it_gave_then(host):
    def rows(query, grants, mark):
        program, found = compile_query(query.text, query.parameters, one_off=True), []
        while mark:
            page = page_of(host.replica, program, grants, mark, 3)
            found, mark = [*found, *page.rows, *page.warnings], page.following
        return found

    of_events = [f"from events | {LOOKUP}", "from events | window 9ms grace 2ms | summarize count() as n"]
    of_events += [f"from events | {each}" for each in PATTERNS]
    for rng in examples("as of", 3):
        stream, grants = linked_stream(rng), random_grants(rng)
        queries = [*(random_rule(rng).query for _ in range(6)), *map(Query, of_events)]
        stamps = [each.stamp for each in sequence(stream)]
        time = rng.choice([time for time in range(stamps[15], stamps[-1]) if time not in stamps])
        cut = sum(stamp <= time for stamp in stamps)
        host.begin()
        host.append([*stream[:cut], time])
        then = [rows(query, grants, PageMark(0, cut + 1)) for query in queries]
        host.begin()
        host.append([*stream, after_everything(stream)])
        position, clock = at(host.replica, time)
        assert [
            rows(query, grants, PageMark(0, position, time=time, clock=clock)) for query in queries
        ] == then

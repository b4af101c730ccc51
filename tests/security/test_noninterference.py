"""Nothing that a principal receives depends on what is hidden from it."""

import asyncio
import inspect
import json
import textwrap
from dataclasses import replace
from itertools import zip_longest

import pytest

from tailwatch.agents.sinks.kinds.insight import InsightSink
from tailwatch.api.handling.past_events import past_events
from tailwatch.api.routes import alerts, context, diff, insights, query, why
from tailwatch.api.table import ROUTES
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.one_off import OneOff
from tailwatch.pipeline.decoding.kessel import KesselReport
from tailwatch.pipeline.log.revisions import Revision
from tailwatch.pipeline.sequencing.insights import InsightEditor
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.pipeline.subscriptions.subscription import Channel, Subscription, as_seen_by
from tailwatch.tables.log.inventory import InventoryTables
from tests.properties import streams
from tests.properties.examples import examples
from tests.properties.naive.log import Change
from tests.security import probes_alerts, probes_diff, probes_pauses, probes_why, stage, worlds  # noqa: F401
from tests.security.probes import PROBES

EXAMPLES = 4
MUTATIONS = {
    "previous": (as_seen_by, "replace(event, previous=None)", "event"),
    "type": (Grants.allow, "types is None or resource_type in types", "True"),
    "globalSeq": (
        Channel.emit,
        "buffer.global_seq if definition.grants.everything else None",
        "buffer.global_seq",
    ),
    "query-snapshot": (OneOff._resources, "self._grants", "Grants(everything=True)"),
    "view-snapshot": (
        Subscription.load,
        "self._member(resource, self.grants)",
        "resource if type(self.operator) is View else self._member(resource, self.grants)",
    ),
    "asOfSeq": (query.query, "mark.as_of if call.grants.everything else None", "mark.as_of"),
    "watermarks": (query.query, "question) if call.grants.everything else None", "question)"),
}
ONE_QUERY = worlds.OF_INSIGHTS[:1]
"""Enough for these, and quicker."""
INSIGHT_MUTATIONS = {
    "namespace": (Grants.covers, "other.namespaces <= self.namespaces", "True"),
    "evidence-type": (Grants.covers, "types is None or not types <= held", "not held"),
    "dependency": (InsightEditor._propose, "*(parent.needs for parent in parents), ", ""),
    "cited-event": (InsightEditor._only_event, "(event_id, grants)", "(event_id, Grants(everything=True))"),
    "twin": (
        InsightEditor._only_event,
        "in found)",
        "in self._log.events_named(event_id, Grants(everything=True)))",
    ),
    "hidden-rival": (
        InsightEditor._refuse_rival,
        "self._visible(old.corrected_by, reviewer)",
        "self._history(old.corrected_by)[-1]",
    ),
    "hidden-original": (InsightEditor._awaiting, "self._visible(name, reviewer)", "self._history(name)[-1]"),
    "cited-insight": (InsightEditor._visible, " and author.grants.covers(history[-1].needs)", ""),
    "history": (insights._read, " or not call.grants.covers(revisions[-1].needs)", ""),
    "context": (context.context, "call.grants.covers(each.needs) and ", ""),
    "from-insights": (Revision.as_seen_by, "grants.covers(self.needs)", "True"),
    "supersedes": (Revision.masked, "grants.covers(self.superseded_needs)", "True"),
    "insight-globalSeq": (Revision.masked, '{"globalSeq": None}', "{}"),
    "sunk-aggregate": (
        InsightSink._propose,
        "if rests_on_one and outgoing.shown else grants",
        "if outgoing.shown else NOTHING",
    ),
    "past-event": (past_events, "as_seen_by(call.grants, event)", "event"),
    "resource": (InventoryTables.visible_resource, "grants.allow(*where_stored(stored)) and ", ""),
    "cleared": (KesselReport.apply_to, " and not self.clears_workspace", ""),
}
ON_CALL_MUTATIONS = {
    "alerts": (alerts._views, "(not named or each.principal in named) and ", ""),
    "subscriptions.why": (why._findings, "node.replica, grants,", "node.replica, Grants(everything=True),"),
    "diff": (diff._grants_of, "call.grants if principal == call.principal", "EVERYTHING if principal"),
}
"""These are named after the one route whose probe must notice."""


@pytest.fixture(autouse=True)
def _control(monkeypatch):
    stage.take_control(monkeypatch)


async def observe(folder, case, all_steps):
    """All that alice receives, as lines."""
    async with stage.running_world(folder, case) as world:
        readers = {operation: world.reader("alice") for operation in PROBES}
        probes = [PROBES[operation](reader, case) for operation, reader in readers.items()]
        wall = 0
        for act, steps in zip(case.acts, all_steps, strict=True):
            wall = max(wall, *map(_time_of, act))
            await world.play(steps, wall)
            for probe in probes:
                await anext(probe, None)
        await world.host.settle()
    assert all(operation in reader.operations for operation, reader in readers.items())
    received = [each for reader in readers.values() for each in reader.received]
    return [json.dumps(each) for each in received + stage.sunk(folder)]


def _time_of(step):
    return step if isinstance(step, int) else getattr(getattr(step, "change", step), "arrival", 0)


def first_leak(folder, queries=None, count=EXAMPLES, **changed):
    for number, rng in enumerate(examples("noninterference", count)):
        case = worlds.random_case(rng)
        case = replace(case, queries=queries or case.queries, **changed)
        seen = (
            asyncio.run(observe(folder / f"{number}-{at}", case, worlds.history(rng, case, disguise)))
            for at, disguise in enumerate([worlds.as_it_was, *worlds.DISGUISES])
        )
        truth = next(seen)
        for disguise, lines in zip(worlds.DISGUISES, seen, strict=True):
            for at, (one, other) in enumerate(zip_longest(truth, lines)):
                if one != other:
                    before = "\n".join(line[:600] for line in truth[max(at - 3, 0) : at])
                    return f"example {number}, {disguise.__name__}, after\n{before}\n\n{one}\n!=\n{other}"
    return None


def test_every_route_has_a_probe():
    assert set(PROBES) == {route.operation for route in ROUTES}


def test_hidden_things_change_nothing_that_a_principal_receives(tmp_path):
    if leak := first_leak(tmp_path):
        pytest.fail(leak, pytrace=False)


def test_the_quicker_run_finds_nothing_without_a_mutation(tmp_path, monkeypatch):
    leave_out_the_on_call_routes(monkeypatch)
    assert first_leak(tmp_path, ONE_QUERY, count=1) is None


def probe_only_queries(monkeypatch, *operations):
    """Keep to the routes that run queries, to save time. The probes must stay in their order."""
    wanted = {"subscriptions.put", "subscriptions.deliveries", "query", *operations}
    monkeypatch.setitem(
        globals(), "PROBES", {name: probe for name, probe in PROBES.items() if name in wanted}
    )


def leave_out_the_on_call_routes(monkeypatch):
    """They take half of the time, and no check of insights or history needs them to be noticed."""
    kept = {name: each for name, each in PROBES.items() if each.__module__ == "tests.security.probes"}
    pauses = {name: PROBES[name] for name in ("subscriptions.pause", "subscriptions.unpause")}
    monkeypatch.setitem(globals(), "PROBES", {name: PROBES[name] for name in PROBES if name in kept | pauses})


def mutate(monkeypatch, function, check, without):
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(check) == 1, "the check has been reworded; reword its mutation"
    exec(source.replace(check, without), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)


@pytest.mark.parametrize("name", MUTATIONS | INSIGHT_MUTATIONS)
def test_it_notices_when_a_check_is_removed(name, tmp_path, monkeypatch):
    mutate(monkeypatch, *(MUTATIONS | INSIGHT_MUTATIONS)[name])
    if name in MUTATIONS:
        probe_only_queries(monkeypatch)
    else:
        leave_out_the_on_call_routes(monkeypatch)
    if name == "view-snapshot":  # the snapshot would keep hidden resources from ever reaching the check
        mutate(monkeypatch, Shard._step_loading, "start, grants)", "start, Grants(everything=True))")
    # The index by audience would keep most hidden insights from ever reaching the checks.
    monkeypatch.setattr("tailwatch.tables.log.insights.InsightTable._audiences", lambda *_: iter([[b""]]))
    assert first_leak(tmp_path, ONE_QUERY if name in INSIGHT_MUTATIONS else None)


@pytest.mark.parametrize("operation", ON_CALL_MUTATIONS)
def test_it_notices_when_an_on_call_route_loses_its_check(operation, tmp_path, monkeypatch):
    probe_only_queries(monkeypatch, operation)
    mutate(monkeypatch, *ON_CALL_MUTATIONS[operation])
    assert first_leak(tmp_path)


def _alone(folder, state_entries, steps, ask):
    async def run():
        case = worlds.Case({"prod": None}, state_entries, [], [], 0, 1)
        async with stage.running_world(folder, case) as world:
            await world.play(steps, streams.START + 60_000)
            return await ask(world.reader("alice"))

    return asyncio.run(run())


def _change(name, second, workspace="prod", late=0):
    time, reported = streams.START + 1000 * second, {"id": name, "type": "host", "workspace_id": workspace}
    return Change(name, "updated", time - 1000 * late, time, reported)


@pytest.mark.parametrize("hidden", [0, 40])
def test_a_pages_warnings_come_from_no_further_than_its_rows(tmp_path, hidden):
    between = [_change(f"h{number}", 4, "vault") for number in range(hidden)]
    steps = [_change("a", 0), _change("b", 2), _change("c", 4), *between, _change("d", 4, late=30)]
    body = {"query": "from events | window 1s grace 0s | summarize count() as n", "page": {"size": 1}}
    assert _alone(tmp_path / "world", 100, steps, lambda alice: alice.ask("query", body))["warnings"] == []


@pytest.mark.parametrize("hidden", [0, 1])
def test_a_stream_that_stops_does_not_tell_whether_the_log_goes_on(tmp_path, hidden):
    steps = [*(_change(name, 0) for name in "abc"), *[_change("h", 0, "vault")] * hidden]
    body = {"query": "from events | window 1m | group by resource.id | summarize count() as n"}
    events = _alone(tmp_path / "world", 2, steps, lambda alice: alice.replay("subscribe", body))
    assert [name for name, _ in events] == ["error"]

"""Warnings depend on nothing that is hidden, and neither does the place where the search for them stops."""

import asyncio
import inspect
import textwrap

import pytest

from tailwatch.pipeline.ad_hoc.log_warnings import LogInspection
from tailwatch.pipeline.basics.times import HOUR
from tests.properties import streams
from tests.properties.naive.log import Change
from tests.security import stage, worlds
from tests.security.test_noninterference import ONE_QUERY, first_leak

MUTATIONS = {
    "resources": (LogInspection._resources, "self._grants", "Grants(everything=True)"),
    "events": (LogInspection._events, "as_seen_by(self._grants, each)", "each"),
}
RARE = {"query": "from events | where resource.data.rare = 1"}


@pytest.fixture(autouse=True)
def _control(monkeypatch):
    stage.take_control(monkeypatch)


@pytest.mark.parametrize("name", MUTATIONS)
def test_the_probes_notice_when_a_check_is_removed(name, tmp_path, monkeypatch):
    function, check, without = MUTATIONS[name]
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(check) == 1, "the check has been reworded; reword its mutation"
    exec(source.replace(check, without), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)
    assert first_leak(tmp_path, ONE_QUERY)


def history(hidden, states, step=1):
    """One visible host for each state, each followed by so many hidden ones that have the rare field."""
    changes = []
    for number, data in enumerate(states):
        time = streams.START + number * step
        for at, (workspace, state) in enumerate([("prod", data), *[("vault", {"rare": 1})] * hidden]):
            reported = {"id": f"h{number:02}-{at}", "type": "host", "workspace_id": workspace, "data": state}
            changes.append(Change(reported["id"], "updated", time, time, reported))
    return changes


def in_world(folder, steps, ask):
    async def run():
        async with stage.running_world(folder, worlds.Case({"prod": None}, 100, [], [], 0, 1)) as world:
            await world.play(steps, streams.START + 100 * HOUR)
            return await ask(world.reader("alice"))

    return asyncio.run(run())


@pytest.fixture
def _small_limits(monkeypatch):
    monkeypatch.setattr("tailwatch.pipeline.ad_hoc.log_warnings._ROWS_AT_ONCE", 4)
    monkeypatch.setattr("tailwatch.pipeline.ad_hoc.log_warnings._ROWS_TO_CONFIRM", 12)


@pytest.mark.usefixtures("_small_limits")
@pytest.mark.parametrize("hidden", [0, 5])
def test_a_search_that_is_cut_short_claims_nothing_of_all_the_data(tmp_path, hidden):
    steps = history(hidden, [*[{"usual": 1}] * 20, {"rare": 1}])
    (warning,) = in_world(tmp_path / "world", steps, lambda alice: alice.ask("explain", RARE))["warnings"]
    assert warning["code"] == "partly_checked"
    assert warning["message"].startswith("only 12 resources and events were checked")


@pytest.mark.usefixtures("_small_limits")
@pytest.mark.parametrize("hidden", [0, 5])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"rare": 1}, [["partly_checked"], [], [], [], []]),
        ({}, [*[["partly_checked"]] * 3, ["unknown_field"], ["unknown_field"]]),
    ],
)
def test_progress_goes_on_from_where_it_stopped(tmp_path, hidden, last, expected):
    async def ask(alice):
        await alice.ask("subscriptions.put", RARE, "rare")
        answers = [(await alice.ask("progress"))["subscriptions"][0] for _ in range(5)]
        return [[each["code"] for each in answer.get("warnings", [])] for answer in answers]

    assert in_world(tmp_path / "world", history(hidden, [*[{"usual": 1}] * 20, last]), ask) == expected


@pytest.mark.parametrize("hidden", [0, 5])
def test_a_long_log_is_read_to_its_end_only_to_confirm_a_finding(tmp_path, monkeypatch, hidden):
    steps, hours = history(hidden, [{"status": "READY"}] * 30, step=HOUR), []
    events = LogInspection._events
    monkeypatch.setattr(LogInspection, "_events", lambda self, goal: hours.append(goal) or events(self, goal))

    async def ask(alice):
        found = []
        for status in ("OFFLINE", "ready"):
            hours.clear()
            query = f'from events | where resource.data.status = "{status}"'
            found.append(
                (len((await alice.ask("explain", {"query": query})).get("warnings", [])), len(hours))
            )
        return found

    assert in_world(tmp_path / "world", steps, ask) == [(0, 7), (1, 31)]

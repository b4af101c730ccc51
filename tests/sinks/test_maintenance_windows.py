"""A pause may begin later, and may cover only some alerts."""

import asyncio
from uuid import uuid4

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import HOUR, LATEST
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import MOST_PAUSES, PausePeriod
from tailwatch.pipeline.sequencing.pausing import AddPause, EndPause, Pause, with_pauses_changed
from tailwatch.runtime.clock import wall_clock
from tests.isolation.storing import until
from tests.sinks.rules import FAILED, failed, ready, rule
from tests.sinks.scene import SINK, Pager, hurry, scene

LABELS = 'alert.labels = { rack = "{n}" }\n'


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    hurry(monkeypatch)


def adding(start, until, **labels):
    return AddPause(uuid4().hex, "v", PausePeriod(start, until, labels))


def test_a_window_holds_back_what_matches_until_it_ends(tmp_path, monkeypatch):
    def hours_pass(hours):
        for module in ("host.shards.runner", "sinks.dispatch.upkeep"):
            monkeypatch.setattr(f"tailwatch.agents.{module}.wall_clock", lambda: wall_clock() + hours * HOUR)

    async def story():
        pager, start = Pager(), wall_clock() + HOUR
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"], LABELS), {"s": pager}) as now:
            await now.host.execute(adding(start, start + 2 * HOUR, rack="1"))
            await now.send(failed("early", 1))
            hours_pass(2)
            await now.send(failed("stays", 1), failed("brief", 1), failed("other", 2))
        edited = rule("v", FAILED.replace("| project", "| where true | project"), ["s"], LABELS)
        async with scene(tmp_path, SINK + edited, {"s": pager}) as now:
            await now.send(ready("brief"), ready("early"))
            during = [("enter", "early"), ("enter", "other"), ("leave", "early")]
            await until(lambda: len(pager.told) >= 3)
            assert pager.told == during
            hours_pass(4)
            await now.until_fates(
                *("enter early sent", "enter stays held pause", "enter brief held pause", "enter other sent"),
                *("enter brief held pause", "enter early skipped unchanged", "enter other skipped unchanged"),
                *("enter stays sent", "leave brief skipped never_told", "leave early sent"),
            )
            assert pager.told == [*during, ("enter", "stays")]

    asyncio.run(story())


@pytest.mark.parametrize("labels", [{}, {"rack": "1"}], ids=["all", "some"])
def test_what_came_and_went_in_a_window_does_not_page_when_it_is_read_late(tmp_path, monkeypatch, labels):
    for module in ("host.shards.runner", "sinks.dispatch.upkeep"):
        monkeypatch.setattr(f"tailwatch.agents.{module}.wall_clock", lambda: wall_clock() + 2 * HOUR)

    async def story():
        pager = Pager()
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"], LABELS), {"s": pager}) as now:
            await now.host.execute(adding(0, wall_clock() + HOUR, **labels))
            await now.send(failed("stays", 1, time=wall_clock()), failed("brief", 1, time=wall_clock()))
            await asyncio.sleep(0.1)  # several rounds of upkeep, which must release neither
            await now.send(ready("brief", time=wall_clock()))
            assert not pager.told
            monkeypatch.setattr("tailwatch.agents.sinks.dispatch.upkeep._STALL_SECONDS", 0)
            await now.until_fates(
                "enter stays sent", "enter brief held pause", "leave brief skipped never_told"
            )
            assert pager.told == [("enter", "stays")]

    asyncio.run(story())


def test_many_paused_alerts_do_not_delay_one_whose_pause_has_ended(tmp_path, monkeypatch):
    monkeypatch.setattr("tailwatch.agents.sinks.dispatch.upkeep.AT_ONCE", 2)

    async def story():
        pager, short = Pager(), adding(0, LATEST, key="last")
        async with scene(tmp_path, SINK + rule("v", FAILED, ["s"], LABELS), {"s": pager}) as now:
            await now.host.execute_all([adding(0, LATEST, rack="1"), short])
            await now.send(*(failed(f"h{number}", 1) for number in range(50)), failed("last", 2))
            assert not pager.told
            await now.host.execute(EndPause("end", "v", short.pause.id))
            await until(lambda: pager.told)
            await now.send(failed("h0", 3))  # it no longer matches
            assert pager.told == [("enter", "last"), ("update", "h0")]

    asyncio.run(story())


def test_the_plain_pause_replaces_only_itself_and_pauses_are_limited():
    definition = Definition("v", None, "", {}, "now", (), EVERYTHING, paused_until=50)

    def after(command, wall=10):
        nonlocal definition
        definition = with_pauses_changed(definition, command, wall)
        return [(each.start, each.until) for each in definition.pauses_after(wall)]

    assert after(adding(0, 70, key="a")) == [(0, 50), (0, 70)]
    assert after(adding(60, 80)) == [(0, 50), (0, 70), (60, 80)]
    assert after(Pause("", "v", 20)) == [(0, 70), (60, 80), (0, 20)]
    assert after(Pause("", "v", 0)) == [(0, 70), (60, 80)]
    assert [definition.is_paused(wall) for wall in (59, 60, 79, 80)] == [False, True, True, False]
    for number in range(MOST_PAUSES):
        after(adding(0, LATEST, key=str(number)), wall=100)
    with pytest.raises(TailwatchError, match="may have 50 pauses"):
        after(adding(0, LATEST, key="one more"), wall=100)

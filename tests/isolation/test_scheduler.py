"""Turns go to the principal that has had the least, however many tasks another has."""

import asyncio
from collections import Counter

import pytest

from tailwatch.runtime import scheduler as module
from tailwatch.runtime.scheduler import Scheduler


class Stopwatch:
    """It moves only when a test does work."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def stopwatch(monkeypatch):
    monkeypatch.setattr(module, "time", stopwatch := Stopwatch())
    return stopwatch


def shares(stopwatch, tasks, seconds):
    """`tasks` gives each task's principal, and how long its slices take."""
    used = Counter()

    async def work(scheduler, principal, length):
        while stopwatch.now < seconds:
            async with scheduler.turn(principal):
                if stopwatch.now < seconds:
                    stopwatch.now += length
                    used[principal] += length

    async def run():
        scheduler = Scheduler()
        await asyncio.gather(*(work(scheduler, *task) for task in tasks))

    asyncio.run(run())
    return used


def test_a_thousand_tasks_get_no_more_than_one(stopwatch):
    used = shares(stopwatch, [("many", 0.004)] * 1000 + [("one", 0.004)], 4)
    assert used["one"] == pytest.approx(2, rel=0.2)


def test_long_slices_get_no_more_than_short_ones(stopwatch):
    used = shares(stopwatch, [("long", 0.008)] * 2 + [("short", 0.001)] * 2, 2)
    assert used["short"] == pytest.approx(1, rel=0.2)


def test_a_principal_with_endless_work_stays_in_the_queue(stopwatch):
    """Its allowance would otherwise give it a tenth of the core on top of its turns, with no rests."""

    async def run():
        scheduler = Scheduler()
        for _ in range(20):
            async with scheduler.turn("busy") as deadline:
                stopwatch.now = deadline + 0.001
        stopwatch.now += 0.2
        return scheduler.has_credit("busy"), scheduler.has_credit("other")

    assert asyncio.run(run()) == (False, True)


@pytest.mark.parametrize(("seconds_since_an_event", "rests"), [(0, True), (60, False)])
def test_long_work_rests_only_while_events_arrive(stopwatch, monkeypatch, seconds_since_an_event, rests):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))

    async def run():
        scheduler = Scheduler()
        scheduler.note_events(1)
        stopwatch.now += seconds_since_an_event
        for _ in range(20):
            async with scheduler.turn("busy") as deadline:
                stopwatch.now = deadline + 0.001

    asyncio.run(run())
    assert any(pauses) == rests


@pytest.mark.parametrize(("is_anyone_queuing", "keeps_credit"), [(False, True), (True, False)])
def test_one_full_slice_ends_a_burst_while_anyone_queues(stopwatch, is_anyone_queuing, keeps_credit):
    async def wait_in_the_queue(scheduler):
        async with scheduler.turn("busy"):
            pass

    async def run():
        scheduler = Scheduler()
        scheduler.spend("busy", 1)
        waiting = [asyncio.create_task(wait_in_the_queue(scheduler)) for _ in range(10 * is_anyone_queuing)]
        async with scheduler.turn("newcomer") as deadline:
            stopwatch.now = deadline + 0.001
        await asyncio.gather(*waiting)
        return scheduler.has_credit("newcomer")

    assert asyncio.run(run()) == keeps_credit

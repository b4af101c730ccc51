"""Work in a thread, such as compiling, runs only in its principal's turns."""

import asyncio
import threading
import time

import pytest

from tailwatch.agents.host.background import Background
from tailwatch.runtime.scheduler import Scheduler


def run(scenario):
    return asyncio.run(scenario(Background(Scheduler())))


def test_the_result_or_the_error_reaches_the_caller():
    async def scenario(background):
        with pytest.raises(ZeroDivisionError):
            await background.run("alice", lambda: 1 / 0)
        return await background.run("alice", lambda: sum(abs(each) for each in range(100_000)))

    assert run(scenario) == 4_999_950_000


def test_the_work_stands_still_while_the_loop_runs_and_ends_with_its_caller(monkeypatch):
    monkeypatch.setattr("tailwatch.agents.host.background._GRACE_SECONDS", 60)
    monkeypatch.setattr("tailwatch.agents.host.background._LONGEST_SUSPENSION_SECONDS", 60)
    calls, ended = [0], threading.Event()

    def count():
        calls[0] += 1

    def endless():
        try:
            while True:
                count()
        finally:
            ended.set()

    async def scenario(background):
        caller = asyncio.create_task(background.run("alice", endless))
        while not calls[0]:
            await asyncio.sleep(0)
        before = calls[0]
        time.sleep(0.05)  # noqa: ASYNC251 (the thread could run now, but gets no turn)
        assert calls[0] == before
        while calls[0] == before:
            await asyncio.sleep(0)
        caller.cancel()

    run(scenario)
    assert ended.wait(30)

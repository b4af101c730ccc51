"""Run a coroutine as a test, with time that passes only when told to."""

import asyncio
import functools

import uvloop


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


def in_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        uvloop.run(test(*arguments, **fixtures))

    return run


async def until(look):
    async with asyncio.timeout(30):
        while not look():
            await asyncio.sleep(0.005)

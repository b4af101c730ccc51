"""Whoever was told of firing is told of resolved, whatever is held back and wherever the process dies."""

import asyncio
import random
from contextlib import suppress

import pytest

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.base import Sink, SinkError, UnacceptableError
from tailwatch.config.settings import Settings
from tailwatch.config.sinks import SinkSettings
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.pipeline.output.deliveries import decode_delivery
from tailwatch.pipeline.sequencing.pausing import Pause
from tailwatch.runtime.clock import wall_clock
from tests.sinks.rules import FAILED, failed, ready


class CrashError(Exception):
    pass


class Flaky(Sink):
    """It may fail before or after it has taken a message, or refuse one."""

    is_stream = False

    def __init__(self, chance, firing, throttled):
        throttle = {"messages": 2, "per": "30ms"} if throttled else None
        super().__init__(SinkSettings(max_backoff="1ms", throttle=throttle))
        self.chance, self.firing, self.at_once, self.is_flaky = chance, firing, chance.choice((1, 3)), True

    async def send(self, outgoing):
        await asyncio.sleep(0)
        roll = self.chance.random() if self.is_flaky else 1
        if roll < 0.1:
            raise SinkError("down") if roll < 0.05 else UnacceptableError("refused")
        for each in outgoing:
            (self.firing.discard if each.kind == "leave" else self.firing.add)(
                decode_delivery(each.delivery).key
            )
        if roll < 0.2:
            raise SinkError("no answer")


@pytest.mark.parametrize("seed", range(8))
def test_a_sink_ends_up_knowing_what_fires(tmp_path, monkeypatch, seed):
    (tmp_path / "tailwatch.toml").write_text(f"""
        shards = 1
        sinks.s = {{ type = "file", path = "unused" }}
        subscriptions.v = {{ query = '{FAILED}', start = "earliest", sinks = ["s"] }}
    """)
    settings, chance = Settings.read(tmp_path / "tailwatch.toml"), random.Random(seed)
    failing, told = set(), set()
    for module in ("upkeep", "pump"):
        monkeypatch.setattr(f"tailwatch.agents.sinks.dispatch.{module}.PERIOD_SECONDS", 0.005)

    async def crash(*_):
        raise CrashError

    async def live(host, sink):
        for _ in range(chance.randrange(5, 25)):
            name = chance.choice("abcde")
            if chance.random() < 0.1:
                await host.execute(Pause(str(chance.random()), "v", chance.choice((0, wall_clock() + 20))))
            is_failed = chance.random() < 0.6
            (failing.add if is_failed else failing.discard)(name)
            await host.ingest([failed(name, chance.randrange(3)) if is_failed else ready(name)])
            await asyncio.sleep(chance.choice((0, 0, 0.01)))

    async def settle(host, sink):
        sink.is_flaky, runner = False, host.shards[0]
        ledger = runner.store.ledger
        await host.settle()
        while runner.sink_health()["s"].backlog or ledger.waiting.lanes("s") or ledger.doubts.lanes("s"):
            await asyncio.sleep(0.01)

    async def run(*steps):
        sink = Flaky(chance, told, throttled=seed % 4 > 0)
        host = EmbeddedHost(settings, {"s": sink}, "process")
        async with asyncio.timeout(60), host.running(configured_definitions(settings)):
            for step in steps:
                await step(host, sink)

    for _ in range(5):
        with monkeypatch.context() as dying, suppress(ExceptionGroup):
            dying.setattr(ShardRunner, "drain", crash)  # so that no last checkpoint is made
            asyncio.run(run(live))
    asyncio.run(run(settle))

    assert told == failing

"""Sinks as the embedded host feeds them."""

import asyncio
import json

import pytest

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.config.settings import Settings
from tailwatch.config.sinks import SinkSettings
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.pipeline.basics.times import MINUTE
from tests.support.processes import json_lines
from tests.support.records import change

IDS = "from events | project resource.id as id"
COUNTS = "from events | window 1m | summarize count() as n"


class Receiver(Sink):
    def __init__(self, down=False):
        super().__init__(SinkSettings(max_backoff="1ms"))
        self.down, self.refusals, self.ids = down, 0, []

    async def send(self, outgoing):
        if self.down:
            self.refusals += 1
            raise ConnectionError("down")
        self.ids += (json.loads(bytes(each.delivery))["row"]["id"] for each in outgoing)


@pytest.fixture
def host(tmp_path):
    """Runs a scenario against a host. Each call is a restart on the same directory."""

    def host(query, scenario, sinks=None, shards=1):
        (tmp_path / "tailwatch.toml").write_text(f"""
            shards = {shards}
            sinks.a = {{ type = "file", path = "a.jsonl" }}
            sinks.b = {{ type = "file", path = "b.jsonl", late = true }}
            subscriptions.s = {{ query = '{query}', start = "earliest", sinks = ["a", "b"] }}
        """)
        settings = Settings.read(tmp_path / "tailwatch.toml")

        async def run():
            embedded = EmbeddedHost(settings, sinks or make_sinks(settings), "process")
            async with asyncio.timeout(60), embedded.running(configured_definitions(settings)):
                await scenario(embedded)
                await embedded.settle()

        asyncio.run(run())

    return host


def ingesting(*records):
    return lambda embedded: embedded.ingest(records)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def test_a_failing_sink_is_retried_in_order_and_delays_no_other(host):
    failing, healthy = Receiver(down=True), Receiver()

    async def scenario(embedded):
        for name in "xyz":
            await embedded.ingest([change(name)])
            await until(lambda name=name: name in healthy.ids)
        await until(lambda: failing.refusals >= 3)
        assert failing.ids == []
        failing.down = False

    host(IDS, scenario, {"a": failing, "b": healthy})

    assert failing.ids == healthy.ids == ["x", "y", "z"]


def test_what_a_sink_is_owed_outlives_a_restart(host, monkeypatch):
    failing, healthy = Receiver(down=True), Receiver()

    async def scenario(embedded):
        await embedded.ingest([change("x")])
        await until(lambda: healthy.ids)

    with monkeypatch.context() as impatient:
        impatient.setattr("tailwatch.agents.host.shards.runner._DRAIN_SECONDS", 0)
        host(IDS, scenario, {"a": failing, "b": healthy})
    failing.down = False
    host(IDS, ingesting(change("y")), {"a": failing, "b": healthy})

    assert failing.ids == healthy.ids == ["x", "y"]


def test_only_a_sink_that_asks_gets_late_deliveries(host, tmp_path):
    host(COUNTS, ingesting(*(change("r", time=minutes * MINUTE) for minutes in (1, 5, 1, 9))))

    a, b = (json_lines((tmp_path / name).read_text()) for name in ("a.jsonl", "b.jsonl"))
    assert [(each["seq"], each["kind"]) for each in b] == [(1, "row"), (2, "late"), (3, "row")]
    assert a == [b[0], b[2]]


def test_restarts_lose_nothing_and_repeat_nothing(host, tmp_path):
    records = [change("r", time=minutes * MINUTE) for minutes in (1, 1, 3, 3, 3, 5, 7)]

    for some in (records[:3], [], records[1:6], records[5:]):
        host(COUNTS, ingesting(*some))

    deliveries = json_lines((tmp_path / "a.jsonl").read_text())
    assert [(each["seq"], each["row"]["n"]) for each in deliveries] == [(1, 2), (2, 3), (3, 1)]

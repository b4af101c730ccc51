"""An embedded host and its HTTP server in this process, with the clock and the nonces in the test's hands."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from itertools import groupby
from types import SimpleNamespace

import aiohttp

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.api.server import Server
from tailwatch.api.table import ROUTES
from tailwatch.config.settings import Settings
from tailwatch.runtime import clock
from tests.api.conftest import KEYRING
from tests.properties import streams
from tests.properties.naive.log import Change
from tests.support.processes import PATIENCE_SECONDS, json_lines
from tests.support.site import policy_text

_ROUTES = {route.operation: route for route in ROUTES}
_CURSORS = ("cursor", "nextCursor")
_PATIENCE = aiohttp.ClientTimeout(total=PATIENCE_SECONDS)
_ALICES_RIGHTS = """
insights.read = ["shared", "read-only", "sunk"]
insights.write = ["shared"]
insights.review = ["shared"]
"""
_wall = SimpleNamespace(now=0)


def take_control(monkeypatch):
    real = clock.wall_clock
    for name, module in list(sys.modules.items()):
        if name.startswith("tailwatch.") and getattr(module, "wall_clock", None) is real:
            monkeypatch.setattr(module, "wall_clock", lambda: _wall.now)
    monkeypatch.setattr("tailwatch.api.routes.subscribe.os", SimpleNamespace(urandom=bytes))
    monkeypatch.setattr("tailwatch.api.routes.subscriptions.uuid4", lambda: SimpleNamespace(hex="nonce"))
    monkeypatch.setattr("tailwatch.api.routes.pauses.uuid4", lambda: SimpleNamespace(hex="nonce"))
    monkeypatch.setattr(
        "tailwatch.agents.host.sequencing.writer.os", SimpleNamespace(urandom=bytes)
    )  # insight ids use its key
    for module in ("pump", "upkeep"):
        monkeypatch.setattr(f"tailwatch.agents.sinks.dispatch.{module}.PERIOD_SECONDS", 0.05)
    monkeypatch.setattr("os.fsync", lambda _: None)
    # Where a share of the work ends depends on hidden events, so there must be many such ends.
    monkeypatch.setattr("tailwatch.tables.log.replica._SNAPSHOT_PAGE", 3)
    monkeypatch.setattr("tailwatch.tables.log.replica._READ_ENTRIES", 16)
    monkeypatch.setattr("tailwatch.tables.log.insights.STEP_WORK", 200)  # a few revisions


class World:
    def __init__(self, host, url, session):
        self.host, self.url, self.session = host, url, session

    def reader(self, principal):
        return Reader(self, principal)

    def insight_id(self, key, principal="ops"):
        """The id that goes with an Idempotency-Key, whether or not it has been used."""
        return self.host.node.insight_id(f"principal {principal}", key)

    async def drain(self, sink):
        async with asyncio.timeout(PATIENCE_SECONDS):
            stores = [runner.store for runner in self.host.shards.values()]
            while any(owed.sent < owed.last for each in stores for owed in each.owed.get(sink, {}).values()):
                await asyncio.sleep(0.001)

    async def until_resolved(self, sink):
        """Wait until the sink has been told that its alerts are over, which revises their insights."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            ledgers = [runner.store.ledger for runner in self.host.shards.values()]
            while any(each.alerts.lanes(sink) or each.queue.lanes(sink) for each in ledgers):
                await asyncio.sleep(0.001)

    async def play(self, steps, wall):
        _wall.now = wall
        for is_change, group in groupby(steps, lambda step: isinstance(step, Change)):
            if is_change:
                assert not await self.host.ingest([streams.record_of(change) for change in group])
                continue
            for step in group:
                await (self.host.tick(step) if isinstance(step, int) else step(self))
        await self.host.settle()


class Reader:
    """A principal's client. `received` has all that it was ever told, with each cursor as its length."""

    def __init__(self, world, principal):
        self.received, self.operations = [], set()
        self.world, self._headers = world, {"Authorization": f"Bearer {principal}-token"}

    async def ask(self, operation, body=None, name="", **query):
        async with await self.open(operation, body, name, **query) as response:
            return await self._whole(response)

    async def replay(self, operation, body=None, name="", **query):
        async with await self.open(operation, body, name, **query) as response:
            return await self.read(response)

    async def sink(self, body, name):
        """Have the insight sink take a query's deliveries so far, while nothing else writes."""
        await self.ask("subscriptions.put", body | {"start": "earliest", "sinks": ["insight"]}, name)
        await self.replay("subscriptions.deliveries", name=name)
        await self.world.drain("insight")
        await self.ask("subscriptions.delete", name=name)
        await self.world.until_resolved("insight")

    async def open(self, operation, body=None, name="", key=None, **query):
        route = _ROUTES[operation]
        url = self.world.url + route.path.format(name=name, id=name)
        sent = self._headers | ({"Idempotency-Key": key} if key else {})
        response = await self.world.session.request(route.method, url, json=body, params=query, headers=sent)
        assert response.status != 500
        self.operations.add(operation)
        headers = {name: value for name, value in response.headers.items() if name != "Date"}
        self.received.append([operation, name, _masked(body), response.status, headers])
        return response

    async def read(self, response, count=None):
        """So many events, or all up to the seam. Each is (name, data)."""
        if response.status != 200:
            await self._whole(response)
            return []
        events = []
        while len(events) != count:
            lines = (await response.content.readuntil(b"\n\n")).decode().strip().split("\n")
            fields = dict(line.split(": ", 1) for line in lines)
            events.append((fields["event"], json.loads(fields["data"])))
            self.received.append([fields["event"], len(fields.get("id", "")), _masked(events[-1][1])])
            if fields["event"] != "delivery":
                break
        return events

    async def _whole(self, response):
        text = await response.read()
        body = json.loads(text) if text else None
        self.received.append(_masked(body))
        return body


@asynccontextmanager
async def running_world(folder, case):
    folder.mkdir()
    grants = ", ".join(
        f'{{ workspace = "{name}"{f", types = {json.dumps(types)}" if types else ""} }}'
        for name, types in (case.grants | {"lab": ["host", "agent_session"]}).items()
    )
    principals = {
        "alice": f"grants = [{grants}]\n{_ALICES_RIGHTS}",
        "neighbour": 'grants = [{ workspace = "vault" }, { workspace = "prod" }, { workspace = "lab" }]',
        "ops": 'all = true\ninsights = { write = ["*"], review = ["*"] }',
    }
    (folder / "policy.toml").write_text(policy_text(principals))
    (folder / "tailwatch.toml").write_text(
        f"""
        policy = "policy.toml"
        shards = 1
        http = {{ listen = "127.0.0.1:0", keepalive = "1h" }}
        limits.state_entries = {case.state_entries}
        quotas = {{ subscriptions = {len(case.queries) + 1}, requests_per_second = 100000 }}
        sinks.file = {{ type = "file", path = "alerts.jsonl", principals = ["alice"], late = true }}
        sinks.insight.type = "insight"
        sinks.insight.namespace = "sunk"
        sinks.insight.kind = "alert"
        sinks.insight.principals = ["alice", "neighbour"]
        {KEYRING}
        """
    )
    _wall.now = streams.START
    settings = Settings.read(folder / "tailwatch.toml")
    host = EmbeddedHost(settings, make_sinks(settings), "process")
    server = Server(host)
    async with host.running([]), aiohttp.ClientSession(read_bufsize=2**22, timeout=_PATIENCE) as session:
        host._live = True  # ready, without the ticks that going live brings
        await server.start()
        try:
            yield World(host, server.url, session)
        finally:
            await server.stop()


def sunk(folder):
    """A sink keeps order within each subscription, and not between them."""
    path = folder / "alerts.jsonl"
    lines = json_lines(path.read_bytes()) if path.exists() else []
    return [_masked(line) for line in sorted(lines, key=lambda line: line["subscription"])]


def _masked(value):
    if not isinstance(value, dict):
        return value
    return {key: len(each) if key in _CURSORS and each else _masked(each) for key, each in value.items()}

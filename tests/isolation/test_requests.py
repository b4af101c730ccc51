"""The memory and turns that one principal's requests take, on a real server in this process."""

import asyncio
import gc
import json
import socket
import threading
import weakref
from contextlib import asynccontextmanager
from http.client import HTTPResponse

import pytest

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.host.shards import runner
from tailwatch.api.handling import question
from tailwatch.api.routes.subscribe import _FeedSource
from tailwatch.api.server import Server
from tailwatch.config.settings import Settings
from tailwatch.pipeline.ad_hoc.feed import Feed
from tailwatch.pipeline.ad_hoc.first_rows import PAGE_BYTES
from tailwatch.pipeline.ad_hoc.one_off import OneOff
from tailwatch.tables.storage.memory import MIB
from tests.support.api import Api, Events, asking
from tests.support.processes import PATIENCE_SECONDS
from tests.support.records import change
from tests.support.site import GRANTS, policy_text

TEXT = "x" * 2000
SHAPES = {
    "filter": "from events | project resource.data",
    "top-n": "from events | sort by resource.data.n desc | limit 3 | project resource.data",
    "view": "from resources | project resource.data",
    "pattern": "from events | match partition by resource.type a: true next b: true within 1h"
    " | project b.resource.data",
}


class World:
    def __init__(self, server):
        self.server, self.pool, self.sockets = server, server._shared.memory, []

    def api(self, principal):
        return Api(self.server.url, f"{principal}-token")

    def send(self, count, first=0, text=TEXT):
        numbers = range(first, first + count)
        self.api("ops").append(*(change(f"h{n}", {"n": n, "text": text}) for n in numbers))

    def unread(self, path, body=None):
        """A request by alice, whose answer waits until it is read."""
        text, connection = json.dumps(body) if body else "", socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 1024)
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(("127.0.0.1", self.server.port))
        head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(text)}"
        connection.sendall(f"{head}\r\nAuthorization: Bearer alice-token\r\n\r\n{text}".encode())
        self.sockets.append(connection)
        return connection

    def claims(self):
        return [claim for account in list(self.pool._accounts.values()) for claim in list(account.claims)]

    def stalled(self):
        return sum(claim.stalled_since != float("inf") for claim in self.claims())

    def until(self, look):
        for _ in range(PATIENCE_SECONDS * 100):
            if look():
                return
            threading.Event().wait(0.01)
        raise AssertionError("it never happened")


def begin_reading(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response


@asynccontextmanager
async def running(folder):
    (folder / "policy.toml").write_text(policy_text(GRANTS))
    (folder / "tailwatch.toml").write_text('policy = "policy.toml"\nshards = 1\nhttp.listen = "127.0.0.1:0"')
    host = EmbeddedHost(Settings.read(folder / "tailwatch.toml"), {}, "process")
    server = Server(host)
    async with host.running([]):
        host._live = True
        await server.start()
        try:
            yield World(server)
        finally:
            await server.stop()


@pytest.fixture
def world(tmp_path):
    loop, context = asyncio.new_event_loop(), running(tmp_path)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    started, stopping = asyncio.Queue(), asyncio.Event()

    async def serve():
        async with context as world:
            started.put_nowait(world)
            await stopping.wait()

    served = asyncio.run_coroutine_threadsafe(serve(), loop)
    world = asyncio.run_coroutine_threadsafe(started.get(), loop).result(PATIENCE_SECONDS)
    yield world
    for each in world.sockets:
        each.close()
    loop.call_soon_threadsafe(stopping.set)
    served.result(PATIENCE_SECONDS)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def comparable(deliveries):
    """Streams that start now each have ids of their own."""
    return [each | {"cursor": None, "deliveryId": None} for each in deliveries]


@pytest.mark.parametrize("shape", [*SHAPES, "stored"])
def test_unread_streams_give_up_their_memory_and_lose_nothing(world, shape):
    world.send(300)
    alice = world.api("alice")
    if shape == "stored":
        alice.put("mine", SHAPES["filter"], start="earliest")
        request = "GET", "/v1/subscriptions/mine/deliveries", None
    else:
        request = (
            "POST",
            "/v1/subscribe",
            asking(SHAPES[shape], start="now" if shape == "view" else "earliest"),
        )
    with alice.stream(*request) as unbroken:
        assert len(expected := unbroken.replay()) >= 150
        world.pool.capacity = 16 * 180 * 1024
        connections = [world.unread(*request[1:]) for _ in range(16)]
        world.until(lambda: world.stalled() == 16)
        assert world.pool.used <= world.pool.capacity
        world.send(1, first=300)
        (live,) = unbroken.take(1)
    assert world.api("bob").ok("POST", "/v1/explain", asking("from events"))
    for connection in connections[:2]:
        stream = Events(connection, begin_reading(connection))
        assert comparable(stream.replay()) == comparable(expected)
        assert comparable(stream.take(1)) == comparable([live])


def test_an_unread_stream_takes_no_more_steps_and_is_freed_without_the_collector(world, monkeypatch):
    world.send(2000)
    steps, rankings = [], []

    def step(feed, real=Feed.step):
        steps.append(len(marked := real(feed)))
        rankings.append(weakref.ref(feed.subscription.operator.ranking))
        return marked

    monkeypatch.setattr(Feed, "step", step)
    gc.disable()
    try:
        world.unread("/v1/subscribe", asking("from events | sort by resource.data.n desc | limit 1000"))
        world.until(world.stalled)
        assert sum(steps) < 1000 and rankings[-1]()
        world.pool.capacity = world.pool.used
        world.api("bob").ok("GET", "/v1/capabilities")
        assert rankings[-1]() is None and world.stalled()
    finally:
        gc.enable()


def test_rankings_that_do_not_fit_end_with_an_error_and_another_principal_gets_in(world):
    world.send(100)
    query = "from resources | sort by resource.data.n | limit 100"
    streams = [world.api("alice").subscribe(query, start="now")]
    streams[0].replay()
    world.pool.capacity = 2 * MIB
    assert world.pool.used > MIB
    streams.append(world.api("alice").subscribe(query, start="now"))
    error = next(event for event in streams[1] if event.name in ("error", "keepalive")).data["error"]
    assert error["code"] == "resource_limit" and error["retryable"]
    assert world.pool.used <= world.pool.capacity
    world.pool.capacity = 3 * MIB // 2
    with world.api("ops").subscribe(query.replace("100", "50"), start="now") as other:
        assert len(other.replay()[0]["rows"]) == 50
    assert next(iter(streams[0])).data["error"] == error
    for stream in streams:
        stream.__exit__()


def test_what_a_streams_regular_expressions_may_grow_to_is_claimed(world):
    terms = " or ".join(f'resource.id matches "[a-f].{{20}}{n}!"' for n in range(100))
    with world.api("alice").subscribe(f"from events | where {terms}", start="now"):
        assert world.pool.used > 100 * 64 * 1024


def test_unread_pages_count_and_are_cut_off_for_another_principal(world):
    world.send(500)
    page = asking("from events", page={"size": 500})
    world.pool.capacity = 12 * MIB
    while world.stalled() == len(world.sockets) < 10:
        connection = world.unread("/v1/query", page)
        if connection.recv(12, socket.MSG_PEEK).endswith(b"200"):
            world.until(lambda: world.stalled() == len(world.sockets))
    assert begin_reading(connection).status == 429
    assert len(json.load(begin_reading(world.sockets[0]))["rows"]) == 500
    world.until(lambda: len(world.claims()) == world.stalled() == len(world.sockets) - 2)
    world.pool.capacity = world.pool.used + 1000
    stalled = world.stalled()
    world.api("bob").ok("GET", "/v1/capabilities")
    assert world.stalled() < stalled


@pytest.mark.parametrize("stages", ["", "| sort by resource.data.n desc"])
def test_a_query_holds_little_more_than_its_page(world, monkeypatch, stages):
    world.send(100, text="x" * 200_000)
    held, real = [], OneOff.held.fget
    monkeypatch.setattr(OneOff, "held", property(lambda query: held.append(real(query)) or held[-1]))
    found, page = [], {"size": 1000, "cursor": None}
    while not found or page["cursor"]:
        answer = world.api("alice").query(f"from events {stages} | project resource.data as d", page=page)
        found += [row["d"]["n"] for row in answer["rows"]]
        page["cursor"] = answer["nextCursor"]
    assert found == sorted(range(100), reverse=bool(stages))
    assert max(size for _, size in held) < 1.2 * PAGE_BYTES


def test_a_page_of_history_is_bounded_in_bytes(world):
    world.api("ops").append(*(change("big", {"n": n, "text": "x" * 500_000}) for n in range(8)))
    body, pages = {"id": "big", "page": {"cursor": None}}, []
    while not pages or body["page"]["cursor"]:
        answer = world.api("alice").ok("POST", "/v1/resources/history", body)
        pages.append([event["resource"]["data"]["n"] for event in answer["events"]])
        body["page"]["cursor"] = answer["nextCursor"]
    assert pages == [[7, 6, 5, 4, 3], [2, 1, 0]]


def test_others_are_served_while_a_long_query_compiles(world, monkeypatch):
    texts, released, real = [], threading.Event(), question.compile_query

    def compile_query(text, *arguments, **options):
        if "slow" in text:
            texts.append(text)
            assert released.wait(PATIENCE_SECONDS)
        return real(text, *arguments, **options)

    monkeypatch.setattr(question, "compile_query", compile_query)
    long = "from events | where " + " or ".join(f"resource.data.slow = {n}" for n in range(100))
    connections = [world.unread("/v1/explain", asking(long)) for _ in range(3)]
    world.until(lambda: texts)
    assert world.api("bob").query('from events | where resource.id matches "a"')["rows"] == []
    assert len(texts) == 1
    released.set()
    assert [begin_reading(each).status for each in connections] == [200] * 3


def test_others_are_paged_while_a_shard_compiles_a_long_query(world, monkeypatch):
    began, released, real = threading.Event(), threading.Event(), runner.program_of

    def program_of(*arguments):
        began.set()
        assert released.wait(PATIENCE_SECONDS)
        return real(*arguments)

    monkeypatch.setattr(runner, "program_of", program_of)
    long = "from events | where " + " or ".join(f"resource.data.n = {n}" for n in range(100))
    world.api("alice").put("long", long + " | project resource.id")
    world.api("ops").put("short", "from events | project resource.id")
    assert began.wait(PATIENCE_SECONDS)
    world.send(3)
    with world.api("ops").deliveries("short") as stream:
        rows = [each["row"] for each in stream.replay()]
    assert len(rows) == 3
    listed = world.api("ops").ok("GET", "/v1/admin/subscriptions")["subscriptions"]
    assert {each["name"]: each["state"] for each in listed} == {"long": "replaying", "short": "live"}
    released.set()
    with world.api("alice").deliveries("long") as stream:
        assert [each["row"] for each in stream.replay()] == rows


def test_a_live_stream_does_not_wait_for_its_principals_replays(world, monkeypatch):
    world.send(1)
    steps = []
    with world.api("alice").subscribe("from events | project resource.id", start="now") as live:
        live.replay()

        def step(source, real=_FeedSource.step):
            """A replay never ends, and each of its steps uses up a turn."""
            if source.caught_up:
                steps.append("live")
                return real(source)
            steps.append("replay")
            threading.Event().wait(0.03)
            return None

        monkeypatch.setattr(_FeedSource, "step", step)
        for _ in range(100):
            connection = world.unread("/v1/subscribe", asking("from events"))
        begin_reading(connection)
        world.send(1, first=1)
        steps.clear()
        live.take(1)
        assert steps.count("replay") < 20

"""Retention may remove deliveries after a stream has been accepted, and before it has sent anything."""

import asyncio

import pytest

from tailwatch.api.handling.call import Call
from tailwatch.api.server import Server
from tests.isolation.storing import hosting, send, subscription
from tests.support.api import Api
from tests.support.records import change

pytestmark = pytest.mark.anyio
CONFIGURATION = 'http.listen = "127.0.0.1:0"\n' + subscription("ids", "alice", "from events")


def read(url, query=""):
    """The deliveries of a replay, and the event that ends it."""
    deliveries = []
    with Api(url, "alice-token").deliveries("ids", query) as stream:
        for event in stream:
            if event.name != "delivery":
                return deliveries, event
            deliveries.append(event.data)
    raise AssertionError("the stream was cut")


@pytest.fixture
async def read_while_expiring(tmp_path, monkeypatch):
    """Three deliveries are stored, each in a run of its own. Some expire just as a stream is accepted."""
    async with hosting(tmp_path, CONFIGURATION) as (host, runner):
        for name in "abc":
            await send(host, change(name))
            await asyncio.sleep(0.002)  # Each run gets a millisecond of its own.
        host._live, server, audit = True, Server(host), Call.audit
        await server.start()

        async def reading(expiring, after=None):
            stored, _ = await asyncio.to_thread(read, server.url)
            last_to_go = runner.run_after(host.node.replica.definitions["ids"].incarnation, expiring - 1)

            async def expire_and_audit(*arguments):
                runner.store.deliveries.expire("alice", last_to_go.written_at + 1)
                await runner.checkpointed()
                await audit(*arguments)

            monkeypatch.setattr(Call, "audit", expire_and_audit)
            query = "" if after is None else f"?cursor={stored[after - 1]['cursor']}"
            sent, end = await asyncio.to_thread(read, server.url, query)
            return [each["seq"] for each in sent], end

        yield reading
        await server.stop()


@pytest.mark.parametrize(("expiring", "left"), [(1, [2, 3]), (3, [])])
async def test_a_reader_without_a_cursor_begins_with_what_is_left(read_while_expiring, expiring, left):
    seqs, end = await read_while_expiring(expiring)

    assert (seqs, end.name) == (left, "caught_up")


async def test_a_reader_with_a_cursor_is_told_of_the_gap(read_while_expiring):
    seqs, end = await read_while_expiring(2, after=1)

    assert (seqs, end.data["error"]["code"]) == ([], "cursor_expired")

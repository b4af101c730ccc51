"""A burst of new connections from one caller does not stand in another's way."""

import asyncio
import re
import resource
import socket
from contextlib import ExitStack, asynccontextmanager
from itertools import pairwise
from pathlib import Path

from aiohttp import web

from tailwatch.api import fair_site
from tailwatch.api.fair_site import FairSite
from tailwatch.runtime.scheduler import Scheduler


@asynccontextmanager
async def listening(served):
    """Yields a function that connects and sends some bytes. Each request's token is added to `served`."""

    async def answer(request):
        served.append(request.headers["Authorization"])
        return web.Response()

    def connect(sent):
        sockets.enter_context(socket.create_connection(("127.0.0.1", site.port))).sendall(sent)

    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    site = FairSite(runner, "127.0.0.1", 0, None, Scheduler())
    await site.start()
    with ExitStack() as sockets:
        yield connect
    await runner.cleanup()


def test_the_last_to_connect_is_served_before_most_of_anothers_burst():
    served = []

    async def run():
        async with listening(served) as connect:
            for token in ["flood"] * 300 + ["other"]:
                connect(f"GET / HTTP/1.1\r\nHost: here\r\nAuthorization: {token}\r\n\r\n".encode())
            while len(served) < 301:
                await asyncio.sleep(0.01)

    asyncio.run(run())
    assert served.index("other") < 100


def test_the_event_loop_goes_on_while_a_burst_is_accepted(monkeypatch):
    monkeypatch.setattr(fair_site, "_ACCEPTED_AT_ONCE", 10)
    accepted, seen_by_other_work = [], {0}
    monkeypatch.setattr(fair_site, "_caller_of", lambda _, address: accepted.append(address) or address)

    async def run():
        async with listening([]) as connect:
            for _ in range(40):
                connect(b"G")
            while 40 not in seen_by_other_work:
                await asyncio.sleep(0)
                seen_by_other_work.add(len(accepted))

    asyncio.run(run())
    assert max(after - before for before, after in pairwise(sorted(seen_by_other_work))) <= 10


def test_a_server_has_room_for_a_burst_of_sockets_from_its_start(serve):
    status = Path("/proc", str(serve().start().services[0].process.pid), "status").read_text()

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert int(re.search(r"FDSize:\s*(\d+)", status)[1]) >= min(most_files, 10_000)

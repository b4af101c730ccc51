"""A burst of new connections from one caller does not stand in another's way."""

import asyncio
import socket
from contextlib import ExitStack

from aiohttp import web

from tailwatch.api.fair_site import FairSite
from tailwatch.runtime.scheduler import Scheduler


def test_the_last_to_connect_is_served_before_most_of_anothers_burst():
    served = []

    async def answer(request):
        served.append(request.headers["Authorization"])
        return web.Response()

    async def run(sockets):
        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        site = FairSite(runner, "127.0.0.1", 0, None, Scheduler())
        await site.start()
        for token in ["flood"] * 300 + ["other"]:
            connection = sockets.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            connection.sendall(f"GET / HTTP/1.1\r\nHost: here\r\nAuthorization: {token}\r\n\r\n".encode())
        while len(served) < 301:
            await asyncio.sleep(0.01)
        await runner.cleanup()

    with ExitStack() as sockets:
        asyncio.run(run(sockets))
    assert served.index("other") < 100

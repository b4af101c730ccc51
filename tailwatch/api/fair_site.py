"""Accept connections so that a burst from one caller does not hold up the others.

The event loop accepts one connection in each of its rounds, oldest first. Behind a thousand new connections,
anyone else would wait until all of those had been parsed and authenticated. So this site takes connections
from the kernel as fast as they come, sorts them by caller, and hands them to the server in each caller's
turns.
"""

import asyncio
import re
import socket
import ssl
from contextlib import suppress

from aiohttp import web

from tailwatch.runtime.scheduler import Scheduler

_BACKLOG = 2048
_MOST_WAITING = 8192
"""Past this many accepted connections that the server has not been given, the kernel's queue takes over."""
_ACCEPTED_AT_ONCE = 256
"""So many take a few milliseconds. The rest are accepted in the next rounds of the event loop."""
_CONNECTION_SECONDS = 0.001
"""About what it costs to set up a connection and begin its first request, which no turn can measure."""
_PEEKED_BYTES = 4096
_PAUSE_SECONDS = 0.1
_AUTHORIZATION = re.compile(rb"\r\nauthorization:([^\r]*)", re.IGNORECASE)


class FairSite(web.BaseSite):
    """A listening address of an aiohttp server, which takes callers' new connections in turn."""

    def __init__(
        self, runner: web.BaseRunner, host: str, port: int, tls: ssl.SSLContext | None, scheduler: Scheduler
    ) -> None:
        super().__init__(runner, ssl_context=tls)
        self.host, self.port, self._scheduler = host, port, scheduler
        self._listeners: list[socket.socket] = []
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def name(self) -> str:
        return f"{self.host}:{self.port}"

    async def start(self) -> None:
        await super().start()
        loop = asyncio.get_running_loop()
        # The loop resolves the name and binds its addresses, but it is not left to accept from them.
        bound = await loop.create_server(asyncio.Protocol, self.host, self.port, start_serving=False)
        self._listeners = [each.dup() for each in bound.sockets]
        bound.close()
        self.port = self._listeners[0].getsockname()[1]
        for listener in self._listeners:
            # The kernel keeps a connection until its first bytes have come, which say who is calling.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
            listener.setblocking(False)
            listener.listen(_BACKLOG)
            self._watch(listener)

    async def stop(self) -> None:
        for listener in self._listeners:
            asyncio.get_running_loop().remove_reader(listener)
            listener.close()
        self._listeners = []
        for task in self._tasks:
            task.cancel()
        await super().stop()

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._listeners:
            asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        for _ in range(_ACCEPTED_AT_ONCE):
            if len(self._tasks) >= _MOST_WAITING:
                return self._pause(listener)
            try:
                connection, address = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # the process has run out of file descriptors
                return self._pause(listener)
            task = asyncio.create_task(self._hand_over(connection, _caller_of(connection, address[0])))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _pause(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        loop.remove_reader(listener)
        loop.call_later(_PAUSE_SECONDS, self._watch, listener)

    async def _hand_over(self, connection: socket.socket, caller: str) -> None:
        try:
            async with self._scheduler.turn(caller):
                self._scheduler.spend(caller, _CONNECTION_SECONDS)
        except asyncio.CancelledError:
            connection.close()
            raise
        assert self._runner.server is not None
        with suppress(OSError):  # the caller has gone, or its TLS handshake has failed
            await asyncio.get_running_loop().connect_accepted_socket(
                self._runner.server, connection, ssl=self._ssl_context
            )


def _caller_of(connection: socket.socket, address: str) -> str:
    """A caller is an address and a token, or the address alone if TLS hides the token.

    The token is not checked here, since it decides nothing but the order.
    """
    try:
        token = _AUTHORIZATION.search(connection.recv(_PEEKED_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except OSError:
        token = None
    return f"connections of {address} {token and hash(token[1])}"

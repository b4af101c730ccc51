"""Accept connections so that a burst from one caller does not hold up the others.

The event loop accepts one connection in each of its rounds, oldest first. Behind a thousand new connections,
anyone else would wait until all of those had been parsed and authenticated. So this site takes connections
from the kernel as fast as they come, sorts them by caller, and hands the server one from each caller in turn.
"""

import asyncio
import re
import socket
import ssl
from collections import deque
from contextlib import suppress

from aiohttp import web

_BACKLOG = 2048
_MOST_WAITING = 8192
"""Past this many accepted connections that the server has not been given, the kernel's queue takes over."""
_PEEKED_BYTES = 4096
_PAUSE_SECONDS = 0.1
_AUTHORIZATION = re.compile(rb"\r\nauthorization:([^\r]*)", re.IGNORECASE)


class FairSite(web.BaseSite):
    """A listening address of an aiohttp server, which takes callers' new connections in turn."""

    def __init__(self, runner: web.BaseRunner, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        super().__init__(runner, ssl_context=tls)
        self.host, self.port = host, port
        self._listeners: list[socket.socket] = []
        self._waiting: dict[int, deque[socket.socket]] = {}
        """Accepted connections, by caller. The callers are in the order of their next turns."""
        self._room = _MOST_WAITING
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
        for connections in self._waiting.values():
            for connection in connections:
                connection.close()
        self._listeners, self._waiting = [], {}
        for task in self._tasks:
            task.cancel()
        await super().stop()

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._listeners:
            asyncio.get_running_loop().add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while self._room:
            try:
                connection, address = listener.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError:  # the process has run out of file descriptors
                break
            if not self._waiting:
                loop.call_soon(self._hand_over_next)
            self._waiting.setdefault(_caller_of(connection, address[0]), deque()).append(connection)
            self._room -= 1
        loop.remove_reader(listener)
        loop.call_later(_PAUSE_SECONDS, self._watch, listener)

    def _hand_over_next(self) -> None:
        """Give the server one connection in each round of the loop."""
        if not self._waiting:  # the site has stopped
            return
        connections = self._waiting.pop(caller := next(iter(self._waiting)))
        task = asyncio.create_task(self._serve(connections.popleft()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        self._room += 1
        if connections:
            self._waiting[caller] = connections
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._hand_over_next)

    async def _serve(self, connection: socket.socket) -> None:
        assert self._runner.server is not None
        with suppress(OSError):  # the caller has gone, or its TLS handshake has failed
            await asyncio.get_running_loop().connect_accepted_socket(
                self._runner.server, connection, ssl=self._ssl_context
            )


def _caller_of(connection: socket.socket, address: str) -> int:
    """A caller is an address and a token, or the address alone if TLS hides the token.

    The token is not checked here, since it decides nothing but the order.
    """
    try:
        token = _AUTHORIZATION.search(connection.recv(_PEEKED_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except OSError:
        token = None
    return hash((address, token and token[1]))

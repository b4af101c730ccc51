"""Write a long answer to a reader who may be slow, with little of it waiting in buffers."""

import asyncio
import math
import socket
import time
from contextlib import suppress
from typing import cast

from aiohttp import web
from aiohttp.http import StreamWriter

from tailwatch.api.handling.call import Call

SSE_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
CHUNK_BYTES = 16 * 1024
_UNSENT_IN_KERNEL = 64 * 1024
_STALL_SECONDS = 600


class Outlet:
    """The sending side of one connection. It never waits unless asked to, and says when it is full."""

    def __init__(self, call: Call, response: web.StreamResponse) -> None:
        self.response = response
        self._request, self._claim = call.request, call.claim
        self._last_chunk = 0

    async def open(self) -> None:
        """Sends the headers."""
        if transport := self._request.transport:
            transport.set_write_buffer_limits(CHUNK_BYTES)
            # By default Linux buffers megabytes for each connection. Unlike a small send buffer, this option
            # does not limit what is in flight, so a distant reader is not slowed.
            with suppress(OSError, AttributeError):
                connection = transport.get_extra_info("socket")
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL)
        await self.response.prepare(self._request)

    @property
    def is_full(self) -> bool:
        return self._request.protocol.writing_paused

    @property
    def held(self) -> int:
        """The bytes in this process's buffer. A chunk stays whole until its last byte has been sent."""
        return CHUNK_BYTES + self._last_chunk if self.is_full else 0

    async def write(self, chunk: bytes) -> None:
        """This never suspends, so it may be called in a turn. Check `is_full` first."""
        self._last_chunk = len(chunk)
        await cast(StreamWriter, self._request.writer).write(chunk, drain=False)

    async def drain(self) -> None:
        """Waits until the reader can take more. Raises ConnectionError if it has gone, or never reads."""
        if not self.is_full:
            return
        self._claim.stalled_since = time.monotonic()
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                await self._request.writer.drain()
        except TimeoutError:
            self.abort()
            raise ConnectionError from None
        if self._request.transport is None:
            raise ConnectionError
        self._claim.stalled_since = math.inf

    def abort(self, _: object = None) -> None:
        if transport := self._request.transport:
            transport.abort()


async def send_in_turns(call: Call, whole: web.StreamResponse, body: bytes) -> web.StreamResponse:
    """Send a large answer in pieces. It counts as its principal's memory until the reader has taken it."""
    call.claim.shed = None
    call.claim.resize(len(body))
    outlet = Outlet(call, web.StreamResponse(status=whole.status, headers=whole.headers))
    outlet.response.content_length = len(body)
    call.claim.revoke = outlet.abort
    rest = memoryview(body)
    with suppress(ConnectionError):
        await outlet.open()
        while rest:
            async with call.turn() as deadline:
                while rest and not outlet.is_full:
                    await outlet.write(bytes(rest[: 4 * CHUNK_BYTES]))
                    rest = rest[4 * CHUNK_BYTES :]
                    if time.monotonic() >= deadline:
                        break
            await outlet.drain()
    return outlet.response

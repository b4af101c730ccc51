"""Relay a stream from the worker that stores its deliveries. That worker checks the token for itself."""

import logging
import socket
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.outlet import CHUNK_BYTES, SSE_HEADERS, Outlet
from tailwatch.pipeline.basics.errors import TailwatchError

FORWARDED = "Tailwatch-Forwarded"
_CONNECT_SECONDS = 5
_RECEIVE_BYTES = 64 * 1024
_CONNECTION_BYTES = 48 * 1024
_BUFFERED_BYTES = 2 * _RECEIVE_BYTES + 2 * CHUNK_BYTES
"""The memory that the connection to the other worker holds while the reader is not reading."""
log = logging.getLogger(__name__)


def was_forwarded(call: Call) -> bool:
    return FORWARDED in call.request.headers


async def forward(call: Call, owner: str) -> web.StreamResponse:
    request, http = call.request, call.node.settings.http
    headers = {
        name: request.headers[name] for name in ("Authorization", "Last-Event-ID") if name in request.headers
    }
    timeout = aiohttp.ClientTimeout(
        sock_connect=_CONNECT_SECONDS, sock_read=_CONNECT_SECONDS + 3 * http.keepalive / 1000
    )
    call.claim.add(_CONNECTION_BYTES)
    async with aiohttp.ClientSession(
        timeout=timeout,
        headers={**headers, FORWARDED: "1"},
        read_bufsize=CHUNK_BYTES,
    ) as session:
        try:
            url = URL(owner + request.rel_url.raw_path_qs, encoded=True)
            answer = await session.get(url, ssl=call.shared.peer_tls, allow_redirects=False)
            if answer.status != 200:
                return web.Response(
                    body=await answer.read(), status=answer.status, content_type="application/json"
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            log.warning("cannot reach the worker at %s: %s", owner, type(error).__name__)
            raise TailwatchError(
                "unavailable", "the worker that has this subscription does not answer"
            ) from None
        _receive_little(answer)
        outlet = Outlet(call, web.StreamResponse(headers=SSE_HEADERS))
        call.claim.revoke = outlet.abort
        # After a failure, the reader resumes by its cursor.
        with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
            await outlet.open()
            await _relay(call, answer.content, outlet)
        return outlet.response


async def _relay(call: Call, content: aiohttp.StreamReader, outlet: Outlet) -> None:
    async for chunk in content.iter_any():
        async with call.turn():
            await outlet.write(chunk)
        try:
            call.claim.resize(_BUFFERED_BYTES + outlet.held if outlet.is_full else 0)
        except TailwatchError:  # An error event could land in the middle of one of the other worker's events.
            outlet.abort()
            return
        await outlet.drain()


def _receive_little(answer: aiohttp.ClientResponse) -> None:
    """Shrinks the receive buffer, or the kernel would hold megabytes for a reader who is not reading."""
    if answer.connection and (transport := answer.connection.transport):
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BYTES)

"""Pass a reader on to the worker that has its deliveries. That worker checks the token for itself."""

import logging
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from agents.http.call import Call
from agents.http.stream import HEADERS
from pipeline.errors import TailwatchError

FORWARDED = "Tailwatch-Forwarded"
_CONNECT_SECONDS = 5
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
    async with aiohttp.ClientSession(timeout=timeout, headers={**headers, FORWARDED: "1"}) as session:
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
        response = web.StreamResponse(headers=HEADERS)
        with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):  # the reader resumes by its cursor
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        return response

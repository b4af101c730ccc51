"""Put a request to the other workers too, for an answer that is spread over all shards."""

import asyncio
import logging
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.forwarding import FORWARDED, was_forwarded

_PEER_SECONDS = 10
log = logging.getLogger(__name__)


async def ask_peers(call: Call, body: bytes | None = None) -> dict[str, Any]:
    """Each other owner's answer by its URL, or None if it gave none. They check the token for themselves."""
    if was_forwarded(call):
        return {}
    urls = sorted({url for shard in range(call.node.settings.shards) if (url := call.host.owner_of(shard))})
    headers = {"Authorization": call.request.headers["Authorization"], FORWARDED: "1"}
    timeout = aiohttp.ClientTimeout(total=_PEER_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
        answers = await asyncio.gather(*(_ask(session, call, url, body) for url in urls))
    return dict(zip(urls, answers, strict=True))


async def _ask(session: aiohttp.ClientSession, call: Call, peer: str, body: bytes | None) -> Any:
    request = call.request
    try:
        url = URL(peer + request.rel_url.raw_path_qs, encoded=True)
        async with session.request(
            request.method, url, data=body, ssl=call.shared.peer_tls, allow_redirects=False
        ) as answer:
            if answer.status == 200:
                return msgspec.json.decode(await answer.read())
            cause = f"HTTP {answer.status}"
    except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
        cause = type(error).__name__
    log.warning("no answer from the worker at %s: %s", peer, cause)
    return None

"""Gather an answer that is spread over the shards of several workers."""

import asyncio
import logging
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.forwarding import FORWARDED, was_forwarded
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.shards.shard import shard_of

_PEER_SECONDS = 10
log = logging.getLogger(__name__)


def running_here(call: Call, definition: Definition) -> tuple[ShardRunner, Member] | None:
    """A subscription's shard and its member of it, if this worker runs the shard and that has started it."""
    runner = call.host.shards.get(shard_of(definition.key, call.node.settings.shards))
    member = runner.shard.members.get(definition.key) if runner else None
    if runner and member and member.definition.incarnation == definition.incarnation:
        return runner, member
    return None


async def ask_peers(call: Call, body: bytes | None = None, seconds: float = _PEER_SECONDS) -> list[Any]:
    """Repeat the request at the other workers that run shards, and give the answers that came.

    Each worker checks the token for itself.
    """
    if was_forwarded(call):
        return []
    urls = sorted({url for shard in range(call.node.settings.shards) if (url := call.host.owner_of(shard))})
    headers = {"Authorization": call.request.headers["Authorization"], FORWARDED: "1"}
    timeout = aiohttp.ClientTimeout(total=seconds)
    async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
        answers = await asyncio.gather(*(_ask(session, call, url, body) for url in urls))
    return [answer for answer in answers if answer]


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

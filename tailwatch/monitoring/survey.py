"""Gather every worker's report.

The heartbeat has no caller whose token it could pass on, so a worker proves itself by the log's key.
"""

import asyncio
import hmac

import aiohttp
from aiohttp import web
from pydantic import ValidationError

from tailwatch.api.handling.call import Shared
from tailwatch.api.handling.errors import error_response, json_response
from tailwatch.monitoring.diagnosis import diagnose
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.report import Installation, WorkerReport
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import MINUTE
from tailwatch.runtime.clock import wall_clock

REPORT_PATH = "/peer/report"
_PROOF = "Tailwatch-Peer"
_PROOF_PERIOD = 5 * MINUTE
_PEER_SECONDS = 5


async def survey(shared: Shared) -> Installation:
    urls = sorted(shared.host.peers())
    headers = {_PROOF: _proof(shared, 0)}
    timeout = aiohttp.ClientTimeout(total=_PEER_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
        reports = await asyncio.gather(*(_ask(shared, session, url) for url in urls))
    silent = [url for url, report in zip(urls, reports, strict=True) if report is None]
    own = await examine(shared)
    # Faust may spell this worker's URL in its own way, and so list it among the others.
    return diagnose([own, *(report for report in reports if report and report.url != own.url)], silent)


async def answer_peer(shared: Shared, request: web.Request) -> web.Response:
    given = request.headers.get(_PROOF, "").encode(errors="replace")
    proven = any(hmac.compare_digest(given, _proof(shared, shift).encode()) for shift in (-1, 0, 1))
    if not (proven and shared.host.node.replica.head.key):
        return error_response(TailwatchError("permission_denied", "this is for other workers of this log"))
    return json_response((await examine(shared)).model_dump(by_alias=True))


async def _ask(shared: Shared, session: aiohttp.ClientSession, url: str) -> WorkerReport | None:
    try:
        async with session.get(url + REPORT_PATH, ssl=shared.peer_tls, allow_redirects=False) as answer:
            return WorkerReport.model_validate_json(await answer.read()) if answer.status == 200 else None
    except (aiohttp.ClientError, TimeoutError, ValidationError):
        return None


def _proof(shared: Shared, shift: int) -> str:
    period = wall_clock() // _PROOF_PERIOD + shift
    return hmac.digest(shared.host.node.replica.head.key, b"peer report %d" % period, "sha256").hex()

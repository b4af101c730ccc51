"""Gather every worker's report.

A heartbeat has no caller whose token could be passed on. A worker therefore authenticates to the others with
an HMAC of the time, under the log's key.
"""

import asyncio
import hmac
from collections.abc import Mapping

import aiohttp
from pydantic import ValidationError

from tailwatch.monitoring.diagnosis import diagnose
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.probes import Process
from tailwatch.monitoring.report import Installation, WorkerReport
from tailwatch.pipeline.basics.times import MINUTE
from tailwatch.runtime.clock import wall_clock

REPORT_PATH = "/peer/report"
_PROOF = "Tailwatch-Peer"
_PROOF_PERIOD = 5 * MINUTE
_PEER_SECONDS = 5


async def survey(process: Process) -> Installation:
    urls = sorted(process.host.peers())
    headers = {_PROOF: _proof(process, 0)}
    timeout = aiohttp.ClientTimeout(total=_PEER_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
        reports = await asyncio.gather(*(_ask(process, session, url) for url in urls))
    silent = [url for url, report in zip(urls, reports, strict=True) if report is None]
    own = await examine(process)
    # Faust may spell this worker's URL in its own way, and so list it among the others.
    return diagnose([own, *(report for report in reports if report and report.url != own.url)], silent)


def is_from_peer(process: Process, headers: Mapping[str, str]) -> bool:
    given = headers.get(_PROOF, "").encode(errors="replace")
    proven = any(hmac.compare_digest(given, _proof(process, shift).encode()) for shift in (-1, 0, 1))
    return proven and bool(process.host.node.replica.head.key)


async def _ask(process: Process, session: aiohttp.ClientSession, url: str) -> WorkerReport | None:
    try:
        async with session.get(url + REPORT_PATH, ssl=process.peer_tls, allow_redirects=False) as answer:
            return WorkerReport.model_validate_json(await answer.read()) if answer.status == 200 else None
    except (aiohttp.ClientError, TimeoutError, ValidationError):
        return None


def _proof(process: Process, shift: int) -> str:
    period = wall_clock() // _PROOF_PERIOD + shift
    return hmac.digest(process.host.node.replica.head.key, b"peer report %d" % period, "sha256").hex()

"""Gather every worker's report. A heartbeat has no caller's token to pass on, so workers use a proof."""

import asyncio

import aiohttp
from pydantic import ValidationError

from tailwatch.agents.host.peer_proof import proof_header
from tailwatch.monitoring.diagnosis import diagnose
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.probes import Process
from tailwatch.monitoring.report import Installation, WorkerReport

REPORT_PATH = "/peer/report"
_PEER_SECONDS = 5


async def survey(process: Process) -> Installation:
    urls = sorted(process.host.peers())
    headers = proof_header(process.host.node.replica.head.key)
    timeout = aiohttp.ClientTimeout(total=_PEER_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, headers=headers) as session:
        reports = await asyncio.gather(*(_ask(process, session, url) for url in urls))
    silent = [url for url, report in zip(urls, reports, strict=True) if report is None]
    own = await examine(process)
    # Faust may spell this worker's URL in its own way, and so list it among the others.
    return diagnose([own, *(report for report in reports if report and report.url != own.url)], silent)


async def _ask(process: Process, session: aiohttp.ClientSession, url: str) -> WorkerReport | None:
    try:
        async with session.get(url + REPORT_PATH, ssl=process.peer_tls, allow_redirects=False) as answer:
            return WorkerReport.model_validate_json(await answer.read()) if answer.status == 200 else None
    except (aiohttp.ClientError, TimeoutError, ValidationError):
        return None

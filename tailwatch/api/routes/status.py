"""`GET /v1/status` and `GET /metrics`. Both answer even if the host is unready or cannot audit."""

import time

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.shared import Shared
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.exposition import metrics_response
from tailwatch.monitoring.report import Installation
from tailwatch.monitoring.survey import survey

_SCRAPE_AUDIT_SECONDS = 3600
routes = Routes()


@routes.add("status", "GET", "/v1/status", gives=Installation)
async def status(call: Call) -> web.StreamResponse:
    """Say how the whole installation is doing, and what is wrong. The principal must see everything."""
    call.require_everything("ask for this")
    call.host.audit.note(call.record)
    installation = await survey(call.shared)
    call.confirm_access()
    return json_response(installation.model_dump(by_alias=True))


@routes.add("metrics", "GET", "/metrics")
async def metrics(call: Call) -> web.StreamResponse:
    """Give this process's metrics in Prometheus's text format. The principal must see everything."""
    call.require_everything("ask for this")
    # A principal's scrapes are audited once an hour, by a record that counts those since the last one.
    unaudited, now = call.shared.unaudited_scrapes, time.monotonic()
    due, count = unaudited.get(call.principal, (now, 0))
    if now >= due:
        call.record.count = count + 1
        call.host.audit.note(call.record)
    unaudited[call.principal] = (now + _SCRAPE_AUDIT_SECONDS, 0) if now >= due else (due, count + 1)
    return metrics_response(await examine(call.shared))


async def answer_peer(shared: Shared, request: web.Request) -> web.Response:
    """Gives this worker's report to another worker."""
    return json_response((await examine(shared)).model_dump(by_alias=True))

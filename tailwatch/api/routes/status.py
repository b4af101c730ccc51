"""`GET /v1/status` and `GET /metrics`. Both answer while the host is unready, or its audit log is away."""

import time

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Route
from tailwatch.monitoring.examination import examine
from tailwatch.monitoring.exposition import metrics_response
from tailwatch.monitoring.report import Installation
from tailwatch.monitoring.survey import survey

_SCRAPE_AUDIT_SECONDS = 3600


async def status(call: Call) -> web.StreamResponse:
    call.require_everything("ask for this")
    call.host.audit.note(call.record)
    installation = await survey(call.shared)
    call.confirm_access()
    return json_response(installation.model_dump(by_alias=True))


class Scrapes:
    """A principal's scrapes are audited once an hour, by a record that counts those since its last."""

    def __init__(self) -> None:
        self.route = Route("metrics", "GET", "/metrics", self._metrics, "Prometheus metrics")
        self._unaudited: dict[str, tuple[float, int]] = {}

    async def _metrics(self, call: Call) -> web.StreamResponse:
        call.require_everything("ask for this")
        now = time.monotonic()
        due, count = self._unaudited.get(call.principal, (now, 0))
        if now >= due:
            call.record.count = count + 1
            call.host.audit.note(call.record)
        self._unaudited[call.principal] = (now + _SCRAPE_AUDIT_SECONDS, 0) if now >= due else (due, count + 1)
        return metrics_response(await examine(call.shared))


ROUTES: tuple[Route, ...] = (
    Route(
        "status",
        "GET",
        "/v1/status",
        status,
        "How the whole installation is doing, and what is wrong",
        gives=Installation,
    ),
)

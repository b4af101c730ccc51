"""`GET /v1/capabilities`."""

from importlib.metadata import version

from aiohttp import web

from tailwatch.api.handling.call import INDEXES, Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import usable_sinks
from tailwatch.models.base import API_VERSION
from tailwatch.models.service import Capabilities
from tailwatch.pipeline.language.expressions.functions import AGGREGATES, FUNCTIONS
from tailwatch.pipeline.language.json_plan.query_ir import ASP_VERSIONS, IR_VERSION
from tailwatch.pipeline.language.syntax.parser import SOURCES, STAGES

VERSION = version("tailwatch")
routes = Routes()


@routes.add("capabilities", "GET", "/v1/capabilities", gives=Capabilities)
async def capabilities(call: Call) -> web.StreamResponse:
    """Give the server's versions and limits, and what the principal may use."""
    settings = call.node.settings
    limits, quotas = settings.limits, settings.quotas
    return json_response(
        Capabilities(
            api_version=API_VERSION,
            version=VERSION,
            ir_version=IR_VERSION,
            asp=ASP_VERSIONS,
            host=call.host.kind,
            principal=call.principal,
            sources=list(SOURCES),
            stages=[stage.split()[0] for stage in STAGES],
            functions=list(FUNCTIONS),
            aggregates=list(AGGREGATES),
            indexes=list(INDEXES),
            embeddings=False,
            sinks=usable_sinks(call),
            reviews=sorted(call.node.access.listing(call.principal).insights.review),
            teams=call.node.access.teams_of(call.identity),
            operator=call.grants.everything,
            limits={
                "queryBytes": limits.query_bytes,
                "nesting": limits.nesting,
                "limit": limits.rows,
                "pageSize": limits.rows,
                "duration": limits.duration,
                "windowOverlap": limits.overlap,
                "steps": limits.steps,
                "stateEntries": limits.state_entries,
                "bodyBytes": settings.http.max_body,
                "subscriptions": quotas.subscriptions,
                "streams": quotas.streams,
                "queries": quotas.queries,
                "queryTime": quotas.query_time,
                "requestsPerSecond": quotas.requests_per_second,
                "keepalive": settings.http.keepalive,
                "revocationDelay": settings.revocation_delay,
                "logRetention": settings.retention.log,
                "deliveryRetention": settings.retention.deliveries,
            },
        )
    )

"""`GET /v1/capabilities`."""

from importlib.metadata import version

from aiohttp import web

from agents.embedded.host import EmbeddedHost
from agents.http.call import INDEXES, Call
from agents.http.errors import json_response
from agents.http.models import API_VERSION
from agents.http.routes.subscriptions import usable_sinks
from pipeline.language.functions import AGGREGATES, FUNCTIONS
from pipeline.language.parser import SOURCES, STAGES
from pipeline.language.plan_json import ASP_VERSIONS, IR_VERSION

VERSION = version("tailwatch")


async def capabilities(call: Call) -> web.StreamResponse:
    settings = call.node.settings
    limits, quotas = settings.limits, settings.quotas
    return json_response(
        {
            "apiVersion": API_VERSION,
            "version": VERSION,
            "irVersion": IR_VERSION,
            "asp": ASP_VERSIONS,
            "host": "serve" if isinstance(call.host, EmbeddedHost) else "worker",
            "principal": call.principal,
            "sources": SOURCES,
            "stages": [stage.split()[0] for stage in STAGES],
            "functions": FUNCTIONS,
            "aggregates": AGGREGATES,
            "indexes": INDEXES,
            "embeddings": False,
            "sinks": usable_sinks(call),
            "reviews": sorted(call.node.access.listing(call.principal).insights.review),
            "limits": {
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
        }
    )

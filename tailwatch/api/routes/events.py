"""`POST /v1/events`: append records to the embedded host."""

from io import BytesIO

from aiohttp import web
from msgspec.structs import asdict

from tailwatch.agents.host.loading import load
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.files.bare_values import reader_for
from tailwatch.files.stream import read_stream
from tailwatch.models.records import Appended, Rejection
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.sources.base import routed

_MAX_REJECTIONS = 100
routes = Routes()


@routes.add(
    "events",
    "POST",
    "/v1/events",
    gives=Appended,
    records="Records, as `tailwatch query` reads them",
    parameters=("source",),
)
async def append_events(call: Call) -> web.StreamResponse:
    """Append records to the log of `tailwatch serve`. The principal must see everything.

    `source` names the declared source of the bare values.
    """
    call.require_everything("append events")
    if call.host.kind == "worker":
        raise TailwatchError(
            "unsupported_capability", "a worker reads its events from Kafka; write them there"
        )
    source = call.request.query.get("source")
    route = None if source is None else call.node.settings.route_of(source)
    body = await call.read(call.node.settings.http.max_events_body)
    await call.audit(call.node.replica.head.global_seq)
    rejections: list[Rejection] = []

    def note(place: str, cause: str) -> None:
        if len(rejections) < _MAX_REJECTIONS:
            rejections.append(Rejection(place, cause))

    counts = await load(
        call.host, routed(read_stream(BytesIO(body), "body", reader_for(route)), route), note, live=True
    )
    return json_response(Appended(**asdict(counts), rejections=rejections))

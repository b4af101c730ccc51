"""`POST /v1/events`: append records to the embedded host."""

from io import BytesIO

from aiohttp import web
from msgspec.structs import asdict

from tailwatch.agents.host.loading import load
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.files.stream import read_stream
from tailwatch.models.records import Appended, Rejection
from tailwatch.pipeline.basics.errors import TailwatchError

_MAX_REJECTIONS = 100
routes = Routes()


@routes.add(
    "events", "POST", "/v1/events", gives=Appended, records="Records, as `tailwatch query` reads them"
)
async def append_events(call: Call) -> web.StreamResponse:
    """Append records to the log of `tailwatch serve`. The principal must see everything."""
    call.require_everything("append events")
    if call.host.kind == "worker":
        raise TailwatchError(
            "unsupported_capability", "a worker reads its events from Kafka; write them there"
        )
    body = await call.read(call.node.settings.http.max_events_body)
    await call.audit(call.node.replica.head.global_seq)
    rejections: list[Rejection] = []

    def note(place: str, cause: str) -> None:
        if len(rejections) < _MAX_REJECTIONS:
            rejections.append(Rejection(place, cause))

    counts = await load(call.host, read_stream(BytesIO(body), "body"), note, live=True)
    return json_response(Appended(**asdict(counts), rejections=rejections))

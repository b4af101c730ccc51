"""`POST /v1/events`: append records to the embedded host."""

from io import BytesIO

from aiohttp import web
from msgspec.structs import asdict

from tailwatch.agents.host.loading import load
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.files.stream import read_stream
from tailwatch.pipeline.basics.errors import TailwatchError

_MAX_REJECTIONS = 100


async def append_events(call: Call) -> web.StreamResponse:
    call.require_everything("append events")
    if call.host.kind == "worker":
        raise TailwatchError(
            "unsupported_capability", "a worker reads its events from Kafka; write them there"
        )
    body = await call.read(call.node.settings.http.max_events_body)
    await call.audit(call.node.replica.head.global_seq)
    rejections: list[dict[str, str]] = []

    def note(place: str, cause: str) -> None:
        if len(rejections) < _MAX_REJECTIONS:
            rejections.append({"place": place, "cause": cause})

    counts = await load(call.host, read_stream(BytesIO(body), "body"), note, live=True)
    return json_response(asdict(counts) | ({"rejections": rejections} if rejections else {}))

"""`POST /v1/seed`: add the resources that existed before the log's first event."""

from io import BytesIO
from itertools import islice
from uuid import uuid4

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.files.stream import read_stream
from tailwatch.models.records import Rejection, Seeded
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, UnreadableError
from tailwatch.pipeline.sequencing.commands import Seed

MOST_AT_ONCE = 5000
routes = Routes()


@routes.add("seed", "POST", "/v1/seed", gives=Seeded, records="Resources, as `tailwatch seed` reads them")
async def seed(call: Call) -> web.StreamResponse:
    """Add the resources of an export that the log lacks. The principal must see everything."""
    call.require_everything("seed resources")
    body = await call.read(2 * MAX_RECORD_BYTES)
    records = list(islice(read_stream(BytesIO(body), "body"), MOST_AT_ONCE + 1))
    if len(records) > MOST_AT_ONCE:
        raise TailwatchError("resource_limit", f"send at most {MOST_AT_ONCE:,} resources at once")
    resources, rejections = [], []
    for record in records:
        try:
            resources.append(decode_export(record))
        except UnreadableError as error:
            rejections.append(Rejection(record.place, str(error)))
    live = [resource for resource in resources if resource]
    call.confirm_access()
    await call.audit(call.node.replica.head.global_seq)
    seeded = (await call.host.execute(Seed(uuid4().hex, live))).count
    return json_response(Seeded(seeded, len(live) - seeded, len(resources) - len(live), rejections))

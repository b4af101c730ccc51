"""`POST /v1/seed`: tell the log of resources that were there before its first event."""

from io import BytesIO
from itertools import islice
from uuid import uuid4

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Route
from tailwatch.files.stream import read_stream
from tailwatch.models.subscriptions import Body, Rejection
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.exports import decode_export
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, UnreadableError
from tailwatch.pipeline.sequencing.commands import Seed

MOST_AT_ONCE = 5000


class Seeded(Body):
    seeded: int
    known: int
    """Those that the log has heard of, alive or deleted. They are left as they are."""
    deleted: int
    """Those that the export itself marks so."""
    rejections: list[Rejection]


async def seed(call: Call) -> web.StreamResponse:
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
            rejections.append({"place": record.place, "cause": str(error)})
    live = [resource for resource in resources if resource]
    call.confirm_access()
    await call.audit(call.node.replica.head.global_seq)
    seeded = (await call.host.execute(Seed(uuid4().hex, live))).count
    counts = {"seeded": seeded, "known": len(live) - seeded, "deleted": len(resources) - len(live)}
    return json_response(counts | {"rejections": rejections})


ROUTES = (
    Route(
        "seed",
        "POST",
        "/v1/seed",
        seed,
        "Add an export's resources that the log lacks; only for a principal who sees everything",
        gives=Seeded,
        records="Resources, as `tailwatch seed` reads them",
    ),
)

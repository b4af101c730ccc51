"""The routes of `tailwatch seed`: add the resources of an export, or reconcile the stored ones with it."""

import asyncio
from collections.abc import Callable, Generator
from io import BytesIO
from typing import TypeVar
from uuid import uuid4

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.query_string import refuse_unknown
from tailwatch.api.handling.route import Routes
from tailwatch.files.stream import read_stream
from tailwatch.models.records import Change, Reconciled, Rejection, Seeded, StoredResources
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.decoding.exports import decode_claim, decode_export
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord, UnreadableError
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.sequencing.commands import Seed
from tailwatch.pipeline.sequencing.reconciling import Cutoff, Reconcile, Reconciler, is_from_kessel

T = TypeVar("T")
MOST_AT_ONCE = 5000
_DECODED_AT_ONCE = 50
_PAGE_ID_BYTES = 1024 * 1024
_RECONCILE_PARAMETERS = ("asOf", "position", "apply")
routes = Routes()


@routes.add("seed", "POST", "/v1/seed", gives=Seeded, records="Resources, as `tailwatch seed` reads them")
async def seed(call: Call) -> web.StreamResponse:
    """Add the resources of an export that the log lacks. The principal must see everything."""
    call.require_everything("seed resources")
    resources, rejections = await _read(call, decode_export)
    live = [resource for resource in resources if resource]
    call.confirm_access()
    await call.audit(call.node.replica.head.global_seq)
    seeded = (await call.host.execute(Seed(uuid4().hex, live))).count
    return json_response(Seeded(seeded, len(live) - seeded, len(resources) - len(live), rejections))


@routes.add("seed.stored", "GET", "/v1/seed/stored", gives=StoredResources, parameters=("start",))
async def stored(call: Call) -> web.StreamResponse:
    """List the ids of Kessel's live resources. The principal must see everything."""
    call.require_everything("list all resources")
    refuse_unknown(call.request.query, ("start",))
    try:
        first = bytes.fromhex(call.request.query.get("start", ""))
    except ValueError:
        raise TailwatchError("invalid_parameter", "start is the `next` of an earlier page") from None
    await call.catch_up()
    replica = call.node.replica

    def steps() -> Generator[None, None, StoredResources]:
        ids: list[str] = []
        start: bytes | None = first
        position, seen, size = replica.head.global_seq, 0, 0
        while start is not None and seen < MOST_AT_ONCE and size < _PAGE_ID_BYTES:
            page, start = replica.snapshot(replica.head.global_seq, start, EVERYTHING)
            ids += [each.id for each in page if is_from_kessel(each)]
            seen, size = seen + len(page), size + sum(len(each.id) for each in page)
            yield
        return StoredResources(position, ids, None if start is None else start.hex())

    answer = await call.in_turns(steps(), call.confirm_access)
    await call.audit(answer.position)
    return json_response(answer)


@routes.add(
    "seed.reconcile",
    "POST",
    "/v1/seed/reconcile",
    gives=Reconciled,
    records='Resources of an export, and {"absent": ID} for each that it lacks',
    parameters=_RECONCILE_PARAMETERS,
)
async def reconcile(call: Call) -> web.StreamResponse:
    """Say how an export would change the resources, or change them. The principal must see everything."""
    call.require_everything("reconcile resources")
    cutoff, applies = _reconcile_options(call)
    decoded, rejections = await _read(call, decode_claim)
    claims = [each for each in decoded if each]
    await call.catch_up()
    reconciler = Reconciler(call.node.replica, cutoff)

    def steps() -> Generator[None, None, list[Change]]:
        changes = []
        for claim in claims:
            verdict, stored, wanted = reconciler.judge(claim)
            changes.append(_change(claim, verdict, wanted or stored))
            yield
        return changes

    changes = await call.in_turns(steps(), lambda: None)
    call.confirm_access()
    await call.audit(call.node.replica.head.global_seq)
    pending = [at for at, each in enumerate(changes) if applies and each.action not in ("same", "newer")]
    while pending:
        answer = await call.host.execute(Reconcile(uuid4().hex, cutoff, [claims[at] for at in pending]))
        for at, verdict in zip(pending, answer.verdicts, strict=False):
            changes[at].action = verdict
        del pending[: len(answer.verdicts)]
    same, newer = (sum(each.action == verdict for each in changes) for verdict in ("same", "newer"))
    made = [each for each in changes if each.action not in ("same", "newer")]
    return json_response(Reconciled(made, same, newer, rejections))


def _change(claim: Resource | str, action: str, state: Resource | None) -> Change:
    resource_id = claim if isinstance(claim, str) else claim.id
    return Change(resource_id, action, *((state.type, state.workspace_id) if state else (None, None)))


def _reconcile_options(call: Call) -> tuple[Cutoff, bool]:
    given = call.request.query
    refuse_unknown(given, _RECONCILE_PARAMETERS)
    time, position = parse_time(given.get("asOf", "")), given.get("position", "")
    if time is None:
        raise TailwatchError(
            "invalid_parameter", "asOf is the time of the export, such as 2026-05-14T15:30:00Z"
        )
    if not (position.isascii() and position.isdigit() and len(position) < 19):
        raise TailwatchError("invalid_parameter", "position is what /v1/seed/stored gave before the export")
    if given.get("apply", "false") not in ("true", "false"):
        raise TailwatchError("invalid_parameter", "apply is true or false")
    return Cutoff(time, int(position)), given.get("apply") == "true"


async def _read(call: Call, decode: Callable[[PlainRecord], T]) -> tuple[list[T], list[Rejection]]:
    """Decode the body. It does not wait for turns, whose rests would halve the speed of a seed."""
    body = await call.read(2 * MAX_RECORD_BYTES)
    decoded, rejections = [], []
    for count, record in enumerate(read_stream(BytesIO(body), "body"), 1):
        if count > MOST_AT_ONCE:
            raise TailwatchError("resource_limit", f"send at most {MOST_AT_ONCE:,} resources at once")
        try:
            decoded.append(decode(record))
        except UnreadableError as error:
            rejections.append(Rejection(record.place, str(error)))
        if count % _DECODED_AT_ONCE == 0:
            await asyncio.sleep(0)
    return decoded, rejections

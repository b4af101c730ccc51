"""`POST /v1/resume/describe`."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from agents.http.call import Call
from agents.http.errors import json_response
from agents.http.models import API_VERSION
from agents.http.paging import require_indexes
from agents.http.resume_models import ResumeRequest
from agents.resume import native, root
from agents.resume.descriptor import Descriptor
from agents.resume.runtimes import Roots
from agents.resume.trace import Trace, session_key
from pipeline.entries import Event
from pipeline.errors import TailwatchError
from pipeline.sequencer import id_hash
from pipeline.times import format_duration

_EVENTS_A_TURN = 16
# Its own threads, so that a root on a stalled mount cannot take those that reloading and storage need.
_SEARCHERS = ThreadPoolExecutor(2, "resume")


async def describe(call: Call) -> web.StreamResponse:
    body, node = await call.body(ResumeRequest), call.node
    if body.api_version != API_VERSION:
        raise TailwatchError("unsupported_version", f"the only apiVersion is {API_VERSION}")
    event_id = body.match.event_id if body.match else None
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        await call.freshen(body.freshness)
        require_indexes(call, node.generation)
        as_of = node.replica.head.seq
        resource, _ = node.replica.resource(session_key(body.session_id))
        trace = _from_the_match_alone(call, body.session_id, event_id)
        if not trace.is_complete:
            trace = Trace(body.session_id, event_id, call.grants)
            await _read_history(call, trace, as_of)
        descriptor = await _checked(trace.descriptor(resource), node.settings.resume.roots())
    await call.audit(as_of)
    call.confirm_access()
    return json_response(descriptor)


def _from_the_match_alone(call: Call, session_id: str, event_id: str | None) -> Trace:
    """Only a short cut: a hidden event may have taken over the id since, so a miss proves nothing."""
    trace, replica = Trace(session_id, event_id, call.grants), call.node.replica
    seen = replica.sighting(id_hash(event_id, True)) if event_id else None
    if seen and seen.seq > replica.earliest and isinstance(event := replica.entry(seen.seq), Event):
        trace.take(event)
    return trace


async def _read_history(call: Call, trace: Trace, position: int) -> None:
    """Bounded by time, like a one-off query. A bound on the count would count hidden events."""
    node, key = call.node, session_key(trace.session_id)
    allowed, generation = node.settings.quotas.query_time, node.generation
    deadline = time.monotonic() + allowed / 1000
    while events := node.replica.events_of(key, position, _EVENTS_A_TURN):
        for event in events:
            trace.take(event)
        if trace.is_complete:
            return
        if time.monotonic() > deadline:
            raise TailwatchError("resource_limit", f"the search took longer than {format_duration(allowed)}")
        position = events[-1].seq - 1
        await call.shared.take_turn()
        require_indexes(call, generation)


async def _checked(descriptor: Descriptor, roots: Roots) -> Descriptor:
    try:
        async with asyncio.timeout(2 * root.SECONDS):
            return await asyncio.get_running_loop().run_in_executor(
                _SEARCHERS, native.checked, descriptor, roots
            )
    except TimeoutError:
        return native.settled(descriptor, {}, "cannot tell: the root did not answer in time")

"""`POST /v1/resume/describe`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.paging import require_indexes
from tailwatch.api.handling.past_events import past_events
from tailwatch.api.handling.route import Routes
from tailwatch.models.base import API_VERSION
from tailwatch.models.requests import ResumeRequest
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.resume import native, root
from tailwatch.resume.descriptor import Descriptor
from tailwatch.resume.runtimes import Roots
from tailwatch.resume.trace import Trace, session_key

# The search has its own threads, so that a stalled mount cannot use up those of reloading and storage.
_SEARCHERS = ThreadPoolExecutor(2, "resume")
routes = Routes()


@routes.add("resume.describe", "POST", "/v1/resume/describe", takes=ResumeRequest, gives=Descriptor)
async def describe(call: Call) -> web.StreamResponse:
    """Say what can be done with an agent's session, and by which command."""
    body, node = await call.body(ResumeRequest), call.node
    if body.api_version != API_VERSION:
        raise TailwatchError("unsupported_version", f"the only apiVersion is {API_VERSION}")
    event_id = body.match.event_id if body.match else None
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        await call.freshen(body.freshness)
        require_indexes(call, node.generation)
        as_of = node.replica.head.global_seq
        resource = node.replica.visible_resource(session_key(body.session_id), call.grants)
        trace = _from_the_match_alone(call, body.session_id, event_id)
        if not trace.is_complete:
            trace = Trace(body.session_id, event_id, call.grants)
            await _read_history(call, trace, as_of)
        descriptor = await _checked(trace.descriptor(resource), node.settings.resume.roots())
    await call.audit(as_of)
    call.confirm_access()
    return json_response(descriptor)


def _from_the_match_alone(call: Call, session_id: str, event_id: str | None) -> Trace:
    """Reads only the matched event. That is enough if it names its native session and its runtime."""
    trace, replica = Trace(session_id, event_id, call.grants), call.node.replica
    event = replica.event_named(event_id, session_id, call.grants) if event_id else None
    if event and event.global_seq > replica.earliest:
        trace.take(event)
    return trace


async def _read_history(call: Call, trace: Trace, position: int) -> None:
    async for event in past_events(call, [session_key(trace.session_id)], position):
        trace.take(event)
        if trace.is_complete:
            break


async def _checked(descriptor: Descriptor, roots: Roots) -> Descriptor:
    try:
        async with asyncio.timeout(2 * root.SECONDS):
            return await asyncio.get_running_loop().run_in_executor(
                _SEARCHERS, native.checked, descriptor, roots
            )
    except TimeoutError:
        return native.settled(descriptor, {}, "cannot tell: the root did not answer in time")

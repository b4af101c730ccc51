"""Pauses, which hold back what a durable subscription sends to its sinks."""

from uuid import uuid4

from aiohttp import web
from msgspec.structs import replace
from pydantic import Field

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import describe, find
from tailwatch.config.kinds import Duration
from tailwatch.models.requests import Body
from tailwatch.models.subscriptions import Subscription
from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.commands import Pause
from tailwatch.runtime.clock import wall_clock

_ONE = "/v1/subscriptions/{name}"
routes = Routes()


class PauseRequest(Body):
    """Says how long to pause. Without `for`, the pause lasts until it is ended."""

    duration: Duration | None = Field(None, alias="for", examples=["2h"])


@routes.add("subscriptions.pause", "PUT", f"{_ONE}/pause", takes=PauseRequest, gives=Subscription)
async def pause_subscription(call: Call) -> web.StreamResponse:
    """Hold back what a durable subscription sends to its sinks."""
    duration = (await call.body(PauseRequest)).duration
    return await _pause(call, await find(call), min(LATEST, wall_clock() + duration) if duration else LATEST)


@routes.add("subscriptions.unpause", "DELETE", f"{_ONE}/pause", gives=Subscription)
async def unpause_subscription(call: Call) -> web.StreamResponse:
    """End a durable subscription's pause."""
    definition = await find(call)
    if definition.paused:
        raise Refusal(409, "permission_denied", "the configuration pauses this subscription; change it there")
    return await _pause(call, definition, 0)


async def _pause(call: Call, definition: Definition, until: int) -> web.StreamResponse:
    await call.audit(call.node.replica.head.global_seq)
    await call.host.execute(Pause(uuid4().hex, definition.key, until))
    return json_response(describe(call, replace(definition, paused_until=until)))

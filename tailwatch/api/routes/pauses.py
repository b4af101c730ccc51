"""Pauses, which hold back what a durable subscription sends to its sinks."""

from typing import Annotated
from uuid import uuid4

from aiohttp import web
from pydantic import Field

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import audit_if_anothers, describe, find
from tailwatch.config.kinds import Duration
from tailwatch.models import pauses as models
from tailwatch.models.requests import Body
from tailwatch.models.subscriptions import Subscription
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, format_time, parse_time
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import PausePeriod, check_labels
from tailwatch.pipeline.sequencing.pausing import AddPause, EndPause, Pause, PauseCommand
from tailwatch.runtime.clock import wall_clock

_ONE = "/v1/subscriptions/{name}"
routes = Routes()


class PauseRequest(Body):
    """Says how long to pause. Without `for`, the pause lasts until it is ended."""

    duration: Duration | None = Field(None, alias="for", examples=["2h"])
    comment: str | None = Field(None, max_length=1024)


class NewPause(PauseRequest):
    """A pause that may begin later, and may cover only some alerts. It ends by `for` or by `until`."""

    start: str | None = Field(None, alias="from", examples=["2027-01-09T22:00:00Z"])
    """When it begins, as an RFC 3339 timestamp. By default, at once."""
    until: str | None = None
    labels: dict[str, Annotated[str, Field(max_length=512)]] = Field(default_factory=dict, max_length=10)
    """It covers the alerts that have all of these. `severity` and `key` count as labels."""


@routes.add("subscriptions.pause", "PUT", f"{_ONE}/pause", takes=PauseRequest, gives=Subscription)
async def pause_subscription(call: Call) -> web.StreamResponse:
    """Hold back all that a durable subscription sends to its sinks, from now on."""
    body, definition = await call.body(PauseRequest), await find(call, or_anothers=True)
    until = min(LATEST, wall_clock() + body.duration) if body.duration else LATEST
    command = Pause(uuid4().hex, definition.key, until, call.identity.principal, body.comment)
    return json_response(describe(call, await _execute(call, definition, command)))


@routes.add("subscriptions.unpause", "DELETE", f"{_ONE}/pause", gives=Subscription)
async def unpause_subscription(call: Call) -> web.StreamResponse:
    """End the pauses that now hold back all of a subscription's alerts. Its other pauses stay."""
    definition, now = await find(call, or_anothers=True), wall_clock()
    for pause in definition.pauses_after(now):
        if pause.is_in_force(now) and not pause.labels:
            _refuse_if_configured(pause)
    command = Pause(uuid4().hex, definition.key, 0)
    return json_response(describe(call, await _execute(call, definition, command)))


@routes.add("pauses.list", "GET", f"{_ONE}/pauses", gives=models.PauseList)
async def list_pauses(call: Call) -> web.StreamResponse:
    """List a durable subscription's pauses that are in force or still to come."""
    definition, now = await find(call, or_anothers=True), wall_clock()
    await audit_if_anothers(call)
    pauses = sorted(definition.pauses_after(now), key=lambda each: each.start or each.set_at)
    return json_response(models.PauseList([models.describe_pause(each, now) for each in pauses]))


@routes.add("pauses.add", "POST", f"{_ONE}/pauses", takes=NewPause, gives=models.Pause, statuses=(201,))
async def add_pause(call: Call) -> web.StreamResponse:
    """Add a pause to a durable subscription, such as a maintenance window."""
    body, definition, now = await call.body(NewPause), await find(call, or_anothers=True), wall_clock()
    sinks = filter(None, map(call.node.settings.delivery_sinks.get, definition.sinks))
    own = definition.alert.labels if definition.alert else {}
    check_labels(body.labels, [*own, *(name for sink in sinks for name in sink.labels)])
    pause = PausePeriod(*_times(body, now), body.labels, call.identity.principal, now, body.comment)
    await _execute(call, definition, AddPause(uuid4().hex, definition.key, pause))
    return json_response(models.describe_pause(pause, now), 201)


@routes.add("pauses.end", "DELETE", f"{_ONE}/pauses/{{id}}", statuses=(204,))
async def end_pause(call: Call) -> web.StreamResponse:
    """End one pause, or cancel it before it begins."""
    definition, wanted = await find(call, or_anothers=True), call.request.match_info["id"]
    pause = next((each for each in definition.pauses_after(wall_clock()) if each.id == wanted), None)
    if pause is None:
        raise TailwatchError("not_found", "the subscription has no such pause; it may have ended")
    _refuse_if_configured(pause)
    await _execute(call, definition, EndPause(uuid4().hex, definition.key, wanted))
    return web.Response(status=204)


def _times(body: NewPause, now: int) -> tuple[int, int]:
    """The start and the end of a new pause."""
    if body.duration and body.until is not None:
        raise TailwatchError("invalid_parameter", "give either for or until, not both")
    start = 0 if body.start is None else _read_time("from", body.start)
    if body.until is not None:
        until = _read_time("until", body.until)
    else:
        until = min(LATEST, (start or now) + body.duration) if body.duration else LATEST
    if until <= max(start, now):
        problem = "before it begins" if until <= start else "which has passed"
        raise TailwatchError("invalid_parameter", f"the pause would end at {format_time(until)}, {problem}")
    return start, until


def _read_time(field: str, text: str) -> int:
    if (time := parse_time(text)) is None:
        message = f"{field} is a timestamp with a zone, such as 2027-01-09T22:00:00Z"
        raise TailwatchError("invalid_parameter", message)
    return time


def _refuse_if_configured(pause: PausePeriod) -> None:
    if pause.configured:
        raise Refusal(409, "permission_denied", "the configuration pauses this subscription; change it there")


async def _execute(call: Call, definition: Definition, command: PauseCommand) -> Definition:
    """Have the command decided, and return the subscription as it then is."""
    await call.audit(call.node.replica.head.global_seq)
    await call.host.execute(command)
    changed = call.node.replica.definitions.get(definition.key)
    return changed if changed and changed.lineage == definition.lineage else definition

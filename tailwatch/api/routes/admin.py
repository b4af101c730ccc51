"""List, stop, start and delete anyone's durable subscriptions. Only for a principal who sees everything."""

from functools import partial
from typing import Literal

import msgspec
from aiohttp import web
from pydantic import Field

from tailwatch.agents.host import roster
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.route import Route
from tailwatch.models.subscriptions import Body
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.shards.shard import shard_of

_PATH = "/v1/admin/subscriptions"
_WHO = "; only for a principal who sees everything"


class ManagedSubscription(Body):
    name: str
    principal: str | None
    origin: Literal["configuration", "api"]
    shard: int
    state: Literal["waiting", "replaying", "live", "stopped", "unknown"]
    reason: str | None
    """Why it has stopped."""
    lag_seconds: float | None
    lag_entries: int | None
    state_entries: int | None
    state_bytes: int | None
    query: str


class ManagedSubscriptions(Body):
    subscriptions: list[ManagedSubscription]
    """Those with the largest state come first."""


class Target(Body):
    name: str = Field(max_length=128)
    principal: str | None = Field(default=None, max_length=1024)
    """Needed only if several principals have a subscription of this name."""


class TargetAndReason(Target):
    reason: str | None = None
    """Its owner is told this."""


async def list_all(call: Call) -> web.StreamResponse:
    call.require_everything("manage others' subscriptions")
    await call.catch_up()
    await call.audit(call.node.replica.head.global_seq)
    return await _listing(call, list(call.node.replica.definitions.values()))


async def change(action: roster.Action, call: Call) -> web.StreamResponse:
    call.require_everything("manage others' subscriptions")
    target = await call.body(Target if action == "start" else TargetAndReason)
    call.record.subscription, call.record.owner = target.name, target.principal
    await call.catch_up()
    definition = roster.find(call.node, target.name, target.principal)
    call.record.owner = definition.principal
    try:
        command = roster.command_for(action, definition, getattr(target, "reason", None))
    except roster.ConfiguredError as error:
        raise Refusal(409, error.code, error.message) from None
    await call.audit(call.node.replica.head.global_seq)
    if action == "start":
        # Only its shard knows whether it has stopped by itself. The other workers just say what they know.
        if was_forwarded(call):
            return await _listing(call, [definition])
        body = msgspec.json.encode({"name": definition.name, "principal": definition.principal})
        (described,) = await _describe_all(call, [definition], body)
        if described["state"] == "unknown":
            raise TailwatchError("unavailable", "its shard has yet to say whether it has stopped")
        if described["state"] != "stopped":
            return json_response(described)
    call.confirm_access()
    await call.host.execute(command)
    if action == "delete":
        return web.Response(status=204)
    return json_response(_describe(call, call.node.replica.definitions.get(definition.key, definition)))


async def _listing(call: Call, definitions: list[Definition]) -> web.StreamResponse:
    described = await _describe_all(call, definitions)
    call.confirm_access()
    return json_response({"subscriptions": roster.largest_first(described)})


async def _describe_all(
    call: Call, definitions: list[Definition], body: bytes | None = None
) -> list[JsonObject]:
    answers = [answer for answer in (await ask_peers(call, body)).values() if answer]
    elsewhere = {_identity(each): each for answer in answers for each in answer["subscriptions"]}
    here = [_describe(call, definition) for definition in definitions]
    if was_forwarded(call):
        return [each for each in here if each["stateEntries"] is not None]
    return [elsewhere.get(_identity(each), each) for each in here]


def _identity(described: JsonObject) -> tuple[str, str | None, str]:
    return described["name"], described["principal"], described["origin"]


def _describe(call: Call, definition: Definition) -> JsonObject:
    runner = call.host.shards.get(shard_of(definition.key, call.node.settings.shards))
    member = runner.shard.members.get(definition.key) if runner else None
    if not runner or not member or member.definition.incarnation != definition.incarnation:
        return roster.describe(call.node, definition)
    return roster.describe(call.node, definition, member.current_progress(), runner.shard.front)


ROUTES = (
    Route(
        "admin.list",
        "GET",
        _PATH,
        list_all,
        f"Everyone's durable subscriptions, with their state, lag and size{_WHO}",
        gives=ManagedSubscriptions,
    ),
    Route(
        "admin.stop",
        "POST",
        f"{_PATH}/stop",
        partial(change, "stop"),
        f"Stop anyone's durable subscription{_WHO}",
        TargetAndReason,
        ManagedSubscription,
    ),
    Route(
        "admin.start",
        "POST",
        f"{_PATH}/start",
        partial(change, "start"),
        f"Start a durable subscription again, if it has stopped{_WHO}",
        Target,
        ManagedSubscription,
    ),
    Route(
        "admin.delete",
        "POST",
        f"{_PATH}/delete",
        partial(change, "delete"),
        f"Stop and remove anyone's durable subscription{_WHO}",
        TargetAndReason,
        statuses=(204,),
    ),
)

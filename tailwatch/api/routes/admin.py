"""List, stop, start and delete anyone's durable subscriptions. Only for a principal who sees everything."""

import msgspec
from aiohttp import web

from tailwatch.agents.host import roster
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers, running_here
from tailwatch.api.handling.route import Routes
from tailwatch.models.requests import Target, TargetAndReason
from tailwatch.models.subscriptions import ManagedSubscription, ManagedSubscriptions
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition, JsonObject

_PATH = "/v1/admin/subscriptions"
routes = Routes()


@routes.add("admin.list", "GET", _PATH, gives=ManagedSubscriptions)
async def list_all(call: Call) -> web.StreamResponse:
    """List everyone's durable subscriptions, with their state and lag. The principal must see everything."""
    call.require_everything("manage others' subscriptions")
    await call.catch_up()
    await call.audit(call.node.replica.head.global_seq)
    return await _listing(call, list(call.node.replica.definitions.values()))


@routes.add("admin.stop", "POST", f"{_PATH}/stop", takes=TargetAndReason, gives=ManagedSubscription)
async def stop(call: Call) -> web.StreamResponse:
    """Stop anyone's durable subscription. The principal must see everything."""
    return await _change("stop", call)


@routes.add("admin.start", "POST", f"{_PATH}/start", takes=Target, gives=ManagedSubscription)
async def start(call: Call) -> web.StreamResponse:
    """Start anyone's stopped durable subscription again. The principal must see everything."""
    return await _change("start", call)


@routes.add("admin.delete", "POST", f"{_PATH}/delete", takes=TargetAndReason, statuses=(204,))
async def delete(call: Call) -> web.StreamResponse:
    """Stop and remove anyone's durable subscription. The principal must see everything."""
    return await _change("delete", call)


async def _change(action: roster.Action, call: Call) -> web.StreamResponse:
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
        # Only its shard knows whether it stopped by itself, so a forwarded request only reports the state.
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
    answers = await ask_peers(call, body)
    elsewhere = {_identity(each): each for answer in answers for each in answer["subscriptions"]}
    here = [_describe(call, definition) for definition in definitions]
    if was_forwarded(call):
        return [each for each in here if each["stateEntries"] is not None]
    return [elsewhere.get(_identity(each), each) for each in here]


def _identity(described: JsonObject) -> tuple[str, str | None, str]:
    return described["name"], described["principal"], described["origin"]


def _describe(call: Call, definition: Definition) -> JsonObject:
    if (running := running_here(call, definition)) is None:
        return roster.describe(call.node, definition)
    runner, member = running
    return roster.describe(call.node, definition, member.current_progress(), runner.shard.front)

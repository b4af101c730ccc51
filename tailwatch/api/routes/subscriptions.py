"""A principal's durable subscriptions. Those of others are as if they did not exist."""

from uuid import uuid4

import msgspec
from aiohttp import web
from msgspec.structs import replace

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.question import prepare, read_start
from tailwatch.api.handling.warnings import warnings_field
from tailwatch.config.sinks import InsightSinkSettings
from tailwatch.models.subscriptions import PauseRequest, SubscriptionRequest
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, format_duration, format_time
from tailwatch.pipeline.language.syntax.printer import print_plan
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.log.entries import Definition, JsonObject, owned_key
from tailwatch.pipeline.sequencing.commands import Delete, Pause, Put
from tailwatch.runtime.clock import wall_clock

_MAX_NAME = 128


async def list_subscriptions(call: Call) -> web.StreamResponse:
    await call.catch_up()
    own = [each for each in call.node.replica.definitions.values() if each.principal == call.principal]
    own.sort(key=lambda each: each.key)
    return json_response({"subscriptions": [_describe(call, each) for each in own]})


async def get_subscription(call: Call) -> web.StreamResponse:
    return json_response(_describe(call, await find(call)))


async def put_subscription(call: Call) -> web.StreamResponse:
    name, node = _name(call), call.node
    if not (len(name) <= _MAX_NAME and name.isprintable()):
        raise TailwatchError("invalid_parameter", f"a name has 1 to {_MAX_NAME} printable characters")
    body = await call.body(SubscriptionRequest)
    question, start = await prepare(call, body, "subscription"), read_start(body.start)
    if forbidden := [sink for sink in body.sinks if sink not in usable_sinks(call)]:
        raise TailwatchError("permission_denied", f"this principal has no sink {forbidden[0][:_MAX_NAME]!r}")
    sinks = (node.settings.sinks[sink] for sink in body.sinks)
    if question.program.plan.source == "insights" and any(
        isinstance(sink, InsightSinkSettings) for sink in sinks
    ):
        # Whether it would close a loop depends on other principals' subscriptions, which are hidden.
        message = "insights could go round in a loop; only the configuration may make insights from insights"
        raise TailwatchError("invalid_insight", message)
    secrets = {name: question.parameters[name] for name in question.secret_names}
    if secrets and not call.host.may_store_secrets:
        raise TailwatchError(
            "unsupported_capability", "secret parameters are stored only once [keyring] is configured"
        )
    text = await call.compute(lambda: print_plan(question.program.plan), question.is_long)
    await call.catch_up()
    warnings = await question.warnings(call, start)
    call.confirm_access()
    _refuse_if_configured(call, name)
    definition = Definition(
        name,
        call.principal,
        text,
        {name: value for name, value in question.parameters.items() if name not in secrets},
        start,
        tuple(dict.fromkeys(body.sinks)),
        call.grants,
        configured=False,
        sealed=node.keyring.seal_secrets(secrets, owned_key(call.principal, name)) if secrets else None,
        alert=body.alert.for_query(question.program) if body.alert else None,
    )
    await call.audit(node.replica.head.global_seq)
    answer = await call.host.execute(Put(uuid4().hex, definition))
    stored = node.replica.definitions.get(definition.key, definition)
    definition = replace(definition, paused_until=stored.paused_until)
    return json_response(
        _describe(call, definition) | warnings_field(warnings), 201 if answer.created else 200
    )


async def delete_subscription(call: Call) -> web.StreamResponse:
    definition = await find(call)
    _refuse_if_configured(call, definition.name)
    await call.audit(call.node.replica.head.global_seq)
    await call.host.execute(Delete(uuid4().hex, definition.key))
    return web.Response(status=204)


async def pause_subscription(call: Call) -> web.StreamResponse:
    duration = (await call.body(PauseRequest)).duration
    return await _pause(call, await find(call), min(LATEST, wall_clock() + duration) if duration else LATEST)


async def unpause_subscription(call: Call) -> web.StreamResponse:
    definition = await find(call)
    if definition.paused:
        raise Refusal(409, "permission_denied", "the configuration pauses this subscription; change it there")
    return await _pause(call, definition, 0)


async def _pause(call: Call, definition: Definition, until: int) -> web.StreamResponse:
    await call.audit(call.node.replica.head.global_seq)
    await call.host.execute(Pause(uuid4().hex, definition.key, until))
    return json_response(_describe(call, replace(definition, paused_until=until)))


async def find(call: Call) -> Definition:
    name = _name(call)
    await call.catch_up()
    definitions = call.node.replica.definitions
    for key in (owned_key(call.principal, name), name):
        if (found := definitions.get(key)) and found.principal == call.principal and found.name == name:
            return found
    raise TailwatchError("not_found", "there is no such subscription")


def usable_sinks(call: Call) -> list[str]:
    return [
        name for name, sink in call.node.settings.delivery_sinks.items() if call.principal in sink.principals
    ]


def _name(call: Call) -> str:
    name = call.request.match_info["name"]
    call.record.subscription = name[:_MAX_NAME].encode(errors="replace").decode()
    return name


def _refuse_if_configured(call: Call, name: str) -> None:
    definitions = call.node.replica.definitions
    configured = definitions.get(name)
    if (
        configured
        and configured.principal == call.principal
        and owned_key(call.principal, name) not in definitions
    ):
        raise Refusal(409, "permission_denied", "this subscription is in the configuration; change it there")


def _describe(call: Call, definition: Definition) -> JsonObject:
    try:
        secret_names = sorted(call.node.unseal(definition)) if definition.sealed else []
    except TailwatchError:
        secret_names = []
    now, until = wall_clock(), definition.paused_until
    return {
        "name": definition.name,
        "principal": definition.principal,
        "origin": "configuration" if definition.configured else "api",
        "query": {"sessionql": definition.query},
        "parameters": definition.parameters,
        "secretParameters": secret_names,
        "start": format_time(definition.start) if isinstance(definition.start, int) else definition.start,
        "sinks": definition.sinks,
        "alert": definition.alert and _describe_alert(definition.alert),
        "paused": definition.is_paused(now),
        "pausedUntil": format_time(until) if now < until < LATEST and not definition.paused else None,
    }


def _describe_alert(alert: Alerting) -> JsonObject:
    """In the form in which it is put."""
    throttle = alert.throttle and {
        "messages": alert.throttle.messages,
        "per": format_duration(alert.throttle.per),
    }
    return msgspec.structs.asdict(alert) | {"throttle": throttle}

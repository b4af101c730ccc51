"""Durable subscriptions, and which one a request names.

A request is about its principal's own, and another's is answered with `not_found`. With `?principal=`, a
member of a team acts as that team (`front_door.py`). An operator can name any owner in the same way, to look
at a subscription or pause it. It does not see the parameters, and cannot edit or delete it here.
"""

from uuid import uuid4

import msgspec
from aiohttp import web
from msgspec.structs import replace
from pydantic import Field

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, json_response
from tailwatch.api.handling.question import prepare, read_start
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.warnings import as_sent
from tailwatch.config.alerts import AlertSettings
from tailwatch.config.sinks import InsightSinkSettings
from tailwatch.models.requests import Start, WithQuery
from tailwatch.models.subscriptions import StoredQuery, Subscription, Subscriptions
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, format_duration, format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.syntax.printer import print_plan
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.log.entries import Definition, JsonObject, owned_key
from tailwatch.pipeline.sequencing.commands import Delete, Put
from tailwatch.runtime.clock import wall_clock

_MAX_NAME = 128
_MOST_NAMED = 10
_ONE = "/v1/subscriptions/{name}"
routes = Routes()


class SubscriptionRequest(WithQuery):
    """Defines a durable subscription."""

    start: Start = "now"
    sinks: list[str] = Field(default_factory=list)
    alert: AlertSettings | None = None


@routes.add("subscriptions.list", "GET", "/v1/subscriptions", gives=Subscriptions)
async def list_subscriptions(call: Call) -> web.StreamResponse:
    """List the principal's durable subscriptions."""
    await call.catch_up()
    await audit_if_anothers(call)
    return json_response(Subscriptions([describe(call, each) for each in own_definitions(call)]))


@routes.add("subscriptions.get", "GET", _ONE, gives=Subscription)
async def get_subscription(call: Call) -> web.StreamResponse:
    """Give one durable subscription."""
    definition = await find(call)
    await audit_if_anothers(call)
    return json_response(describe(call, definition))


@routes.add(
    "subscriptions.put", "PUT", _ONE, takes=SubscriptionRequest, gives=Subscription, statuses=(200, 201)
)
async def put_subscription(call: Call) -> web.StreamResponse:
    """Make or change a durable subscription."""
    node = call.node
    definition, warnings = await requested_definition(call)
    await call.audit(node.replica.head.global_seq)
    answer = await call.host.execute(Put(uuid4().hex, definition))
    stored = node.replica.definitions.get(definition.key, definition)
    described = describe(call, replace(definition, paused_until=stored.paused_until, pauses=stored.pauses))
    described.warnings = as_sent(warnings)
    return json_response(described, 201 if answer.created else 200)


async def requested_definition(call: Call) -> tuple[Definition, list[QueryWarning]]:
    """Check the name and the body of a PUT, and give what it asks for, with its warnings."""
    name, node = _name(call), call.node
    if not (len(name) <= _MAX_NAME and name.isprintable()):
        raise TailwatchError("invalid_parameter", f"a name has 1 to {_MAX_NAME} printable characters")
    _require_owner(call, call.owner)
    if node.access.is_removed(call.principal):
        message = "the policy does not list this principal, so it can only make subscriptions for its teams"
        raise TailwatchError("permission_denied", message)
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
    return definition, warnings


@routes.add("subscriptions.delete", "DELETE", _ONE, statuses=(204,))
async def delete_subscription(call: Call) -> web.StreamResponse:
    """Remove a durable subscription."""
    definition = await find(call)
    _require_owner(call, definition.principal)
    _refuse_if_configured(call, definition.name)
    await call.audit(call.node.replica.head.global_seq)
    await call.host.execute(Delete(uuid4().hex, definition.key))
    return web.Response(status=204)


async def find(call: Call, or_anothers: bool = False) -> Definition:
    """The subscription that the request's path and `?principal=` name.

    If its principal is not `call.principal`, the caller is an operator, who must not be shown its parameters.
    With `or_anothers`, a name that the caller lacks is enough for a team's or, for an operator, anyone's.
    """
    name = _name(call)
    await call.catch_up()
    if or_anothers and "principal" not in call.request.query and not _owned(call, call.owner, name):
        await _turn_to_owner(call, name)
    call.confirm_access()
    if (found := _owned(call, call.owner, name)) is None:
        raise TailwatchError("not_found", "there is no such subscription")
    return found


def _owned(call: Call, owner: str | None, name: str) -> Definition | None:
    for key in (owned_key(owner or "", name), name):
        if (found := call.node.replica.definitions.get(key)) and (found.principal, found.name) == (
            owner,
            name,
        ):
            return found
    return None


async def _turn_to_owner(call: Call, name: str) -> None:
    """Go on as if `?principal=` had named the one owner of this name whose alerts the caller sees."""
    access = call.node.access
    teams = access.teams_of(call.identity)
    owners: set[str | None] = {team for team in teams if _owned(call, team, name)}
    if call.grants.everything:
        owners = {each.principal for each in call.node.replica.definitions.values() if each.name == name}
    if len(owners) > 1:
        some = ", ".join(sorted(each or '""' for each in owners)[:_MOST_NAMED])
        message = f"several principals have a subscription of this name; say which with ?principal=: {some}"
        raise TailwatchError("invalid_parameter", message)
    for owner in owners:
        call.owner, call.record.owner = owner, owner or ""
        if owner is not None and owner in teams:
            call.identity, call.principal = call.identity._replace(team=owner), owner
            call.grants = await access.grants_of(call.identity)
            call.record.grants_hash = call.grants.digest().hex()


def own_definitions(call: Call) -> list[Definition]:
    call.require_known_owner()
    own = (each for each in call.node.replica.definitions.values() if each.principal == call.owner)
    return sorted(own, key=lambda each: each.key)


async def audit_if_anothers(call: Call) -> None:
    """Reading one's own definitions is not audited, but reading those of a team or another principal is."""
    if call.record.owner is not None:
        await call.audit_poll()
        call.confirm_access()


def _require_owner(call: Call, owner: str | None) -> None:
    if owner != call.principal:
        message = "only its owner may change a subscription; an operator has /v1/admin/subscriptions"
        raise TailwatchError("permission_denied", message)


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


def describe(call: Call, definition: Definition) -> Subscription:
    try:
        secret_names = sorted(call.node.unseal(definition)) if definition.sealed else []
    except TailwatchError:
        secret_names = []
    until = definition.paused_through(wall_clock())
    return Subscription(
        name=definition.name,
        principal=definition.principal,
        origin="configuration" if definition.configured else "api",
        query=StoredQuery(definition.query),
        parameters=definition.parameters if definition.principal == call.principal else {},
        secret_parameters=secret_names,
        start=format_time(definition.start) if isinstance(definition.start, int) else definition.start,
        sinks=list(definition.sinks),
        alert=_describe_alert(definition.alert) if definition.alert else None,
        paused=until > 0,
        paused_until=format_time(until) if 0 < until < LATEST else None,
    )


def _describe_alert(alert: Alerting) -> JsonObject:
    """The `alert` table, in the form that a PUT takes."""
    throttle = alert.throttle and {
        "messages": alert.throttle.messages,
        "per": format_duration(alert.throttle.per),
    }
    return msgspec.structs.asdict(alert) | {"throttle": throttle}

"""What a changed rule would fire, resolve and keep. Nothing is changed, and no sink hears of it.

One route takes all of a configuration's subscriptions, and the other the body of one PUT. Each pairs what is
proposed with what exists, and has every pair that differs compared. A running view is compared by the worker
that has its shard, so the request is repeated there.
"""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Annotated, NamedTuple

import msgspec
from aiohttp import web
from pydantic import Field

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.api.diffing.comparer import Comparer
from tailwatch.api.diffing.report import entry_for
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.question import read_start
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import SubscriptionRequest, requested_definition
from tailwatch.config.alerts import AlertSettings
from tailwatch.config.kinds import Name
from tailwatch.config.rules import Configured, PauseSettings, SubscriptionSettings
from tailwatch.config.subscriptions import check_one
from tailwatch.models.base import Json
from tailwatch.models.diff import Diff, NotCompared, SubscriptionDiff
from tailwatch.models.requests import Body, Start
from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_duration
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.diffing.changes import Change, pair
from tailwatch.pipeline.log.entries import Definition, owned_key

_PERIOD, _SAMPLE, _LARGEST_SAMPLE = "1d", 20, 1000
_PEER_MARGIN_SECONDS = 10
_OPTIONS = ("period", "limit")
routes = Routes()


class ProposedSubscription(Body):
    """A configured subscription, with the keys of its table. A rule for teams is given once for each."""

    principal: Name | None = None
    query: str
    parameters: Json = Field(default_factory=dict)
    start: Start = "now"
    sinks: list[Name] = Field(default_factory=list)
    alert: AlertSettings | None = None
    paused: bool = False
    pauses: list[PauseSettings] = Field(default_factory=list)


class DiffRequest(Body):
    """A proposed configuration."""

    subscriptions: dict[Name, ProposedSubscription]
    """All of its subscriptions. A configured one that is left out would be removed."""
    sinks: dict[Name, Json] = Field(default_factory=dict)
    """For each sink, its `type`, `labels`, `late`, `paused` and `throttle`, to find those that differ."""
    grants: dict[Name, str] = Field(default_factory=dict)
    """A digest of each principal's grants under the proposed policy, to find those that differ."""
    only: Annotated[list[Name], Field(min_length=1)] | None = None
    """Compare only the changes with these names."""


class _Planned(NamedTuple):
    entry: SubscriptionDiff
    change: Change


@routes.add("diff", "POST", "/v1/diff", takes=DiffRequest, gives=Diff, parameters=_OPTIONS)
async def diff_configuration(call: Call) -> web.StreamResponse:
    """Say what a changed configuration would fire, resolve and keep."""
    comparer, body = _comparer(call, _OPTIONS), await call.body(DiffRequest)
    await call.catch_up()
    answer, proposed, skipped = Diff([], 0, []), list[Definition](), set[tuple[str, str | None]]()
    asked = body.subscriptions
    if "principal" in call.request.query:  # a configuration may be shared with other owners
        asked = {name: given for name, given in asked.items() if call.is_about(given.principal)}
        if not asked:
            call.require_known_owner()
    for name, given in asked.items():
        comparer.check()
        try:
            proposed.append(await _checked(call, name, given))
        except TailwatchError as error:
            answer.not_compared.append(NotCompared(name, given.principal, error.code, error.message))
            skipped.add((name, given.principal))
    for principal, grants in {each.principal: each.grants for each in proposed}.items():
        if principal and body.grants.get(principal) not in (None, grants.digest().hex()):
            message = "the policy gives it other grants than the server does; its present ones were used"
            answer.not_compared.append(NotCompared(None, principal, "grants_changed", message))
    existing = [
        each
        for each in call.node.replica.definitions.values()
        if each.configured and call.is_about(each.principal) and (each.name, each.principal) not in skipped
    ]
    planned, only = list[_Planned](), body.only and set(body.only)

    def plan() -> Iterator[None]:
        for change in pair(existing, proposed):
            entry = entry_for(change, list(_changed_sink_keys(call, change, body.sinks)))
            if entry.change == "changed" and not entry.changed:
                answer.unchanged += 1
            elif not only or entry.name in only:
                planned.append(_Planned(entry, change))
            yield

    await call.in_turns((step for step in plan()), comparer.check)
    return await _answer(call, comparer, planned, answer)


@routes.add(
    "subscriptions.diff",
    "POST",
    "/v1/subscriptions/{name}/diff",
    takes=SubscriptionRequest,
    gives=Diff,
    parameters=(*_OPTIONS, "renames"),
)
async def diff_subscription(call: Call) -> web.StreamResponse:
    """Say what a PUT of this body would fire, resolve and keep."""
    comparer, name = _comparer(call, (*_OPTIONS, "renames")), call.request.match_info["name"]
    await call.catch_up()
    former_name, definitions = call.request.query.get("renames", name), call.node.replica.definitions
    old, renamed = (definitions.get(owned_key(call.principal, each)) for each in (name, former_name))
    if former_name != name and renamed is None:
        raise TailwatchError("not_found", "there is no such subscription to rename")
    try:
        new, _ = await requested_definition(call)
    except TailwatchError as error:
        if absent := _absent_secret(call, renamed, error):
            return await _answer(
                call, comparer, [], Diff([], 0, [NotCompared(name, call.principal, *absent)])
            )
        raise
    changes = (
        [Change(old, new), Change(renamed, None)] if old and old is not renamed else [Change(renamed, new)]
    )
    planned = [_Planned(entry_for(each, []), each) for each in changes]
    differing = [each for each in planned if each.entry.change != "changed" or each.entry.changed]
    return await _answer(call, comparer, differing, Diff([], len(planned) - len(differing), []))


def _comparer(call: Call, known: tuple[str, ...]) -> Comparer:
    given = call.request.query
    refuse_unknown(given, known)
    if not (period := parse_duration(given.get("period", _PERIOD))) or period > 2**53:
        raise TailwatchError("invalid_parameter", 'period is a duration above 0, such as "6h" or "7d"')
    return Comparer(call, period, read_limit(given, _SAMPLE, _LARGEST_SAMPLE))


async def _grants_of(call: Call, principal: str | None) -> Grants:
    """The refusal is the same whether or not another principal exists, or has such a subscription."""
    if not call.is_about(principal):
        message = "only its principal, or one with all, may compare it; name a principal to leave others out"
        raise TailwatchError("permission_denied", message)
    if principal is None:
        return EVERYTHING
    return call.grants if principal == call.principal else await call.node.access.resolve(principal)


async def _checked(call: Call, name: str, given: ProposedSubscription) -> Definition:
    grants, limits = await _grants_of(call, given.principal), call.node.settings.limits.for_queries()
    settings = SubscriptionSettings.model_construct(None, **dict(given) | {"start": read_start(given.start)})
    check = partial(check_one, Configured(name, settings, name), given.principal, grants, limits)
    is_long = may_compile_slowly(given.query, len(given.query) + len(msgspec.json.encode(given.parameters)))
    return (await call.compute(check, is_long)).definition


def _changed_sink_keys(call: Call, change: Change, proposed: dict[str, Json]) -> Iterator[str]:
    """Only a sink that the subscription already has is looked at, so no other sink's existence shows."""
    present = call.node.settings.delivery_sinks
    for name in change.old.sinks if change.old and change.new else ():
        if name in change.subject.sinks and name in present:
            for key, value in present[name].traits().items():
                if not same_json(value, proposed.get(name, {}).get(key, value)):
                    yield f"sinks.{name}.{key}"


def _absent_secret(call: Call, stored: Definition | None, error: TailwatchError) -> tuple[str, str] | None:
    """A secret parameter is never shown, so an edit that was made from a GET lacks it."""
    for name in call.node.unseal(stored) if stored and stored.sealed else ():
        if error.message.startswith(f"the parameter ${name} has no value"):
            return "secret_absent", f"give the secret parameter ${name} again; a PUT needs it too"
    return None


async def _answer(
    call: Call, comparer: Comparer, planned: list[_Planned], answer: Diff
) -> web.StreamResponse:
    planned.sort(key=lambda each: each.entry.name)
    here, elsewhere = list[_Planned](), list[_Planned]()
    for each in planned:
        if comparer.is_for_any_worker(each.change):
            (elsewhere if was_forwarded(call) else here).append(each)
        else:
            (here if comparer.is_for_this_worker(each.change) else elsewhere).append(each)
    with call.shared.queries.hold(call.principal, call.node.settings.quotas.queries):
        asking = asyncio.ensure_future(_ask_others(call, [] if was_forwarded(call) else elsewhere))
        try:
            for entry, change in here:
                answer.subscriptions.append(entry)
                if failure := await comparer.fill_in(entry, change):
                    answer.not_compared.append(failure)
            others = await asking
        finally:
            asking.cancel()
    answer.subscriptions = sorted(answer.subscriptions + others.subscriptions, key=lambda each: each.name)
    answer.not_compared += others.not_compared
    await call.audit(call.node.replica.head.global_seq)
    async with call.turn():
        call.confirm_access()
        return json_response(answer)


async def _ask_others(call: Call, planned: list[_Planned]) -> Diff:
    """Get these entries from the workers that run their views."""
    gathered, seconds = Diff([], 0, []), call.node.settings.quotas.query_time / 1000 + _PEER_MARGIN_SECONDS
    answers = msgspec.convert(await ask_peers(call, call.body_text, seconds) if planned else [], list[Diff])
    entries = {(each.name, each.principal): each for answer in answers for each in answer.subscriptions}
    failures = {(each.name, each.principal): each for answer in answers for each in answer.not_compared}
    for entry, _ in planned:
        key = entry.name, entry.principal
        gathered.subscriptions.append(entries.get(key, entry))
        if key not in entries:
            message = "the worker that runs it does not answer, or its shard is moving; ask again"
            gathered.not_compared.append(NotCompared(*key, "unavailable", message))
        elif key in failures:
            gathered.not_compared.append(failures[key])
    return gathered

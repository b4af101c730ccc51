"""`GET /v1/progress`: how far a principal's durable subscriptions have got, and their sinks.

Places are told by the log's clock, which is public. A count of entries would count hidden events.
"""

from typing import Literal

from aiohttp import web

from tailwatch.agents.host.roster import STATES
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.route import Route
from tailwatch.api.handling.warnings import warnings_field
from tailwatch.models.subscriptions import Body, QueryWarning
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.log.reading import clock_after
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.shards.sink_ledger import Lane


class SinkProgress(Body):
    """Of one subscription's deliveries only."""

    name: str
    backlog: int
    parked: int
    firing: int
    """Alerts that are not resolved."""
    failing_since: str | None
    cause: str | None
    """The receiver's last failure, while this subscription's deliveries fail."""
    paused: bool


class SubscriptionProgress(Body):
    name: str
    state: Literal["waiting", "replaying", "live", "stopped", "unknown"]
    """`unknown`, with the rest null, while its shard is moving or its worker does not answer."""
    lag_seconds: float | None
    """The wall clock, less the log's clock at the place that it has reached."""
    deliveries: int | None
    state_entries: int | None
    sinks: list[SinkProgress] | None
    reason: str | None = None
    """Only if it has stopped: why."""
    warnings: list[QueryWarning] | None = None
    """Only if there are any. Their spans are in the query as `GET /v1/subscriptions/{name}` gives it."""


class Progress(Body):
    subscriptions: list[SubscriptionProgress]


async def progress(call: Call) -> web.StreamResponse:
    await call.catch_up()
    answers = [answer for answer in (await ask_peers(call)).values() if answer]
    elsewhere = {each["name"]: each for answer in answers for each in answer["subscriptions"]}
    own = [each for each in call.node.replica.definitions.values() if each.principal == call.principal]
    own.sort(key=lambda each: each.key)
    warnings = {} if was_forwarded(call) else await call.shared.inspector.of_subscriptions(call, own)
    described = []
    for definition in own:
        found = _describe(call, definition) or elsewhere.get(definition.name)
        if found or not was_forwarded(call):
            described.append(
                (found or _unknown(definition)) | warnings_field(warnings.get(definition.key, ()))
            )
    call.confirm_access()
    return json_response({"subscriptions": described})


def _describe(call: Call, definition: Definition) -> JsonObject | None:
    replica = call.node.replica
    runner = call.host.shards.get(shard_of(definition.key, call.node.settings.shards))
    member = runner.shard.members.get(definition.key) if runner else None
    if not runner or not member or member.definition.incarnation != definition.incarnation:
        return None
    state = STATES[member.stage]
    position = (
        member.progress.position if state == "replaying" else replica.head.global_seq - runner.shard.unread
    )
    clock = clock_after(replica, min(max(position, replica.floor), replica.head.global_seq))
    return {
        "name": definition.name,
        "state": state,
        "lagSeconds": max(wall_clock() - clock, 0) / 1000 if clock and state != "stopped" else None,
        "deliveries": member.channel.seq,
        "stateEntries": member.running.space.entries if member.running else 0,
        "sinks": [_sink(call, runner, Lane(name, definition.lineage)) for name in definition.sinks],
    } | ({"reason": member.channel.stop_reason} if member.channel.stop_reason else {})


def _sink(call: Call, runner: ShardRunner, lane: Lane) -> JsonObject:
    ledger, sink = runner.store.ledger, call.node.sinks.get(lane.sink)
    owed, state = runner.store.owed_on(lane), ledger.lane_states.get(lane)
    since, failing = (
        state.failing_since if state else None,
        ledger.failing.get(lane) or (sink and sink.retries.down),
    )
    return {
        "name": lane.sink,
        "backlog": sum(each.last - each.sent for each in owed) + ledger.queue.size(lane),
        "parked": ledger.parked.size(lane),
        "firing": ledger.alerts.size(lane),
        "failingSince": format_time(since) if since else None,
        "cause": failing.cause if since and failing else sink.refusal if sink else None,
        "paused": bool(sink and sink.settings.paused),
    }


def _unknown(definition: Definition) -> JsonObject:
    nothing = dict.fromkeys(("lagSeconds", "deliveries", "stateEntries", "sinks"))
    return {"name": definition.name, "state": "unknown", **nothing}


ROUTES = (
    Route(
        "progress",
        "GET",
        "/v1/progress",
        progress,
        "The state, lag and sink health of the principal's durable subscriptions",
        gives=Progress,
    ),
)

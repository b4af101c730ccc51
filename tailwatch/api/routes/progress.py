"""`GET /v1/progress`: how far a principal's durable subscriptions and their sinks have got.

Lag is given by the log's clock, which is public. A count of entries would include hidden events.
"""

import msgspec
from aiohttp import web

from tailwatch.agents.host import roster
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers, running_here
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.warnings import as_sent, of_subscriptions
from tailwatch.api.routes.subscriptions import audit_if_anothers, own_definitions
from tailwatch.models.subscriptions import Progress, SinkProgress, SubscriptionProgress
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import Definition
from tailwatch.tables.shards.sink_ledger import Lane

routes = Routes()


@routes.add("progress", "GET", "/v1/progress", gives=Progress)
async def progress(call: Call) -> web.StreamResponse:
    """Give the state, lag and sink health of each of the principal's durable subscriptions."""
    await call.catch_up()
    answers = [msgspec.convert(each, Progress) for each in await ask_peers(call)]
    elsewhere = {each.name: each for answer in answers for each in answer.subscriptions}
    own = own_definitions(call)
    # A warning can quote a parameter, so only the owner gets any.
    warnings = (
        {} if was_forwarded(call) or call.owner != call.principal else await of_subscriptions(call, own)
    )
    described = []
    for definition in own:
        found = _on_this_worker(call, definition) or elsewhere.get(definition.name)
        if found or not was_forwarded(call):
            found = found or SubscriptionProgress(definition.name, "unknown", None, None, None, None)
            found.warnings = as_sent(warnings.get(definition.key, ()))
            described.append(found)
    await audit_if_anothers(call)
    call.confirm_access()
    return json_response(Progress(described))


def _on_this_worker(call: Call, definition: Definition) -> SubscriptionProgress | None:
    if (running := running_here(call, definition)) is None:
        return None
    runner, member = running
    state = roster.describe(call.node, definition, member.current_progress(), runner.shard.front)
    return SubscriptionProgress(
        name=definition.name,
        state=state["state"],
        lag_seconds=state["lagSeconds"],
        deliveries=member.channel.seq,
        state_entries=state["stateEntries"],
        sinks=[_sink(call, runner, Lane(name, definition.lineage)) for name in definition.sinks],
        reason=state["reason"] or None,
    )


def _sink(call: Call, runner: ShardRunner, lane: Lane) -> SinkProgress:
    ledger, sink = runner.store.ledger, call.node.sinks.get(lane.sink)
    owed, state = runner.store.owed_on(lane), ledger.lane_states.get(lane)
    since, failing = (
        state.failing_since if state else None,
        ledger.failing.get(lane) or (sink and sink.retries.down),
    )
    return SinkProgress(
        name=lane.sink,
        backlog=sum(each.last - each.sent for each in owed) + ledger.queue.size(lane),
        parked=ledger.parked.size(lane),
        firing=ledger.alerts.size(lane),
        failing_since=format_time(since) if since else None,
        cause=failing.cause if since and failing else sink.refusal if sink else None,
        paused=bool(sink and sink.settings.paused),
    )

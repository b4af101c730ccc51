"""List, resend and discard parked deliveries. Only a principal who sees everything gets those of others."""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from aiohttp import web

from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.dispatch import parking
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.resends import Resend
from tailwatch.agents.sinks.text.cloudevent import delivery_id
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.route import Routes
from tailwatch.models.base import Payload
from tailwatch.models.fates import Resent
from tailwatch.models.requests import ParkedChoice
from tailwatch.models.subscriptions import ParkedCount, ParkedDeliveries, ParkedDelivery
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.tables.shards.sink_ledger import Lane, Outgoing

PARAMETERS = ("sink", "subscription", "limit")
_LISTED, _MOST_LISTED = 1000, 10_000
_AT_ONCE = 2000
_STORE_SECONDS = 10
_OUTCOME_SECONDS, _POLL_SECONDS = 3, 0.05
routes = Routes()


@routes.add("parked.list", "GET", "/v1/parked", gives=ParkedDeliveries, parameters=PARAMETERS)
async def list_parked(call: Call) -> web.StreamResponse:
    """List the deliveries that were set aside because a sink kept failing to take them."""
    query = call.request.query
    refuse_unknown(query, PARAMETERS)
    limit = read_limit(query, _LISTED, _MOST_LISTED)
    choice = ParkedChoice(sink=query.get("sink"), subscription=query.get("subscription"))
    await call.audit_poll()
    runners, total, listed = dict(call.host.shards), 0, list[ParkedDelivery]()
    for runner in runners.values():
        for lane in _lanes(call, runner, choice):
            total += runner.store.ledger.parked.size(lane)
            places = islice(_parked_in(runner, lane), limit)
            listed = _oldest([*listed, *(_describe(call, runner, place) for place in places)], limit)
    for answer in await _from_peers(call, set(runners), None):
        theirs = msgspec.convert(answer, ParkedDeliveries)
        total, listed = total + theirs.total, _oldest(listed + theirs.parked, limit)
    if not (total or was_forwarded(call)):  # parked deliveries can outlive their owner
        call.require_known_owner()
    call.confirm_access()
    return _answer(call, set(runners), ParkedDeliveries(total, listed))


@routes.add("parked.resend", "POST", "/v1/parked/resend", takes=ParkedChoice, gives=Resent)
async def resend_parked(call: Call) -> web.StreamResponse:
    """Send parked deliveries again, and give the outcome of the first attempt."""
    runners = dict(call.host.shards)
    resends = {runner: Resend() for runner in runners.values()}
    for runner, resend in resends.items():
        runner.resends.append(resend)
    try:
        count, answers = await _take_out(call, runners, resends)
        deadline = time.monotonic() + _OUTCOME_SECONDS
        parts = [await _outcome(call, runner, resend, deadline) for runner, resend in resends.items()]
    finally:
        for runner, resend in resends.items():
            runner.resends.remove(resend)
    parts += (msgspec.convert(answer, Resent) for answer in answers)
    outcome = Resent(
        count=count,
        sent=sum(each.sent for each in parts),
        parked=sum(each.parked for each in parts),
        waiting=sum(each.waiting for each in parts),
        cause=next((each.cause for each in parts if each.cause), None),
    )
    return _answer(call, set(runners), outcome)


@routes.add("parked.discard", "POST", "/v1/parked/discard", takes=ParkedChoice, gives=ParkedCount)
async def discard_parked(call: Call) -> web.StreamResponse:
    """Give up on parked deliveries."""
    runners = dict(call.host.shards)
    count, _ = await _take_out(call, runners, {})
    return _answer(call, set(runners), ParkedCount(count))


async def _take_out(
    call: Call, runners: dict[int, ShardRunner], resends: dict[ShardRunner, Resend]
) -> tuple[int, list[Any]]:
    """Resend the chosen deliveries, or discard them if there are no `resends`, on all workers.

    Returns how many there were, and the other workers' answers.
    """
    choice = await call.body(ParkedChoice)
    call.confirm_access()
    await call.audit()
    count = 0
    for runner in runners.values():
        resend = resends.get(runner)
        for lane in [] if runner.stopped else _lanes(call, runner, choice):
            if resend and not _may_send(call, lane.sink):
                continue
            for places in _chosen(runner, lane, choice):
                if resend:
                    is_stream = call.node.sinks[lane.sink].is_stream
                    resend.queued.update(parking.send_again(runner.store.ledger, places, is_stream))
                    runner.delivered.fire()
                else:
                    parking.discard(runner.store.ledger, places)
                count += len(places)
                await _stored(runner)
    if any(runner.stopped for runner in runners.values()):
        raise _incomplete()
    answers = await _from_peers(call, set(runners), choice.model_dump_json(by_alias=True).encode())
    return count + sum(answer["count"] for answer in answers), answers


async def _outcome(call: Call, runner: ShardRunner, resend: Resend, deadline: float) -> Resent:
    """Wait until each lane has sent its messages or has failed, or until the deadline."""
    ledger, causes = runner.store.ledger, resend.causes
    lanes = {lane for lane, _ in resend.queued}
    for lane in lanes:
        if (sink := call.node.sinks.get(lane.sink)) and sink.settings.paused:
            causes[lane] = "the sink is paused"
    while not runner.stopped and time.monotonic() < deadline:
        lanes = {lane for lane, _ in resend.queued if ledger.queue.size(lane)}
        if lanes <= causes.keys():
            break
        await asyncio.sleep(_POLL_SECONDS)
    if runner.stopped:
        raise _incomplete()
    for lane in lanes - causes.keys():  # it is still backing off from an earlier failure
        sink = call.node.sinks.get(lane.sink)
        if failing := ledger.failing.get(lane) or (sink and sink.retries.down):
            causes[lane] = failing.cause
    waiting = sum(count for (lane, _), count in resend.queued.items() if ledger.queue.size(lane))
    cause = next(iter(causes.values()), None) if waiting or resend.parked else None
    return Resent(0, resend.sent, resend.parked, waiting, cause)


def _lanes(call: Call, runner: ShardRunner, choice: ParkedChoice) -> list[Lane]:
    def is_chosen(outgoing: Outgoing) -> bool:
        return call.is_about(outgoing.principal) and choice.subscription in (None, outgoing.subscription)

    lanes = parking.parked_lanes(runner.store.ledger, is_chosen)
    return [lane for lane in lanes if choice.sink in (None, lane.sink)]


def _parked_in(runner: ShardRunner, lane: Lane, start: bytes = b"") -> Iterator[parking.Place]:
    return ((lane, name, parked) for name, parked in runner.store.ledger.parked.items(lane, start))


def _may_send(call: Call, name: str) -> bool:
    sink = call.node.sinks.get(name)
    return sink is not None and (call.grants.everything or call.principal in sink.settings.principals)


def _chosen(runner: ShardRunner, lane: Lane, choice: ParkedChoice) -> Iterator[list[parking.Place]]:
    """Reads each group just before it is used, since another request may be taking deliveries out too."""
    wanted, start = None if choice.delivery_ids is None else set(choice.delivery_ids), b""
    while lot := list(islice(_parked_in(runner, lane, start), _AT_ONCE)):
        start = lot[-1][1] + b"\0"
        yield [place for place in lot if wanted is None or delivery_id(place[2].outgoing) in wanted]


async def _stored(runner: ShardRunner) -> None:
    try:
        await asyncio.wait_for(runner.checkpointed(), _STORE_SECONDS)
    except TimeoutError:
        raise _incomplete() from None
    if runner.stopped:
        raise _incomplete()


async def _from_peers(call: Call, here: set[int], body: bytes | None) -> list[Any]:
    answers = await ask_peers(call, body)
    covered = here.union(*(answer["shards"] for answer in answers))
    if not was_forwarded(call) and len(covered) < call.node.settings.shards:
        raise _incomplete()
    return answers


def _incomplete() -> TailwatchError:
    return TailwatchError("unavailable", "a shard is moving between workers, or its worker does not answer")


def _answer(call: Call, shards: set[int], body: Payload) -> web.Response:
    """The answer to another worker also lists its shards, so that the asker can tell if any are missing."""
    return json_response(
        msgspec.to_builtins(body) | {"shards": sorted(shards)} if was_forwarded(call) else body
    )


def _oldest(listed: list[ParkedDelivery], limit: int) -> list[ParkedDelivery]:
    return sorted(listed, key=lambda each: (each.made_at, each.subscription, each.seq))[:limit]


def _describe(call: Call, runner: ShardRunner, place: parking.Place) -> ParkedDelivery:
    lane, _, parked = place
    outgoing = parked.outgoing
    allowed = Checker(runner, call.grants).allowed(outgoing)
    return ParkedDelivery(
        sink=lane.sink,
        subscription=outgoing.subscription,
        principal=outgoing.principal,
        delivery_id=delivery_id(outgoing),
        seq=outgoing.seq,
        kind=outgoing.kind,
        summary=allowed.alert.summary if allowed and allowed.alert else None,
        made_at=format_time(outgoing.written_at),
        parked_at=format_time(parked.parked_at),
        cause=parked.cause,
    )

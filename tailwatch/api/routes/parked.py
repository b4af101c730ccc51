"""Parked deliveries: a principal's own, or everybody's for one who sees everything."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import Any

from aiohttp import web

from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.dispatch import parking
from tailwatch.agents.sinks.dispatch.checker import Checker
from tailwatch.agents.sinks.text.cloudevent import delivery_id
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.route import Route
from tailwatch.models.subscriptions import Body
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.tables.shards.sink_ledger import Lane, Outgoing

PARAMETERS = ("sink", "subscription", "limit")
_LISTED, _MOST_LISTED = 1000, 10_000
_AT_ONCE = 2000
_STORE_SECONDS = 10


class ParkedChoice(Body):
    """What is left out chooses all."""

    sink: str | None = None
    subscription: str | None = None
    delivery_ids: list[str] | None = None


class ParkedDelivery(Body):
    sink: str
    subscription: str
    principal: str | None
    delivery_id: str
    seq: int
    kind: str
    summary: str | None
    made_at: str
    parked_at: str
    cause: str


class ParkedDeliveries(Body):
    total: int
    parked: list[ParkedDelivery]
    """The oldest, up to `limit`."""


class ParkedCount(Body):
    count: int


async def list_parked(call: Call) -> web.StreamResponse:
    query = call.request.query
    refuse_unknown(query, PARAMETERS)
    limit = read_limit(query, _LISTED, _MOST_LISTED)
    choice = ParkedChoice(sink=query.get("sink"), subscription=query.get("subscription"))
    await call.audit()
    runners, total, listed = dict(call.host.shards), 0, list[JsonObject]()
    for runner in runners.values():
        for lane in _lanes(call, runner, choice):
            total += runner.store.ledger.parked.size(lane)
            places = islice(_parked_in(runner, lane), limit)
            listed = _oldest([*listed, *(_describe(call, runner, place) for place in places)], limit)
    for answer in await _from_peers(call, set(runners), None):
        total, listed = total + answer["total"], _oldest(listed + answer["parked"], limit)
    call.confirm_access()
    return _answer(call, set(runners), {"total": total, "parked": listed})


async def resend_parked(call: Call) -> web.StreamResponse:
    return await _take_out(call, resend=True)


async def discard_parked(call: Call) -> web.StreamResponse:
    return await _take_out(call, resend=False)


async def _take_out(call: Call, resend: bool) -> web.StreamResponse:
    choice = await call.body(ParkedChoice)
    call.confirm_access()
    await call.audit()
    runners, count = dict(call.host.shards), 0
    for runner in runners.values():
        for lane in [] if runner.stopped else _lanes(call, runner, choice):
            if resend and not _may_send(call, lane.sink):
                continue
            for places in _chosen(runner, lane, choice):
                if resend:
                    parking.send_again(runner.store.ledger, places, call.node.sinks[lane.sink].is_stream)
                else:
                    parking.discard(runner.store.ledger, places)
                count += len(places)
                await _stored(runner)
    if any(runner.stopped for runner in runners.values()):
        raise _incomplete()
    answers = await _from_peers(call, set(runners), choice.model_dump_json(by_alias=True).encode())
    return _answer(call, set(runners), {"count": count + sum(answer["count"] for answer in answers)})


def _lanes(call: Call, runner: ShardRunner, choice: ParkedChoice) -> list[Lane]:
    def is_chosen(outgoing: Outgoing) -> bool:
        is_own = call.grants.everything or outgoing.principal == call.principal
        return is_own and choice.subscription in (None, outgoing.subscription)

    lanes = parking.parked_lanes(runner.store.ledger, is_chosen)
    return [lane for lane in lanes if choice.sink in (None, lane.sink)]


def _parked_in(runner: ShardRunner, lane: Lane, start: bytes = b"") -> Iterator[parking.Place]:
    return ((lane, name, parked) for name, parked in runner.store.ledger.parked.items(lane, start))


def _may_send(call: Call, name: str) -> bool:
    sink = call.node.sinks.get(name)
    return sink is not None and (call.grants.everything or call.principal in sink.settings.principals)


def _chosen(runner: ShardRunner, lane: Lane, choice: ParkedChoice) -> Iterator[list[parking.Place]]:
    """Each lot is read just before it is used, since another request may be at work too."""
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
    answers = [answer for answer in (await ask_peers(call, body)).values() if answer]
    covered = here.union(*(answer["shards"] for answer in answers))
    if not was_forwarded(call) and len(covered) < call.node.settings.shards:
        raise _incomplete()
    return answers


def _incomplete() -> TailwatchError:
    return TailwatchError("unavailable", "a shard is moving between workers, or its worker does not answer")


def _answer(call: Call, shards: set[int], body: JsonObject) -> web.Response:
    return json_response(body | {"shards": sorted(shards)} if was_forwarded(call) else body)


def _oldest(listed: list[JsonObject], limit: int) -> list[JsonObject]:
    return sorted(listed, key=lambda each: (each["madeAt"], each["subscription"], each["seq"]))[:limit]


def _describe(call: Call, runner: ShardRunner, place: parking.Place) -> JsonObject:
    lane, _, parked = place
    outgoing = parked.outgoing
    allowed = Checker(runner, call.grants).allowed(outgoing)
    return {
        "sink": lane.sink,
        "subscription": outgoing.subscription,
        "principal": outgoing.principal,
        "deliveryId": delivery_id(outgoing),
        "seq": outgoing.seq,
        "kind": outgoing.kind,
        "summary": allowed.alert.summary if allowed and allowed.alert else None,
        "madeAt": format_time(outgoing.written_at),
        "parkedAt": format_time(parked.parked_at),
        "cause": parked.cause,
    }


ROUTES = (
    Route(
        "parked.list",
        "GET",
        "/v1/parked",
        list_parked,
        "Deliveries that a sink finally failed to take",
        gives=ParkedDeliveries,
        parameters=PARAMETERS,
    ),
    Route(
        "parked.resend",
        "POST",
        "/v1/parked/resend",
        resend_parked,
        "Send parked deliveries again",
        ParkedChoice,
        ParkedCount,
    ),
    Route(
        "parked.discard",
        "POST",
        "/v1/parked/discard",
        discard_parked,
        "Give up on parked deliveries",
        ParkedChoice,
        ParkedCount,
    ),
)

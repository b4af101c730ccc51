"""`POST /v1/resources/history`: one resource's events, newest first, by the index and not by a scan."""

import os
import time
from collections.abc import Iterator
from heapq import merge

from aiohttp import web

from agents.http.call import Call
from agents.http.errors import encode, json_response
from agents.http.models import Body, Cursor, Freshness, Json, PageRequest
from agents.http.paging import check_size, open_page, require_indexes
from agents.http.resume_models import Id
from agents.http.route import Route
from pipeline.cursors import SALT_BYTES, Cursors, PageMark
from pipeline.entries import Event, JsonObject, Resource
from pipeline.errors import TailwatchError
from pipeline.language.fields import event_row, resource_json
from pipeline.subscription import as_seen_by
from pipeline.times import format_duration

_EVENTS_A_TURN = 16


class HistoryRequest(Body):
    id: Id
    page: PageRequest | None = None
    freshness: Freshness | None = None


class ResourceHistory(Body):
    resource: Json | None
    """As it is now. Null if it is deleted, unknown or hidden."""
    events: list[Json]
    """Rows as `from events` gives them, newest first."""
    next_cursor: Cursor | None


async def history(call: Call) -> web.StreamResponse:
    body, node = await call.body(HistoryRequest), call.node
    wanted = body.page or PageRequest()
    check_size(call, wanted)
    keys = [Resource(body.id, is_session=is_session).key() for is_session in (False, True)]
    cursors = Cursors(
        lambda: node.keyring, encode(["history", call.principal, body.id]), call.grants.digest()
    )
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        await call.freshen(body.freshness)
        as_of = node.replica.head.seq
        position = as_of if wanted.cursor is None else (await open_page(call, cursors, wanted.cursor)).as_of
        require_indexes(call, node.generation)
        present = _present(call, keys)
        found = await _visible(call, keys, position, wanted.size + 1)
    await call.audit(as_of)
    call.confirm_access()
    following = PageMark(0, found[-1].seq) if len(found) > wanted.size else None
    return json_response(
        {
            "resource": present,
            "events": [event_row(event) for event in found[: wanted.size]],
            "nextCursor": following and cursors.seal(following, os.urandom(SALT_BYTES)),
        }
    )


def _present(call: Call, keys: list[bytes]) -> JsonObject | None:
    for key in keys:
        resource, _ = call.node.replica.resource(key)
        if resource and call.grants.allow(resource.workspace_id, resource.type):
            return resource_json(resource)
    return None


async def _visible(call: Call, keys: list[bytes], position: int, count: int) -> list[Event]:
    """Bounded by time, like a one-off query. A bound on what it reads would count hidden events."""
    allowed, generation = call.node.settings.quotas.query_time, call.node.generation
    deadline, found = time.monotonic() + allowed / 1000, list[Event]()
    newest_first = merge(*(_events_of(call, key, position) for key in keys), key=lambda event: -event.seq)
    for read, event in enumerate(newest_first, 1):
        if not event.seeded and (seen := as_seen_by(call.grants, event)):
            found.append(seen)
            if len(found) == count:
                break
        if read % _EVENTS_A_TURN == 0:
            if time.monotonic() > deadline:
                raise TailwatchError(
                    "resource_limit", f"the search took longer than {format_duration(allowed)}"
                )
            await call.shared.take_turn()
            require_indexes(call, generation)
    return found


def _events_of(call: Call, key: bytes, position: int) -> Iterator[Event]:
    while events := call.node.replica.events_of(key, position, _EVENTS_A_TURN):
        yield from events
        position = events[-1].seq - 1


ROUTES = (
    Route(
        "resources.history",
        "POST",
        "/v1/resources/history",
        history,
        "One resource, and a page of its events",
        HistoryRequest,
        ResourceHistory,
    ),
)

"""`POST /v1/resources/history`: one resource's events, newest first, by the index and not by a scan."""

import os

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.paging import check_size, open_page, require_indexes
from tailwatch.api.handling.past_events import past_events
from tailwatch.api.handling.route import Route
from tailwatch.models.resume import Id
from tailwatch.models.subscriptions import Body, Cursor, Freshness, Json, PageRequest
from tailwatch.pipeline.ad_hoc.cursors import SALT_BYTES, Cursors, PageMark
from tailwatch.pipeline.ad_hoc.first_rows import PAGE_BYTES
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.language.expressions.fields import event_row, resource_json
from tailwatch.pipeline.log.entries import Event, JsonObject, Resource
from tailwatch.tables.storage.memory import weight_of_rows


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
        as_of = node.replica.head.global_seq
        position = as_of if wanted.cursor is None else (await open_page(call, cursors, wanted.cursor)).as_of
        require_indexes(call, node.generation)
        present = _present(call, keys)
        found, following = await _visible(call, keys, position, wanted.size)
    await call.audit(as_of)
    call.confirm_access()
    return json_response(
        {
            "resource": present,
            "events": [event_row(event) for event in found],
            "nextCursor": following and cursors.seal(following, os.urandom(SALT_BYTES)),
        }
    )


def _present(call: Call, keys: list[bytes]) -> JsonObject | None:
    found = (call.node.replica.visible_resource(key, call.grants) for key in keys)
    return next((resource_json(resource) for resource in found if resource), None)


async def _visible(
    call: Call, keys: list[bytes], position: int, count: int
) -> tuple[list[Event], PageMark | None]:
    """A page, which is full by its count or by its bytes, and where the next begins."""
    found, size = list[Event](), 0
    async for event in past_events(call, keys, position):
        found.append(event)
        if len(found) > count or size >= PAGE_BYTES:
            return found[:-1], PageMark(0, event.global_seq)
        size += size_of(event_row(event))
        call.claim.resize(weight_of_rows(len(found), size))
    return found, None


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

"""`POST /v1/resources/history`: one resource's events, newest first, read through an index."""

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.paging import check_size, next_cursor, open_page, require_indexes
from tailwatch.api.handling.past_events import past_events
from tailwatch.api.handling.route import Routes
from tailwatch.models.queries import ResourceHistory
from tailwatch.models.requests import HistoryRequest, PageRequest
from tailwatch.pipeline.ad_hoc.cursors import Cursors, PageMark
from tailwatch.pipeline.ad_hoc.first_rows import PAGE_BYTES
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.language.expressions.fields import event_row, resource_json
from tailwatch.pipeline.log.entries import Event, JsonObject, resource_keys
from tailwatch.tables.storage.memory import weight_of_rows

routes = Routes()


@routes.add("resources.history", "POST", "/v1/resources/history", takes=HistoryRequest, gives=ResourceHistory)
async def history(call: Call) -> web.StreamResponse:
    """Give one resource, and a page of its events."""
    body, node = await call.body(HistoryRequest), call.node
    wanted = body.page or PageRequest()
    check_size(call, wanted)
    keys = resource_keys(body.id)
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
    cursor = next_cursor(cursors, following)
    return json_response(ResourceHistory(present, [event_row(event) for event in found], cursor))


def _present(call: Call, keys: list[bytes]) -> JsonObject | None:
    found = (call.node.replica.visible_resource(key, call.grants) for key in keys)
    return next((resource_json(resource) for resource in found if resource), None)


async def _visible(
    call: Call, keys: list[bytes], position: int, count: int
) -> tuple[list[Event], PageMark | None]:
    """One page of events, limited by count and by bytes, and the place where the next page begins."""
    found, size = list[Event](), 0
    async for event in past_events(call, keys, position):
        found.append(event)
        if len(found) > count or size >= PAGE_BYTES:
            return found[:-1], PageMark(0, event.global_seq)
        size += size_of(event_row(event))
        call.claim.resize(weight_of_rows(len(found), size))
    return found, None

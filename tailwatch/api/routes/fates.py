"""What became of a subscription's deliveries at each sink."""

from aiohttp import web

from tailwatch.agents.host.shards.fate_reader import FateReader
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.route import Routes
from tailwatch.api.routes.subscriptions import find
from tailwatch.models.fates import FatesPage
from tailwatch.pipeline.ad_hoc.cursors import Cursors, DeliveryMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.shards.shard import shard_of

PARAMETERS = ("key", "resource", "limit", "cursor")
_LISTED, _MOST_LISTED = 50, 1000
routes = Routes()


@routes.add("fates.list", "GET", "/v1/subscriptions/{name}/fates", gives=FatesPage, parameters=PARAMETERS)
async def list_fates(call: Call) -> web.StreamResponse:
    """List a durable subscription's recent deliveries, newest first, with their times and fates."""
    query, node = call.request.query, call.node
    refuse_unknown(query, PARAMETERS)
    limit, definition = read_limit(query, _LISTED, _MOST_LISTED), await find(call, or_anothers=True)
    key, resource = (
        query[name].encode(errors="replace").decode() if name in query else None
        for name in ("key", "resource")
    )
    if key is not None and resource is not None:
        raise TailwatchError("invalid_parameter", "give either key or resource, not both")
    asked = encode(["fates", call.principal, definition.key, key, resource])
    cursors = Cursors(lambda: node.keyring, asked, call.grants.digest())
    place = cursors.open(query["cursor"], DeliveryMark)[0] if "cursor" in query else None
    page: object
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        if runner := call.host.shards.get(shard_of(definition.key, node.settings.shards)):
            reader = FateReader(node, runner, definition, call.grants, key, resource)
            reader.place = place
            found = await reader.read(limit, call.turn)
            page = FatesPage(found, cursors.seal(reader.place) if reader.place else None)
        elif was_forwarded(call):
            return json_response({})
        elif answers := await ask_peers(call):
            page = answers[0]
        else:
            raise TailwatchError("unavailable", "the subscription is moving, or its worker does not answer")
    await call.audit_poll()
    call.confirm_access()
    return json_response(page)

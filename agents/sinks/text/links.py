"""The link that opens an alert in the console."""

from urllib.parse import quote, urlencode

import msgspec

from tailwatch.pipeline.output.deliveries import VIEW_KINDS, decode_delivery
from tailwatch.tables.shards.sink_ledger import Outgoing

_LONGEST_QUERY = 1500


def link_to(outgoing: Outgoing, base_url: str | None) -> str | None:
    """Link to a view's row by its key, to an event by its delivery id, and otherwise to the subscription."""
    if not base_url:
        return None
    delivery = decode_delivery(outgoing.delivery)
    place = {"name": outgoing.subscription} | ({"owner": outgoing.principal} if outgoing.principal else {})
    row = {}
    if delivery.kind in VIEW_KINDS:
        row = {"key": msgspec.json.encode(delivery.key).decode()}
    elif delivery.kind in ("row", "late"):
        row = {"delivery": delivery.delivery_id}
    query = urlencode(place | row, quote_via=quote)
    if len(query) > _LONGEST_QUERY:
        query = urlencode(place, quote_via=quote)
    return f"{base_url}/console/#/subscription?{query}"

"""The methods that tell what became of deliveries at their sinks."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from tailwatch.client.pauses import path_below
from tailwatch.client.transport import Request, Transport, encode
from tailwatch.models.fates import DeliveryFates, FatesPage, Resent


class Fates:
    """Reads the fates of deliveries, as `Client.fates`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(
        self, subscription: str, *, key: str | None = None, resource: str | None = None, page_size: int = 50
    ) -> Iterator[DeliveryFates]:
        """The retained deliveries, newest first, perhaps of only one view key or one resource.

        Pages are fetched as they are needed.
        """
        cursor = None
        while True:
            page = self.page(subscription, key=key, resource=resource, page_size=page_size, cursor=cursor)
            yield from page.deliveries
            if (cursor := page.next_cursor) is None:
                return

    def page(
        self,
        subscription: str,
        *,
        key: str | None = None,
        resource: str | None = None,
        page_size: int = 50,
        cursor: str | None = None,
    ) -> FatesPage:
        given = {"key": key, "resource": resource, "limit": page_size, "cursor": cursor}
        query = urlencode(
            {name: value for name, value in given.items() if value is not None}, errors="replace"
        )
        return self._transport.call(Request("GET", path_below(subscription, f"fates?{query}")), FatesPage)

    def resend(
        self,
        *,
        sink: str | None = None,
        subscription: str | None = None,
        delivery_ids: Sequence[str] | None = None,
    ) -> Resent:
        """Send parked deliveries again, like `Client.resend_parked`, and give the outcome."""
        choice = {"sink": sink, "subscription": subscription, "deliveryIds": delivery_ids}
        return self._transport.call(Request("POST", "/v1/parked/resend", encode(choice)), Resent)

"""What is firing."""

from collections.abc import Iterator
from urllib.parse import urlencode

from tailwatch.client.errors import ApiError
from tailwatch.client.transport import Request, Transport
from tailwatch.models.alerts import AlertCounts, AlertPage, OpenAlert


class Alerts:
    """Lists the firing and pending alerts, the most severe first, as `Client.alerts`.

    `state` is "firing" or "pending". `severity` may name several, with commas between them.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def page(
        self,
        *,
        subscription: str | None = None,
        state: str | None = None,
        severity: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> AlertPage:
        """One page. Check its `complete` before you conclude that something is not firing."""
        asked = {
            "subscription": subscription,
            "state": state,
            "severity": severity,
            "limit": limit,
            "cursor": cursor,
        }
        given = {name: value for name, value in asked.items() if value is not None}
        return self._transport.call(
            Request("GET", f"/v1/alerts?{urlencode(given, errors='replace')}"), AlertPage
        )

    def counts(
        self, *, subscription: str | None = None, state: str | None = None, severity: str | None = None
    ) -> AlertCounts:
        return self.page(subscription=subscription, state=state, severity=severity, limit=0).counts

    def list(
        self, *, subscription: str | None = None, state: str | None = None, severity: str | None = None
    ) -> Iterator[OpenAlert]:
        """All the alerts. If a subscription could not be read, it raises `unavailable` after the others'."""
        cursor, missing = None, None
        while True:
            page = self.page(subscription=subscription, state=state, severity=severity, cursor=cursor)
            yield from page.alerts
            missing = missing or next(iter(page.incomplete), None)
            if (cursor := page.next_cursor) is None:
                break
        if missing:
            message = f"more may be firing, as {missing.subscription!r} cannot be read: {missing.message}"
            raise ApiError("unavailable", message, missing.reason not in ("stopped", "too_large"))

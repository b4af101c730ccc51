"""A method for each route that lists, adds or ends a subscription's pauses."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from types import NoneType
from urllib.parse import quote

from tailwatch.client.errors import ApiError
from tailwatch.client.transport import Request, Transport, encode
from tailwatch.models.pauses import Pause, PauseList


class Pauses:
    """Sets maintenance windows and other pauses, as `Client.pauses`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def add(
        self,
        subscription: str,
        *,
        start: str | datetime | None = None,
        until: str | datetime | None = None,
        duration: str | timedelta | None = None,
        labels: Mapping[str, str] | None = None,
        comment: str | None = None,
    ) -> Pause:
        """Hold back the alerts that have all these labels. By default that begins now, and has no end."""
        body = {
            "from": start.isoformat() if isinstance(start, datetime) else start,
            "until": until.isoformat() if isinstance(until, datetime) else until,
            "for": f"{duration // timedelta(milliseconds=1)}ms"
            if isinstance(duration, timedelta)
            else duration,
            "labels": dict(labels or {}),
            "comment": comment,
        }
        return self._transport.call(Request("POST", path_below(subscription, "pauses"), encode(body)), Pause)

    def list(self, subscription: str) -> list[Pause]:
        """The pauses that are in force or still to come."""
        return self._transport.call(Request("GET", path_below(subscription, "pauses")), PauseList).pauses

    def end(self, subscription: str, pause_id: str) -> None:
        """End a pause, or cancel it before it begins."""
        if not pause_id:
            raise ApiError("invalid_parameter", "a pause's id may not be empty")
        path = path_below(subscription, f"pauses/{quote(pause_id, safe='', errors='replace')}")
        # If it had succeeded and were sent again, it would be answered with not_found.
        self._transport.call(Request("DELETE", path), NoneType, repeatable=False)


def path_below(subscription: str, rest: str) -> str:
    if not subscription:
        raise ApiError("invalid_parameter", "a subscription's name may not be empty")
    return f"/v1/subscriptions/{quote(subscription, safe='', errors='replace')}/{rest}"

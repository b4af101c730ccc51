"""The client, with a method for each route."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from types import NoneType
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote, urlencode

from tailwatch.client.admin import Admin
from tailwatch.client.alerts import Alerts
from tailwatch.client.dead_letters import DeadLetters
from tailwatch.client.errors import ApiError, QueryWarning
from tailwatch.client.fates import Fates
from tailwatch.client.insights import Insights
from tailwatch.client.pauses import Pauses
from tailwatch.client.rules import Rules
from tailwatch.client.stream import Stream
from tailwatch.client.transport import OnRetry, Request, Token, Transport, encode
from tailwatch.models.base import Json
from tailwatch.models.queries import Explanation, Page
from tailwatch.models.records import Appended, Reconciled, Seeded, StoredResources
from tailwatch.models.service import Capabilities
from tailwatch.models.subscriptions import (
    ParkedCount,
    ParkedDeliveries,
    Progress,
    Subscription,
    SubscriptionProgress,
    Subscriptions,
)
from tailwatch.models.why import Why
from tailwatch.resume.descriptor import Descriptor

T = TypeVar("T")
Query = str | Mapping[str, Any]
"""SessionQL, or a JSON plan."""
Parameters = Mapping[str, Any] | None


class Client:
    """A client of one Tailwatch installation. Threads may share it. It holds no connection between calls."""

    def __init__(
        self,
        url: str | Sequence[str],
        token: Token,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = 120,
        retry_for: float = 30,
        on_retry: OnRetry | None = None,
        principal: str | None = None,
    ) -> None:
        """A callable `token` is called before each request. Times are in seconds.

        A retryable failure is tried again at the next URL, for up to `retry_for`. A stream that has begun and
        follows the log never gives up.

        With `principal`, the client acts for that team. An operator can also name any other principal, to
        look at its subscriptions and pause them.
        """
        urls = [url] if isinstance(url, str) else url
        self._use(Transport(urls, token, ca_file, timeout, retry_for, on_retry, principal))

    def acting_for(self, principal: str | None) -> Self:
        """A client like this one, but with another `principal`."""
        other, transport = copy(self), copy(self._transport)
        transport.principal = principal
        other._use(transport)
        return other

    def _use(self, transport: Transport) -> None:
        self._transport = transport
        self.insights = Insights(self._transport)
        self.alerts = Alerts(self._transport)
        self.rules = Rules(self._transport)
        self.pauses = Pauses(self._transport)
        self.fates = Fates(self._transport)
        self.admin = Admin(self._transport)
        self.dead_letters = DeadLetters(self._transport)

    def subscribe(
        self,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        start: str | datetime = "earliest",
        cursor: str | None = None,
        wait: float | None = None,
        follow: bool = True,
        silence: float | None = None,
        include_time: bool = False,
    ) -> Stream:
        """Stream a query's deliveries: replay the past, then follow the log unless `follow` is false.

        The stream reconnects after `silence` seconds without an event, by default three missed keep-alives.
        With `include_time`, each delivery is a `TimedDelivery`.
        """
        body = _query_body(query, parameters, secret_parameters, wait) | {"start": start}
        body |= {"includeTime": True} if include_time else {}

        def request(cursor: str | None) -> Request:
            return Request("POST", "/v1/subscribe", encode(body | {"cursor": cursor}))

        return Stream(self._transport, request, cursor, follow, silence, is_timed=include_time)

    def deliveries(
        self,
        name: str,
        *,
        start: Literal["earliest", "now"] = "earliest",
        cursor: str | None = None,
        follow: bool = True,
        silence: float | None = None,
        include_time: bool = False,
    ) -> Stream:
        """Stream the deliveries of a durable subscription. The stream goes on through changes of grants.

        With `include_time`, each is a `TimedDelivery`.
        """

        def request(cursor: str | None) -> Request:
            place = {"start": start} if cursor is None else {"cursor": cursor}
            place |= {"includeTime": "true"} if include_time else {}
            return Request("GET", f"{_path_of(name)}/deliveries?{urlencode(place, errors='replace')}")

        return Stream(
            self._transport, request, cursor, follow, silence, is_durable=True, is_timed=include_time
        )

    def query(
        self,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        page_size: int = 100,
        wait: float | None = None,
        as_of: str | datetime | None = None,
    ) -> Iterator[Json]:
        """Run a one-off query, now or `as_of` an earlier time, and give its rows. Pages are fetched as
        needed.

        Each of the server's warnings is issued as a `QueryWarning`.
        """
        for page in self.pages(
            query,
            parameters,
            secret_parameters=secret_parameters,
            page_size=page_size,
            wait=wait,
            as_of=as_of,
        ):
            for each in page.warnings:
                warnings.warn(QueryWarning(each.code, each.message, each.span), stacklevel=2)
            yield from page.rows

    def pages(
        self,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        page_size: int = 100,
        wait: float | None = None,
        cursor: str | None = None,
        as_of: str | datetime | None = None,
    ) -> Iterator[Page]:
        """Run a one-off query, and give its pages. The worker may take `wait` seconds to catch up first."""
        body = _query_body(query, parameters, secret_parameters, wait)
        body |= {} if as_of is None else {"asOf": as_of}
        while True:
            page = self.call(
                "POST", "/v1/query", Page, body | {"page": {"size": page_size, "cursor": cursor}}
            )
            yield page
            if (cursor := page.next_cursor) is None:
                return

    def explain(
        self,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        mode: Literal["subscription", "batch"] | None = None,
    ) -> Explanation:
        body = _query_body(query, parameters, secret_parameters) | {"mode": mode}
        return self.call("POST", "/v1/explain", Explanation, body)

    def put_subscription(
        self,
        name: str,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        start: str | datetime = "now",
        sinks: Sequence[str] = (),
        alert: Mapping[str, Any] | None = None,
    ) -> Subscription:
        body = _query_body(query, parameters, secret_parameters) | {
            "start": start,
            "sinks": sinks,
            "alert": alert,
        }
        return self.call("PUT", _path_of(name), Subscription, body)

    def get_subscription(self, name: str) -> Subscription:
        return self.call("GET", _path_of(name), Subscription)

    def list_subscriptions(self) -> list[Subscription]:
        return self.call("GET", "/v1/subscriptions", Subscriptions).subscriptions

    def why(self, name: str, resource_id: str, *, as_of: str | datetime | None = None) -> Why:
        """Say why a subscription did or did not fire for a resource, now or at an earlier time."""
        return self.call("POST", f"{_path_of(name)}/why", Why, {"id": resource_id, "asOf": as_of})

    def progress(self) -> list[SubscriptionProgress]:
        """The state of each of the principal's durable subscriptions, with its warnings."""
        return self.call("GET", "/v1/progress", Progress).subscriptions

    def delete_subscription(self, name: str) -> None:
        self.call("DELETE", _path_of(name), NoneType, repeatable=False)

    def pause_subscription(self, name: str, duration: str | timedelta | None = None) -> Subscription:
        text = _in_milliseconds(duration) if isinstance(duration, timedelta) else duration
        return self.call("PUT", f"{_path_of(name)}/pause", Subscription, {"for": text})

    def unpause_subscription(self, name: str) -> Subscription:
        return self.call("DELETE", f"{_path_of(name)}/pause", Subscription)

    def list_parked(
        self, *, sink: str | None = None, subscription: str | None = None, limit: int = 1000
    ) -> ParkedDeliveries:
        choice = {"sink": sink, "subscription": subscription, "limit": limit}
        given = {name: value for name, value in choice.items() if value is not None}
        return self.call("GET", f"/v1/parked?{urlencode(given, errors='replace')}", ParkedDeliveries)

    def resend_parked(
        self,
        *,
        sink: str | None = None,
        subscription: str | None = None,
        delivery_ids: Sequence[str] | None = None,
    ) -> int:
        choice = {"sink": sink, "subscription": subscription, "deliveryIds": delivery_ids}
        return self.call("POST", "/v1/parked/resend", ParkedCount, choice).count

    def discard_parked(
        self,
        *,
        sink: str | None = None,
        subscription: str | None = None,
        delivery_ids: Sequence[str] | None = None,
    ) -> int:
        choice = {"sink": sink, "subscription": subscription, "deliveryIds": delivery_ids}
        return self.call("POST", "/v1/parked/discard", ParkedCount, choice).count

    def append(self, events: bytes | Iterable[Mapping[str, Any]], source: str | None = None) -> Appended:
        """Append events or dumped records, or the bytes of a file that `tailwatch query` could read.

        `source` names the declared source of the bare values.
        """
        path = "/v1/events" if source is None else f"/v1/events?source={quote(source, safe='')}"
        return self._transport.call(_posting_lines(path, events), Appended, repeatable=False)

    def seed(self, resources: bytes | Iterable[Mapping[str, Any]]) -> Seeded:
        """Add the resources of an export that the log lacks: up to 5,000 and 16 MiB in one call."""
        return self._transport.call(_posting_lines("/v1/seed", resources), Seeded, repeatable=True)

    def stored_resources(self, start: str | None = None) -> StoredResources:
        """A page of the ids of Kessel's live resources. `start` is the `next` of the page before."""
        return self.call("GET", f"/v1/seed/stored?{urlencode({'start': start or ''})}", StoredResources)

    def reconcile(
        self,
        resources: bytes | Iterable[Mapping[str, Any]],
        *,
        as_of: str | datetime,
        position: int,
        apply: bool = False,
    ) -> Reconciled:
        """Say how some resources of an export change the stored ones, and with `apply` change them.

        `{"absent": ID}` stands for one that the export lacks. `as_of` is when the export was begun, and
        `position` is what `stored_resources` gave before that.
        """
        time = as_of if isinstance(as_of, str) else as_of.isoformat()
        options = urlencode({"asOf": time, "position": position, "apply": str(apply).lower()})
        request = _posting_lines(f"/v1/seed/reconcile?{options}", resources)
        return self._transport.call(request, Reconciled, repeatable=True)

    def describe_resume(self, session_id: str, event_id: str | None = None) -> Descriptor:
        """Say how a session can be resumed on the server's machine.

        `tailwatch.resume.native.checked` checks the answer against this machine.
        """
        body = {"sessionId": session_id, "match": None if event_id is None else {"eventId": event_id}}
        return self.call("POST", "/v1/resume/describe", Descriptor, body)

    def capabilities(self) -> Capabilities:
        return self.call("GET", "/v1/capabilities", Capabilities)

    def call(
        self, method: str, path: str, gives: type[T], body: Json | None = None, *, repeatable: bool = True
    ) -> T:
        """Call any JSON route. Unless it is `repeatable`, it is not retried once it may have taken effect."""
        request = Request(method, path, None if body is None else encode(body))
        return self._transport.call(request, gives, repeatable)


def _posting_lines(path: str, values: bytes | Iterable[Mapping[str, Any]]) -> Request:
    body = values if isinstance(values, bytes) else b"".join(encode(each) + b"\n" for each in values)
    return Request("POST", path, body, "application/x-ndjson")


def _query_body(query: Query, parameters: Parameters, secrets: Parameters, wait: float | None = None) -> Json:
    return {
        "query": {"sessionql": query} if isinstance(query, str) else {"plan": dict(query)},
        "parameters": _bindings(parameters),
        "secretParameters": _bindings(secrets),
        "freshness": None if wait is None else {"kind": "wait", "timeoutMs": round(wait * 1000)},
    }


def _bindings(parameters: Parameters) -> Json:
    return {name: _binding(value) for name, value in (parameters or {}).items()}


def _binding(value: Any) -> Any:
    if isinstance(value, timedelta):
        return {"duration": _in_milliseconds(value)}
    return {"timestamp": value} if isinstance(value, datetime) else value


def _in_milliseconds(duration: timedelta) -> str:
    return f"{duration // timedelta(milliseconds=1)}ms"


def _path_of(name: str) -> str:
    if not name:
        raise ApiError("invalid_parameter", "a subscription's name may not be empty")
    return f"/v1/subscriptions/{quote(name, safe='')}"

"""A method for each route."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from types import NoneType
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlencode

from tailwatch.client.admin import Admin
from tailwatch.client.connection import Request, encode
from tailwatch.client.dead_letters import DeadLetters
from tailwatch.client.errors import ApiError, QueryWarning
from tailwatch.client.insights import Insights
from tailwatch.client.results import (
    Appended,
    Capabilities,
    Count,
    Explanation,
    Json,
    Page,
    Parked,
    Progress,
    Seeded,
    Subscription,
    SubscriptionProgress,
    Subscriptions,
)
from tailwatch.client.stream import Stream
from tailwatch.client.transport import OnRetry, Token, Transport
from tailwatch.resume.descriptor import Descriptor

T = TypeVar("T")
Query = str | Mapping[str, Any]
"""SessionQL, or a JSON plan."""
Parameters = Mapping[str, Any] | None


class Client:
    """Threads may share one. It holds no connection between calls."""

    def __init__(
        self,
        url: str | Sequence[str],
        token: Token,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        timeout: float = 120,
        retry_for: float = 30,
        on_retry: OnRetry | None = None,
    ) -> None:
        """A callable `token` is asked before each request. Times are in seconds.

        A retryable failure is tried again, at the next URL, for `retry_for`; by a stream that has begun and
        follows the tail, for ever.
        """
        urls = [url] if isinstance(url, str) else url
        self._transport = Transport(urls, token, ca_file, timeout, retry_for, on_retry)
        self.insights = Insights(self._transport)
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
    ) -> Stream:
        """Replay, then tail. It reconnects after `silence`, by default three missed keep-alives."""
        body = _asking(query, parameters, secret_parameters, wait) | {"start": start}

        def request(cursor: str | None) -> Request:
            return Request("POST", "/v1/subscribe", encode(body | {"cursor": cursor}))

        return Stream(self._transport, request, cursor, follow, silence)

    def deliveries(
        self,
        name: str,
        *,
        start: Literal["earliest", "now"] = "earliest",
        cursor: str | None = None,
        follow: bool = True,
        silence: float | None = None,
    ) -> Stream:
        """A durable subscription's stream."""

        def request(cursor: str | None) -> Request:
            place = {"start": start} if cursor is None else {"cursor": cursor}
            return Request("GET", f"{_path_of(name)}/deliveries?{urlencode(place, errors='replace')}")

        return Stream(self._transport, request, cursor, follow, silence)

    def query(
        self,
        query: Query,
        parameters: Parameters = None,
        *,
        secret_parameters: Parameters = None,
        page_size: int = 100,
        wait: float | None = None,
    ) -> Iterator[Json]:
        """The rows of all pages, which are fetched as they are needed.

        Rows have no place for the server's warnings, so each is issued as a QueryWarning.
        """
        for page in self.pages(
            query, parameters, secret_parameters=secret_parameters, page_size=page_size, wait=wait
        ):
            for caution in page.warnings:
                warnings.warn(QueryWarning(caution.code, caution.message, caution.span), stacklevel=2)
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
    ) -> Iterator[Page]:
        """With `wait`, the worker may take that long to reach the end of the log first."""
        body = _asking(query, parameters, secret_parameters, wait)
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
        body = _asking(query, parameters, secret_parameters) | {"mode": mode}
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
        body = _asking(query, parameters, secret_parameters) | {
            "start": start,
            "sinks": sinks,
            "alert": alert,
        }
        return self.call("PUT", _path_of(name), Subscription, body)

    def get_subscription(self, name: str) -> Subscription:
        return self.call("GET", _path_of(name), Subscription)

    def list_subscriptions(self) -> list[Subscription]:
        return self.call("GET", "/v1/subscriptions", Subscriptions).subscriptions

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
    ) -> Parked:
        choice = {"sink": sink, "subscription": subscription, "limit": limit}
        given = {name: value for name, value in choice.items() if value is not None}
        return self.call("GET", f"/v1/parked?{urlencode(given, errors='replace')}", Parked)

    def resend_parked(
        self,
        *,
        sink: str | None = None,
        subscription: str | None = None,
        delivery_ids: Sequence[str] | None = None,
    ) -> int:
        choice = {"sink": sink, "subscription": subscription, "deliveryIds": delivery_ids}
        return self.call("POST", "/v1/parked/resend", Count, choice).count

    def discard_parked(
        self,
        *,
        sink: str | None = None,
        subscription: str | None = None,
        delivery_ids: Sequence[str] | None = None,
    ) -> int:
        choice = {"sink": sink, "subscription": subscription, "deliveryIds": delivery_ids}
        return self.call("POST", "/v1/parked/discard", Count, choice).count

    def append(self, events: bytes | Iterable[Mapping[str, Any]]) -> Appended:
        """Events or dumped records, or the bytes of a file that `tailwatch query` could read."""
        return self._transport.call(_posting_lines("/v1/events", events), Appended, repeatable=False)

    def seed(self, resources: bytes | Iterable[Mapping[str, Any]]) -> Seeded:
        """Up to 5,000 resources of an export, and 16 MiB."""
        return self._transport.call(_posting_lines("/v1/seed", resources), Seeded, repeatable=True)

    def describe_resume(self, session_id: str, event_id: str | None = None) -> Descriptor:
        """As the server's machine has it. `tailwatch.resume.native.checked` looks on this one."""
        body = {"sessionId": session_id, "match": None if event_id is None else {"eventId": event_id}}
        return self.call("POST", "/v1/resume/describe", Descriptor, body)

    def capabilities(self) -> Capabilities:
        return self.call("GET", "/v1/capabilities", Capabilities)

    def call(
        self, method: str, path: str, gives: type[T], body: Json | None = None, *, repeatable: bool = True
    ) -> T:
        """Any JSON route. Unless it is `repeatable`, it is not sent again once it may have taken effect."""
        request = Request(method, path, None if body is None else encode(body))
        return self._transport.call(request, gives, repeatable)


def _posting_lines(path: str, values: bytes | Iterable[Mapping[str, Any]]) -> Request:
    body = values if isinstance(values, bytes) else b"".join(encode(each) + b"\n" for each in values)
    return Request("POST", path, body, "application/x-ndjson")


def _asking(query: Query, parameters: Parameters, secrets: Parameters, wait: float | None = None) -> Json:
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

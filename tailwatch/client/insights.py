"""A method for each insight route: `Client.insights`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack
from urllib.parse import quote, urlencode
from uuid import uuid4

import msgspec

from tailwatch.client.connection import Request, encode
from tailwatch.client.errors import ApiError
from tailwatch.client.insight_types import ContextPage, Evidence, Exhibit, History, Insight, Proposal, Status
from tailwatch.client.results import Json
from tailwatch.client.transport import Transport


class Filters(TypedDict, total=False):
    namespace: str | None
    kind: str | None
    subject_type: str | None
    subject_id: str | None
    evidence_event_id: str | None
    status: str | Sequence[str] | None
    """Statuses, or `all`. By default, `confirmed`."""


class Insights:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def propose(
        self, proposal: Proposal | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Insight:
        """A mapping is the route's JSON. Give a key to make a repeat of the whole call harmless too."""
        key = uuid4().hex if idempotency_key is None else idempotency_key
        if not (key.strip() and key.isascii() and key.isprintable()):
            raise ApiError("invalid_parameter", "an idempotency key is one line of ASCII text")
        request = Request("POST", "/v1/insights", encode(_as_json(proposal)), idempotency_key=key)
        return self._transport.call(request, Insight)

    def correct(
        self, insight_id: str, proposal: Proposal | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Insight:
        """Gives the new insight. A confirmed old one is superseded only by a reviewer."""
        body = _as_json(proposal)
        if body.get("supersedes") not in (None, insight_id):
            raise ApiError("invalid_parameter", "the proposal says that it supersedes another insight")
        return self.propose(body | {"supersedes": insight_id}, idempotency_key=idempotency_key)

    def transition(
        self, insight_id: str, status: Status, *, expected_revision: int, reason: str | None = None
    ) -> Insight:
        body = encode({"status": status, "expectedRevision": expected_revision, "reason": reason})
        request = Request("POST", _path_of(insight_id, "/transitions"), body)
        # Sent again, one that had won would be told that it lost.
        return self._transport.call(request, Insight, repeatable=False)

    def forget(self, insight_id: str) -> Insight:
        """Gives the tombstone."""
        return self._transport.call(Request("DELETE", _path_of(insight_id)), Insight)

    def history(self, insight_id: str) -> list[Insight]:
        """Oldest first."""
        return self._transport.call(Request("GET", _path_of(insight_id)), History).revisions

    def evidence(self, insight_id: str) -> list[Exhibit]:
        return self._transport.call(Request("GET", _path_of(insight_id, "/evidence")), Evidence).evidence

    def context(self, *, page_size: int = 100, **filters: Unpack[Filters]) -> Iterator[Insight]:
        """The latest revisions, newest first. Pages are fetched as they are needed."""
        cursor = None
        while True:
            page = self.context_page(page_size=page_size, cursor=cursor, **filters)
            yield from page.insights
            if (cursor := page.next_cursor) is None:
                return

    def context_page(
        self, *, page_size: int = 100, cursor: str | None = None, **filters: Unpack[Filters]
    ) -> ContextPage:
        given = {_camel(name): value for name, value in filters.items()}
        given |= {"limit": page_size, "cursor": cursor}
        wanted = {name: value for name, value in given.items() if value is not None}
        path = f"/v1/context?{urlencode(wanted, doseq=True, errors='replace')}"
        return self._transport.call(Request("GET", path), ContextPage)


def _as_json(proposal: Proposal | Mapping[str, Any]) -> Json:
    return dict(msgspec.to_builtins(proposal) if isinstance(proposal, Proposal) else proposal)


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _path_of(insight_id: str, below: Literal["", "/transitions", "/evidence"] = "") -> str:
    if not insight_id:
        raise ApiError("invalid_parameter", "an insight's id may not be empty")
    return f"/v1/insights/{quote(insight_id, safe='', errors='replace')}{below}"

"""A method for each insight route."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack
from urllib.parse import quote, urlencode
from uuid import uuid4

import msgspec

from tailwatch.client.errors import ApiError
from tailwatch.client.transport import Request, Transport, encode, header_text
from tailwatch.models.base import Json
from tailwatch.models.insights import ContextPage, Evidence, Exhibit, History, Insight, Proposal, Status


class Filters(TypedDict, total=False):
    """The filters of `Insights.context`. An insight must pass all that are given."""

    namespace: str | None
    kind: str | None
    subject_type: str | None
    subject_id: str | None
    evidence_event_id: str | None
    status: str | Sequence[str] | None
    """Statuses, or `all`. By default, `confirmed`."""


class Insights:
    """Proposes, reviews and reads insights, as `Client.insights`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def propose(
        self, proposal: Proposal | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Insight:
        """Propose an insight, given as a `Proposal` or as the route's JSON.

        The client's own retries never make a second insight. With a key, nor does a second call.
        """
        key = uuid4().hex if idempotency_key is None else header_text(idempotency_key, "an idempotency key")
        request = Request("POST", "/v1/insights", encode(_as_json(proposal)), idempotency_key=key)
        return self._transport.call(request, Insight)

    def correct(
        self, insight_id: str, proposal: Proposal | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Insight:
        """Propose a correction, and give the new insight. Only a reviewer supersedes a confirmed one."""
        body = _as_json(proposal)
        if body.get("supersedes") not in (None, insight_id):
            raise ApiError("invalid_parameter", "the proposal says that it supersedes another insight")
        return self.propose(body | {"supersedes": insight_id}, idempotency_key=idempotency_key)

    def transition(
        self, insight_id: str, status: Status, *, expected_revision: int, reason: str | None = None
    ) -> Insight:
        body = encode({"status": status, "expectedRevision": expected_revision, "reason": reason})
        request = Request("POST", _path_of(insight_id, "/transitions"), body)
        # If it had succeeded and were sent again, it would be refused for its stale revision.
        return self._transport.call(request, Insight, repeatable=False)

    def forget(self, insight_id: str) -> Insight:
        """Remove an insight's text, and give its tombstone."""
        return self._transport.call(Request("DELETE", _path_of(insight_id)), Insight)

    def history(self, insight_id: str) -> list[Insight]:
        """Every revision of an insight, oldest first."""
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

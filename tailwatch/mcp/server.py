"""The MCP tools.

None of them reviews, pauses or saves. So whatever its token allows, an agent cannot confirm its own insight,
or silence an alert.
"""

from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import version
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from tailwatch.client import Client
from tailwatch.mcp import guide
from tailwatch.mcp.answers import MAX_BYTES, as_json, fitted, is_too_large, refusals
from tailwatch.mcp.arguments import AsOf, Limit, Offset, Parameters, Team
from tailwatch.mcp.on_call import OnCallTools
from tailwatch.models.base import Json
from tailwatch.models.insights import Proposal, Status


class NewInsight(Proposal, kw_only=True):
    """A proposal that supersedes nothing, because a correction replaces a proposed insight unreviewed."""

    supersedes: None = None


class _Tools:
    """Each public method is a tool. The SDK runs each call in a thread, so they may block."""

    def __init__(self, client: Client) -> None:
        self._client, self._insights = client, client.insights

    def context(
        self,
        namespace: str | None = None,
        kind: str | None = None,
        subject_type: str | None = None,
        subject_id: str | None = None,
        evidence_event_id: str | None = None,
        status: Annotated[list[Status] | None, Field(description="By default, only confirmed.")] = None,
        limit: Limit = 20,
        cursor: str | None = None,
    ) -> Json:
        def fetch(size: int) -> Json:
            page = self._insights.context_page(
                page_size=size,
                cursor=cursor,
                namespace=namespace,
                kind=kind,
                subject_type=subject_type,
                subject_id=subject_id,
                evidence_event_id=evidence_event_id,
                status=status,
            )
            return as_json(page)

        with refusals():
            return fitted(fetch, "insights", limit)

    def query(
        self,
        query: str,
        parameters: Parameters = None,
        as_of: AsOf = None,
        principal: Team = None,
        limit: Limit = 20,
        cursor: str | None = None,
    ) -> Json:
        def fetch(size: int) -> Json:
            client = self._client.acting_for(principal)
            page = as_json(next(client.pages(query, parameters, page_size=size, cursor=cursor, as_of=as_of)))
            names = ["queryHash", "rows", "nextCursor", "warnings", *(["asOf"] if page.get("asOf") else [])]
            return {name: page[name] for name in names}

        with refusals(query):
            page = fitted(fetch, "rows", limit)
        if is_too_large(page):
            raise ToolError(f"resource_limit: a row has over {MAX_BYTES:,} bytes. Project fewer fields.")
        return page

    def insight_history(self, insight_id: str) -> Json:
        with refusals():
            return as_json({"revisions": self._insights.history(insight_id)})

    def insight_evidence(self, insight_id: str, offset: Offset = 0) -> Json:
        with refusals():
            exhibits = [
                as_json(each) | ({"status": "too_large", "event": None} if is_too_large(each) else {})
                for each in self._insights.evidence(insight_id)
            ]

        def fetch(size: int) -> Json:
            end = offset + size
            return {"evidence": exhibits[offset:end], "nextOffset": end if end < len(exhibits) else None}

        return fitted(fetch, "evidence", len(exhibits))

    def propose_insight(
        self,
        insight: NewInsight,
        prompt: Annotated[
            str | None,
            Field(description="The task that you were given. Only its hash is sent, as promptHash."),
        ] = None,
    ) -> Json:
        proposal = as_json(insight)
        if prompt is not None:  # A model cannot compute a hash, and would make one up.
            proposal["producer"].setdefault("promptHash", _hash(prompt))
        with refusals():
            return as_json(self._insights.propose(proposal, idempotency_key=_hash(repr(proposal))))


def make_server(client: Client) -> MCPServer:
    server = MCPServer(
        "tailwatch", instructions=guide.INSTRUCTIONS, version=version("tailwatch"), log_level="WARNING"
    )

    def add(tool: Callable[..., Json], description: str, effect: Literal["reads", "appends"]) -> None:
        hints = ToolAnnotations(
            read_only_hint=effect == "reads",
            destructive_hint=False,
            idempotent_hint=True,
            open_world_hint=False,
        )
        server.add_tool(tool, description=description, annotations=hints)

    tools = _Tools(client)
    add(tools.context, guide.CONTEXT, "reads")
    add(tools.query, guide.QUERY, "reads")
    add(tools.insight_history, guide.HISTORY, "reads")
    add(tools.insight_evidence, guide.EVIDENCE, "reads")
    add(tools.propose_insight, guide.PROPOSE, "appends")
    on_call = OnCallTools(client)
    add(on_call.alerts, guide.ALERTS, "reads")
    add(on_call.subscriptions, guide.SUBSCRIPTIONS, "reads")
    add(on_call.why, guide.WHY, "reads")
    add(on_call.fates, guide.FATES, "reads")
    add(on_call.diff, guide.DIFF, "reads")
    return server


def _hash(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()

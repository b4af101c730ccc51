"""Propose, review, forget and read insights. A hidden insight is answered with `not_found`."""

import re
from uuid import uuid4

import msgspec
from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.models.insights import Evidence, Exhibit, History, Insight, Proposal
from tailwatch.models.requests import TransitionRequest
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.expressions.fields import event_row
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.log.revisions import Revision
from tailwatch.pipeline.sequencing.insights import (
    Author,
    Forget,
    InsightCommand,
    Propose,
    Transition,
    no_such_insight,
    require_right,
)
from tailwatch.pipeline.subscriptions.subscription import as_seen_by

_ID = re.compile(r"[0-9a-f-]{36}").fullmatch
_MAX_KEY = 256
_ONE = "/v1/insights/{id}"
routes = Routes()


@routes.add("insights.append", "POST", "/v1/insights", takes=Proposal, gives=Insight, statuses=(201,))
async def propose(call: Call) -> web.StreamResponse:
    """Propose an insight, or a correction of one."""
    body, author = await call.body(Proposal, "invalid_insight"), _author(call)
    call.record.query_hash = body.source_query.query_hash
    require_right(author.writes, body.namespace, "write")
    _check(call, body)
    key = call.request.headers.get("Idempotency-Key") or uuid4().hex
    if len(key) > _MAX_KEY or not key.isascii():
        raise TailwatchError("invalid_parameter", f"an Idempotency-Key has up to {_MAX_KEY} ASCII characters")
    proposal = msgspec.to_builtins(body)
    del proposal["insightVersion"], proposal["allowInsightDependencies"]
    call.record.insight = call.node.insight_id(f"principal {call.principal}", key)
    return json_response(
        await _execute(call, Propose(uuid4().hex, author, call.record.insight, proposal)), 201
    )


@routes.add("insights.transition", "POST", f"{_ONE}/transitions", takes=TransitionRequest, gives=Insight)
async def transition(call: Call) -> web.StreamResponse:
    """Confirm, reject or supersede an insight."""
    insight_id, body = _id(call), await call.body(TransitionRequest)
    command = Transition(
        uuid4().hex, _author(call), insight_id, body.status, body.expected_revision, body.reason
    )
    return json_response(await _execute(call, command))


@routes.add("insights.forget", "DELETE", _ONE, gives=Insight)
async def forget(call: Call) -> web.StreamResponse:
    """Remove an insight's text, and append a tombstone."""
    return json_response(await _execute(call, Forget(uuid4().hex, _author(call), _id(call))))


@routes.add("insights.history", "GET", _ONE, gives=History)
async def history(call: Call) -> web.StreamResponse:
    """Give every revision of an insight."""
    return json_response({"revisions": [each.masked(call.grants) for each in await _read(call)]})


@routes.add("insights.evidence", "GET", f"{_ONE}/evidence", gives=Evidence)
async def evidence(call: Call) -> web.StreamResponse:
    """Give the events that an insight cites."""
    latest, replica = (await _read(call))[-1], call.node.replica
    exhibits = []
    for event_id, global_seq in zip(latest.insight["evidenceEventIds"], latest.evidence, strict=True):
        event = next((as_seen_by(call.grants, each) for each in replica.events_at([global_seq])), None)
        status = "available" if event else "expired"
        exhibits.append(Exhibit(event_id, status, event_row(event) if event else None))
    return json_response(Evidence(exhibits))


def _check(call: Call, body: Proposal) -> None:
    if body.insight_version.partition(".")[0] != "1":
        raise TailwatchError("unsupported_version", "this server speaks insightVersion 1.0")
    faults = {
        "producer.model and producer.promptHash go together": (body.producer.model is None)
        != (body.producer.prompt_hash is None),
        'to depend on other insights, say "allowInsightDependencies": true': bool(body.depends_on)
        > body.allow_insight_dependencies,
        "the operator has listed this kind as sensitive": call.node.settings.insights.refuses(body.kind),
        "* stands for every namespace, so it cannot be one": body.namespace == "*",
    }
    for message, at_fault in faults.items():
        if at_fault:
            raise TailwatchError("invalid_insight", message)


def _author(call: Call) -> Author:
    listed = call.node.access.listing(call.principal)
    actor = {"type": listed.actor, "id": call.principal}
    return Author(actor, call.grants, frozenset(listed.insights.write), frozenset(listed.insights.review))


def _id(call: Call) -> str:
    insight_id = call.request.match_info["id"]
    if not _ID(insight_id):
        raise no_such_insight()
    call.record.insight = insight_id
    return insight_id


async def _execute(call: Call, command: InsightCommand) -> JsonObject:
    await call.audit(call.node.replica.head.global_seq)
    answer = await call.host.execute(command)
    revision = call.node.replica.insights.revision(command.insight_id, answer.revision)
    if revision is None:
        raise no_such_insight()
    return revision.masked(call.grants)


async def _read(call: Call) -> list[Revision]:
    insight_id, replica = _id(call), call.node.replica
    await call.catch_up()
    as_of = replica.head.global_seq
    revisions = replica.insights.history(insight_id, as_of)
    if not revisions or not call.grants.covers(revisions[-1].needs):
        raise no_such_insight()
    await call.audit(as_of)
    call.confirm_access()
    return revisions

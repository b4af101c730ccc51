"""Propose, review, forget and read insights. One that is hidden is as if it did not exist."""

import re
from uuid import uuid4

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.models.insights import Proposal, TransitionRequest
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


async def propose(call: Call) -> web.StreamResponse:
    body, author = await call.body(Proposal, "invalid_insight"), _author(call)
    call.record.query_hash = body.source_query.query_hash
    require_right(author.writes, body.namespace, "write")
    _check(call, body)
    key = call.request.headers.get("Idempotency-Key") or uuid4().hex
    if len(key) > _MAX_KEY or not key.isascii():
        raise TailwatchError("invalid_parameter", f"an Idempotency-Key has up to {_MAX_KEY} ASCII characters")
    unstored = {"insight_version", "allow_insight_dependencies"}
    proposal = body.model_dump(by_alias=True, exclude_none=True, exclude=unstored) | {
        "supersedes": body.supersedes
    }
    call.record.insight = call.node.insight_id(f"principal {call.principal}", key)
    return json_response(
        await _execute(call, Propose(uuid4().hex, author, call.record.insight, proposal)), 201
    )


async def transition(call: Call) -> web.StreamResponse:
    insight_id, body = _id(call), await call.body(TransitionRequest)
    command = Transition(
        uuid4().hex, _author(call), insight_id, body.status, body.expected_revision, body.reason
    )
    return json_response(await _execute(call, command))


async def forget(call: Call) -> web.StreamResponse:
    return json_response(await _execute(call, Forget(uuid4().hex, _author(call), _id(call))))


async def history(call: Call) -> web.StreamResponse:
    return json_response({"revisions": [each.masked(call.grants) for each in await _read(call)]})


async def evidence(call: Call) -> web.StreamResponse:
    latest, replica = (await _read(call))[-1], call.node.replica
    exhibits = []
    for event_id, global_seq in zip(latest.insight["evidenceEventIds"], latest.evidence, strict=True):
        event = next((as_seen_by(call.grants, each) for each in replica.events_at([global_seq])), None)
        status = "available" if event else "expired"
        exhibits.append({"eventId": event_id, "status": status, "event": event_row(event) if event else None})
    return json_response({"evidence": exhibits})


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

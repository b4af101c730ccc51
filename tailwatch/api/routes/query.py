"""`POST /v1/query` and `POST /v1/explain`."""

import os
import time

from aiohttp import web

from tailwatch.api.handling.call import INDEXES, Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.paging import check_size, open_page, require_indexes
from tailwatch.api.handling.question import Question, prepare
from tailwatch.api.handling.warnings import warnings_field
from tailwatch.models.subscriptions import API_VERSION, ExplainRequest, PageRequest, QueryRequest
from tailwatch.pipeline.ad_hoc.cursors import SALT_BYTES, Cursors, PageMark
from tailwatch.pipeline.ad_hoc.one_off import OneOff, Page
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_duration
from tailwatch.tables.storage.memory import MIB, weight_of_rows

_READ_BYTES = 2 * MIB
"""A running query holds one read of the log, decoded, between its steps."""


async def explain(call: Call) -> web.StreamResponse:
    body = await call.body(ExplainRequest)
    question = await prepare(call, body, body.mode)
    await call.freshen(body.freshness)
    warnings = await question.warnings(call)
    explanation = await question.explanation(call)
    await call.audit(call.node.replica.head.global_seq)
    async with call.turn():
        call.confirm_access()
        return json_response(explanation | warnings_field(warnings))


async def query(call: Call) -> web.StreamResponse:
    body = await call.body(QueryRequest)
    question, node, wanted = await prepare(call, body, "batch"), call.node, body.page or PageRequest()
    check_size(call, wanted)
    cursors = question.cursors(call)
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        await call.freshen(body.freshness)
        mark = await _place(call, cursors, wanted.cursor)
        page = await _page(call, question, mark, wanted.size)
        warnings = [] if wanted.cursor else await question.warnings(call)
        explanation = {"explain": await question.explanation(call)} if body.include_explain else {}
    await call.audit(mark.as_of)
    result = {
        "apiVersion": API_VERSION,
        "queryHash": question.hash,
        "asOfSeq": mark.as_of if call.grants.everything else None,
        "watermarks": _watermarks(call, question) if call.grants.everything else None,
        "rows": page.rows,
        "nextCursor": page.following and cursors.seal(page.following, os.urandom(SALT_BYTES)),
        "warnings": [each.to_json() for each in warnings] + page.warnings,
    }
    async with call.turn():
        call.confirm_access()
        return json_response(result | explanation)


async def _place(call: Call, cursors: Cursors, cursor: str | None) -> PageMark:
    replica = call.node.replica
    if cursor is None:
        return PageMark(replica.earliest, replica.head.global_seq)
    return await open_page(call, cursors, cursor)


async def _page(call: Call, question: Question, mark: PageMark, size: int) -> Page:
    allowed, generation = call.node.settings.quotas.query_time, call.node.generation
    deadline = time.monotonic() + allowed / 1000

    def check() -> None:
        if time.monotonic() >= deadline:
            raise TailwatchError("resource_limit", f"the query took longer than {format_duration(allowed)}")
        require_indexes(call, generation)
        loan.keep_small()
        call.claim.resize(held())

    def held() -> int:
        return _READ_BYTES + loan.state.size + weight_of_rows(*one_off.held)

    def shed() -> int:
        if loan.state.entries:
            loan.write_out()
        return held()

    with call.borrow_state() as loan:
        one_off = OneOff(
            call.node.replica, loan.state, loan.prefix, question.program, call.grants, mark, time.monotonic
        )
        call.claim.shed = shed
        page = await call.in_turns(one_off.page(size), check)
    call.claim.shed = None
    call.claim.resize(weight_of_rows(*one_off.held))
    return page


def _watermarks(call: Call, question: Question) -> list[dict[str, object]]:
    used = question.program.plan.source.replace("events", "log")
    generation, built = call.node.generation, call.node.replica.head.global_seq
    return [
        {"index": index, "generation": generation, "builtThroughSeq": built, "used": index == used}
        for index in INDEXES
    ]

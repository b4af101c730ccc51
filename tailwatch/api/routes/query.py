"""`POST /v1/query` and `POST /v1/explain`."""

import time

import msgspec
from aiohttp import web

from tailwatch.api.handling.call import INDEXES, Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.paging import check_size, next_cursor, open_page, require_indexes
from tailwatch.api.handling.question import Question, moment_of, prepare, read_as_of
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.warnings import as_sent
from tailwatch.models import queries
from tailwatch.models.base import API_VERSION
from tailwatch.models.queries import ApiWarning, Explanation, Watermark
from tailwatch.models.requests import ExplainRequest, PageRequest, QueryRequest
from tailwatch.pipeline.ad_hoc.cursors import Cursors, PageMark
from tailwatch.pipeline.ad_hoc.moments import before_the_log
from tailwatch.pipeline.ad_hoc.one_off import OneOff, Page
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_duration, format_time
from tailwatch.tables.storage.memory import MIB, weight_of_rows

_READ_BYTES = 2 * MIB
"""The memory for one decoded read of the log, which a running query holds between its steps."""
routes = Routes()


@routes.add("explain", "POST", "/v1/explain", takes=ExplainRequest, gives=Explanation)
async def explain(call: Call) -> web.StreamResponse:
    """Give a query's plan, its indexes and the bound on its state."""
    body = await call.body(ExplainRequest)
    question = await prepare(call, body, body.mode)
    await call.freshen(body.freshness)
    warnings = await question.warnings(call)
    explanation = await question.explanation(call)
    explanation.warnings = as_sent(warnings)
    await call.audit(call.node.replica.head.global_seq)
    async with call.turn():
        call.confirm_access()
        return json_response(explanation)


@routes.add("query", "POST", "/v1/query", takes=QueryRequest, gives=queries.Page)
async def query(call: Call) -> web.StreamResponse:
    """Give one page of a one-off query, at a fixed snapshot of the present or the past."""
    body = await call.body(QueryRequest)
    question, node, wanted = await prepare(call, body, "batch"), call.node, body.page or PageRequest()
    check_size(call, wanted)
    cursors = question.cursors(call)
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        await call.freshen(body.freshness)
        mark = await _place(call, cursors, wanted.cursor, read_as_of(body.as_of))
        page = await _page(call, question, mark, wanted.size)
        warnings = [] if wanted.cursor else await question.warnings(call)
        if mark.time is not None and not wanted.cursor:
            warnings += before_the_log(node.replica, mark.time)
        explanation = await question.explanation(call) if body.include_explain else None
    await call.audit(mark.as_of)
    result = queries.Page(
        api_version=API_VERSION,
        query_hash=question.hash,
        as_of_seq=mark.as_of if call.grants.everything else None,
        watermarks=_watermarks(call, question) if call.grants.everything else None,
        rows=page.rows,
        next_cursor=next_cursor(cursors, page.following),
        warnings=as_sent(warnings) + msgspec.convert(page.warnings, list[ApiWarning]),
        explain=explanation,
        as_of=None if mark.clock is None else format_time(mark.clock),
    )
    async with call.turn():
        call.confirm_access()
        return json_response(result)


async def _place(call: Call, cursors: Cursors, cursor: str | None, as_of: int | None) -> PageMark:
    if cursor is None:
        position, clock = await moment_of(call, as_of)
        return PageMark(
            call.node.replica.earliest, position, time=as_of, clock=None if as_of is None else clock
        )
    mark = await open_page(call, cursors, cursor)
    if as_of not in (None, mark.time):
        raise TailwatchError("cursor_mismatch", "the cursor belongs to another asOf; begin at the first page")
    return mark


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


def _watermarks(call: Call, question: Question) -> list[Watermark]:
    used = question.program.plan.source.replace("events", "log")
    generation, built = call.node.generation, call.node.replica.head.global_seq
    return [Watermark(index, generation, built, index == used) for index in INDEXES]

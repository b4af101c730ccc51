"""`GET /v1/context`: the insights that an agent should know, each in its latest revision."""

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.paging import next_cursor, open_page
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.route import Routes
from tailwatch.models.insights import ContextPage
from tailwatch.pipeline.ad_hoc.cursors import Cursors, PageMark
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.revisions import TRANSITIONS, Revision
from tailwatch.tables.log.insights import Term

FILTERS = ("namespace", "kind", "subjectType", "subjectId", "evidenceEventId")
PARAMETERS = (*FILTERS, "status", "limit", "cursor")
_MAX_LIMIT = 1000
routes = Routes()


@routes.add("context", "GET", "/v1/context", gives=ContextPage, parameters=PARAMETERS)
async def context(call: Call) -> web.StreamResponse:
    """Give the latest revision of each insight. By default, only confirmed insights are given."""
    filters, statuses, limit = _read_parameters(call)
    await call.catch_up()
    cursors = Cursors(
        lambda: call.node.keyring,
        encode(["context", call.principal, filters, statuses]),
        call.grants.digest(),
    )
    as_of, before = await _place(call, cursors)
    found: list[Revision] = []
    insights = call.node.replica.insights
    shares = insights.visible_before(before, call.grants, _terms(filters, statuses))
    while len(found) <= limit:
        async with call.turn():
            if (some := next(shares, None)) is None:
                break
            wanted = (each for each in some if each.status in statuses and _passes(each, filters))
            found += (
                each for each in wanted if call.grants.covers(each.needs) and insights.is_latest(each, as_of)
            )
    await call.audit(as_of)
    call.confirm_access()
    following = PageMark(found[limit - 1].global_seq, as_of) if len(found) > limit else None
    return json_response(
        {
            "insights": [each.masked(call.grants) for each in found[:limit]],
            "nextCursor": next_cursor(cursors, following),
        }
    )


def _read_parameters(call: Call) -> tuple[dict[str, str], list[str], int]:
    given = call.request.query
    refuse_unknown(given, PARAMETERS)
    statuses = {
        status.strip() for listed in given.getall("status", ["confirmed"]) for status in listed.split(",")
    }
    if not statuses <= {*TRANSITIONS, "all"}:
        raise TailwatchError("invalid_parameter", f"status is a list of {', '.join(TRANSITIONS)}, or all")
    limit = read_limit(given, _MAX_LIMIT, _MAX_LIMIT)
    filters = {name: given[name].encode(errors="replace").decode() for name in FILTERS if name in given}
    return filters, sorted(TRANSITIONS if "all" in statuses else statuses), limit


async def _place(call: Call, cursors: Cursors) -> tuple[int, int]:
    """The snapshot, and the global_seq before which this page begins."""
    cursor, head = call.request.query.get("cursor"), call.node.replica.head.global_seq
    if cursor is None:
        return head, head + 1
    mark = await open_page(call, cursors, cursor)
    return mark.as_of, mark.began


def _terms(filters: dict[str, str], statuses: list[str]) -> list[Term]:
    if "evidenceEventId" in filters:
        return [("evidence", [filters["evidenceEventId"]])]
    if "subjectType" in filters and "subjectId" in filters:
        return [("subject", [filters["subjectType"], filters["subjectId"]])]
    return [("status", [status]) for status in statuses]


def _passes(revision: Revision, filters: dict[str, str]) -> bool:
    insight = revision.insight
    subject = insight["subject"] or {}
    actual = {**insight, "subjectType": subject.get("type"), "subjectId": subject.get("id")}
    return all(actual[name] == wanted for name, wanted in filters.items() if name != "evidenceEventId")

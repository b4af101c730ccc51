"""`GET /v1/alerts`: what is firing, and what is about to.

Each worker reads the views of its own shards (`alert_survey.py`), and gives its *part* of the page. The
worker that was asked merges the parts, and names the views of any shard that no part covers.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from tailwatch.agents.host.alerts.firing import in_words
from tailwatch.agents.host.alerts.places import END, FirstAlerts, severity_prefix
from tailwatch.agents.sinks.text.wording import view_key
from tailwatch.api.handling.alert_survey import MOVING, Filters, Survey
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.peers import ask_peers
from tailwatch.api.handling.query_string import read_limit, refuse_unknown
from tailwatch.api.handling.route import Routes
from tailwatch.models.alerts import AlertCounts, AlertPage, IncompleteView, OpenAlert, SeverityCount
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, format_time
from tailwatch.pipeline.log.alerts import Alert
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import labels_to_match
from tailwatch.pipeline.output.deliveries import Delivery, decode_delivery
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.alert_table import StoredAlert
from tailwatch.tables.storage.memory import weight_of_rows

PARAMETERS = ("subscription", "state", "severity", "limit", "cursor")
_LISTED, _MOST_LISTED = 500, 1000
_MOST_NAMED = 100
_PEER_SECONDS = 6
routes = Routes()


class _Part(Struct):
    """What one worker found in its shards."""

    shards: list[int]
    alerts: list[tuple[bytes, int, OpenAlert]]
    """Each alert with its place and its size."""
    stop: bytes
    """The place from which it has left alerts out."""
    counts: list[tuple[str, str, int]]
    incomplete: list[IncompleteView]


@routes.add("alerts", "GET", "/v1/alerts", gives=AlertPage, parameters=PARAMETERS)
async def list_alerts(call: Call) -> web.StreamResponse:
    """List the firing and pending alerts of the principal and its teams. An operator gets everyone's."""
    query = call.request.query
    refuse_unknown(query, PARAMETERS)
    limit = 0 if query.get("limit") == "0" else read_limit(query, _LISTED, _MOST_LISTED)
    filters, start = _filters(query), _start(call)
    if (name := query.get("subscription")) is not None:
        call.record.subscription = name[:128].encode(errors="replace").decode()
    await call.catch_up()
    call.require_known_owner()
    grants = await _owners(call)
    async with call.turn():
        views = _views(call, grants, name)
    call.shared.firing.sweep()
    asking = asyncio.ensure_future(ask_peers(call, seconds=_PEER_SECONDS))
    try:
        own = await _read_here(call, Survey(call, grants, filters, start, limit), views)
        parts = [own, *(msgspec.convert(each, _Part) for each in await asking)]
    finally:
        asking.cancel()
    answer = own if was_forwarded(call) else _merged(call, parts, views, FirstAlerts(start, limit))
    if limit:  # A console polls the counts, which show no row.
        await call.audit_poll()
    _confirm_access(call, grants)
    return json_response(answer)


def _filters(query: Mapping[str, str]) -> Filters:
    states, severities = (
        frozenset(filter(None, query.get(name, "").split(","))) for name in ("state", "severity")
    )
    if not states <= {"firing", "pending"}:
        raise TailwatchError("invalid_parameter", 'state is "firing" or "pending"')
    return Filters(states, severities)


def _start(call: Call) -> bytes:
    if (cursor := call.request.query.get("cursor")) is None:
        return b""
    if (place := call.node.keyring.open(cursor, _cursor_context(call))) is None:
        raise TailwatchError(
            "cursor_mismatch", "the cursor is altered, or belongs to another request or principal"
        )
    return place


def _cursor_context(call: Call) -> bytes:
    asked = [call.request.query.get(name) for name in ("principal", "subscription", "state", "severity")]
    return b"alerts " + ascii([call.identity.principal, *asked]).encode()


async def _owners(call: Call) -> dict[str | None, Grants]:
    """The principals whose alerts the caller gets, with their grants. An operator is not limited to any."""
    if call.grants.everything:
        return {}
    teams = [] if "principal" in call.request.query else call.node.access.teams_of(call.identity)
    return {call.principal: call.grants, **{team: await call.node.access.resolve(team) for team in teams}}


def _views(call: Call, owners: Mapping[str | None, Grants], name: str | None) -> dict[int, list[Definition]]:
    """The views that the request is about, by shard. A stored query's text is canonical."""
    named = {call.owner} if "principal" in call.request.query else owners.keys()
    views, is_known = defaultdict(list), name is None
    for each in call.node.replica.definitions.values():
        if (not named or each.principal in named) and name in (None, each.name):
            is_known = True
            if each.query.startswith("from resources"):
                views[shard_of(each.key, call.node.settings.shards)].append(each)
    if not is_known:  # or a mistyped name would look like a rule that is quiet
        raise TailwatchError("not_found", "there is no such subscription")
    return views


def _confirm_access(call: Call, owners: Mapping[str | None, Grants]) -> None:
    call.confirm_access()
    access = call.node.access
    for owner, grants in owners.items():
        is_member = owner == call.principal or access.is_in(owner or "", call.identity)
        if not (is_member and (present := access.current(owner)) and present.covers(grants)):
            raise TailwatchError("unavailable", "a team's members or grants changed meanwhile; ask again")


async def _read_here(call: Call, survey: Survey, views: Mapping[int, list[Definition]]) -> _Part:
    runners = dict(call.host.shards)
    readings = [
        asyncio.ensure_future(survey.read_shard(runners[number], views[number]))
        for number in runners.keys() & views.keys()
    ]
    try:
        await asyncio.gather(*readings)
    finally:
        for reading in readings:
            reading.cancel()
    page: FirstAlerts[OpenAlert] = FirstAlerts(survey.page.start, survey.page.limit)
    page.end_at(survey.page.stop)

    def put_into_words() -> Generator[None, None, None]:
        for place, _, (definition, stored) in survey.page.kept:
            size = len(encode(alert := _describe(call, definition, stored)))
            call.claim.add(weight_of_rows(1, size))
            if not page.offer(place, size, alert):
                return
            yield

    await call.in_turns(put_into_words(), lambda: None)
    counts = [(severity, state, count) for (severity, state), count in survey.counts.items()]
    return _Part(sorted(runners), page.kept, page.stop, counts, survey.incomplete)


def _paused_until(call: Call, definition: Definition, delivery: Delivery, words: Alert) -> int:
    """Until when pauses keep an alert from all its sinks, or 0. A pause may name a sink's own label."""
    now, ends = wall_clock(), list[int]()
    if not definition.pauses_after(now):
        return 0
    for sink in [*map(call.node.settings.delivery_sinks.get, definition.sinks)] or [None]:
        added = in_words(definition, delivery, None, sink.labels).labels if sink and sink.labels else {}
        labels = labels_to_match(words.labels | added, words.severity, view_key(delivery))
        ends.append(pause.until if (pause := definition.pause_of(labels, now)) else 0)
    return min(ends)


def _describe(call: Call, definition: Definition, stored: StoredAlert) -> OpenAlert:
    delivery = decode_delivery(stored.delivery)
    words = in_words(definition, delivery, definition.alert)
    if stored.fired_with:
        words = replace(words, severity=stored.fired_with[0], labels=stored.fired_with[1])
    paused_until = _paused_until(call, definition, delivery, words)
    return OpenAlert(
        subscription=definition.name,
        principal=definition.principal,
        key=delivery.key,
        key_label=view_key(delivery),
        state="pending" if stored.is_pending else "firing",
        since=format_time(stored.since),
        since_is_exact=stored.is_exact,
        fires_at=format_time(stored.fires_at) if stored.fires_at else None,
        severity=words.severity,
        summary=words.summary,
        description=words.description,
        labels=words.labels,
        runbook=words.runbook,
        alert_key=words.key,
        row=delivery.row,
        rows=delivery.rows,
        sinks=list(definition.sinks),
        paused=paused_until > 0,
        paused_until=format_time(paused_until) if 0 < paused_until < LATEST else None,
    )


def _merged(
    call: Call, parts: list[_Part], views: Mapping[int, list[Definition]], page: FirstAlerts[OpenAlert]
) -> AlertPage:
    covered, counts, incomplete = set[int](), Counter[tuple[str, str]](), list[IncompleteView]()
    for part in parts:
        if not covered.isdisjoint(part.shards):  # a shard has moved meanwhile, and would count twice
            continue
        covered.update(part.shards)
        incomplete += part.incomplete
        counts.update({(severity, state): count for severity, state, count in part.counts})
        page.end_at(part.stop)
        for place, size, alert in part.alerts:
            page.offer(place, size, alert)
    for number in views.keys() - covered:
        incomplete += (
            IncompleteView(each.name, each.principal, "unavailable", MOVING) for each in views[number]
        )
    incomplete.sort(key=lambda each: (each.subscription, each.principal or ""))
    severities = [
        SeverityCount(name, counts[name, "firing"], counts[name, "pending"])
        for name in sorted({name for name, _ in counts}, key=severity_prefix)
    ]
    firing, pending = sum(each.firing for each in severities), sum(each.pending for each in severities)
    has_more = page.limit and page.stop != END
    return AlertPage(
        alerts=[alert for _, _, alert in page.kept],
        counts=AlertCounts(firing, pending, severities, len(incomplete)),
        complete=not incomplete,
        incomplete=incomplete[:_MOST_NAMED],
        next_cursor=call.node.keyring.seal(page.stop, _cursor_context(call)) if has_more else None,
    )

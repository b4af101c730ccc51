"""`POST /v1/subscriptions/{name}/why`: why a rule did or did not fire for a resource.

The explanation is worked out from the replica (`pipeline/why`), so any worker can give it. Only the
deliveries come from the worker that has the subscription's shard.
"""

import time
from collections.abc import Generator
from typing import TypeVar

from aiohttp import web
from msgspec.structs import asdict

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.agents.sinks.text.wording import view_key
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, json_response
from tailwatch.api.handling.forwarding import was_forwarded
from tailwatch.api.handling.paging import require_indexes
from tailwatch.api.handling.question import PROGRAM_WEIGHT, moment_of, read_as_of
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.why_deliveries import Delivered, Wanted, delivered, in_words
from tailwatch.api.routes.subscriptions import find
from tailwatch.models.requests import WhyRequest
from tailwatch.models.why import ExplainedRule, Why
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.moments import Moment
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, format_duration, format_time
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS
from tailwatch.pipeline.subscriptions.inheritance import may_inherit
from tailwatch.pipeline.why.explain import explain, find_all
from tailwatch.pipeline.why.findings import Finding
from tailwatch.pipeline.why.inquiry import Inquiry, Steps
from tailwatch.pipeline.why.rules import Rule, Version, compile_rule, version_of
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.storage.memory import MIB

T = TypeVar("T")
_WORKING_BYTES = 4 * MIB
"""The memory for one decoded read of the log, and for the findings."""
_MOST_INHERITED = 16
"""How many edits in a row are followed back, to find an alert that each has handed on."""
_MISSING = (
    "there is no such resource at that time, among those that this principal may see; "
    "one that was deleted is known for as long as the log retains that event"
)
routes = Routes()


@routes.add("subscriptions.why", "POST", "/v1/subscriptions/{name}/why", takes=WhyRequest, gives=Why)
async def why(call: Call) -> web.StreamResponse:
    """Say why a subscription did or did not fire for a resource, now or at an earlier time."""
    if was_forwarded(call):
        return await _answer_peer(call)
    body, node = await call.body(WhyRequest), call.node
    definition, as_of = await find(call, or_anothers=True), read_as_of(body.as_of)
    # An operator is told what the subscription's owner saw.
    grants = call.grants if definition.principal == call.principal else definition.grants
    with call.shared.queries.hold(call.principal, node.settings.quotas.queries):
        moment = await moment_of(call, as_of)
        version, is_too_new = await _version_at(call, definition, moment, LATEST if as_of is None else as_of)
        rules = await _compile(call, version, grants)
        first, *others = await _findings(call, rules, grants, moment, body.id)
        wanted = Wanted.model_validate({"id": body.id, "key": _group_key(first), "madeBy": as_of})
        found = await delivered(call, definition, wanted)
    is_current = version.definition.incarnation == definition.incarnation
    answer = Why(
        **asdict(first),
        subscription=definition.name,
        as_of=format_time(moment.clock),
        rule=ExplainedRule(
            sessionql=version.definition.query,
            shape=rules[0].program.shape,
            version="later" if is_too_new else "current" if is_current else "earlier",
        ),
        deliveries=found.deliveries if found else None,
        others=others,
    )
    is_now = as_of is None
    if reason := _why_idle(version.definition, found, as_of):
        for finding in (answer, *others):
            finding.verdict = f"{reason} If it were running: {finding.verdict}"
            if rules[0].program.plan.source == "resources" and finding.state != "hidden":
                finding.state, finding.since = "inactive", None
    answer.verdict = " ".join([answer.verdict, *in_words(found), *_caveats(definition, answer, is_now)])
    await call.audit(moment.position)
    async with call.turn():
        call.confirm_access()
        return json_response(answer)


async def _answer_peer(call: Call) -> web.StreamResponse:
    wanted, definition = await call.body(Wanted), await find(call, or_anothers=True)
    with call.shared.queries.hold(call.principal, call.node.settings.quotas.queries):
        found = await delivered(call, definition, wanted)
    if found:
        await call.audit(call.node.replica.head.global_seq)
    call.confirm_access()
    return json_response(found or {})


async def _version_at(call: Call, definition: Definition, moment: Moment, as_of: int) -> tuple[Version, bool]:
    """The version that was in force, or else the oldest that is known, and whether it is the latter."""
    log = call.node.replica
    version = version_of(log, definition)
    while version.came_after(log, moment, as_of):
        async with call.turn():
            if (earlier := version.earlier(log)) is None:
                return version, True
        version = earlier
    return version, False


async def _compile(call: Call, version: Version, grants: Grants) -> list[Rule]:
    """Compile a version, and those before it from which it may have inherited alerts."""
    rules = [await _compile_one(call, version, grants)]
    while may_inherit(version.definition) and len(rules) <= _MOST_INHERITED:
        if (earlier := version.earlier(call.node.replica)) is None:
            break
        try:
            rules.append(await _compile_one(call, version := earlier, grants))
        except TailwatchError as error:
            if error.retryable:
                raise
            break  # a shard cannot inherit from a version that no longer compiles, either
    return rules


async def _compile_one(call: Call, version: Version, grants: Grants) -> Rule:
    definition, limits = version.definition, call.node.settings.limits.for_queries()
    secrets = call.node.unseal(definition) if definition.sealed else {}
    size = len(definition.query) + len(encode([definition.parameters, secrets]))
    call.claim.add(2 * PROGRAM_WEIGHT * len(definition.query))
    is_owner = definition.principal == call.principal
    rule = await call.compute(
        lambda: compile_rule(version, secrets, grants, limits, shows_parameters=is_owner),
        may_compile_slowly(definition.query, size),
    )
    call.claim.add(rule.program.regex_bytes)
    return rule


async def _findings(
    call: Call, rules: list[Rule], grants: Grants, moment: Moment, name: str
) -> list[Finding]:
    node = call.node
    allowed, generation = node.settings.quotas.query_time, node.generation
    deadline = time.monotonic() + allowed / 1000

    def check() -> None:
        if time.monotonic() >= deadline:
            raise TailwatchError(
                "resource_limit", f"the explanation took longer than {format_duration(allowed)}"
            )
        require_indexes(call, generation)
        loan.keep_small()
        call.claim.resize(_WORKING_BYTES + loan.state.size)

    with call.borrow_state() as loan:
        inquiry = Inquiry(node.replica, grants, moment, loan.state, loan.prefix, time.monotonic)
        findings = await call.in_turns(_in_steps(explain(inquiry, rules, name)), check)
        if not findings and grants is not call.grants:
            inquiry = Inquiry(node.replica, call.grants, moment, loan.state, loan.prefix)
            verdict = "The subscription's principal may not see this resource, so the rule never gets it."
            findings = [
                Finding(
                    resource=each.described(rules[0].terms),
                    state="hidden",
                    verdict=verdict,
                    conditions=[],
                    timers=[],
                )
                for each in await call.in_turns(_in_steps(find_all(inquiry, name)), check)
            ]
    if not findings:
        raise TailwatchError("not_found", _MISSING)
    return findings


def _group_key(finding: Finding) -> str | None:
    """The group's key, as the text by which deliveries are chosen."""
    return view_key(Delivery("", 0, None, "live", "enter", key=finding.group.key)) if finding.group else None


def _in_steps(work: Steps[T]) -> Generator[None, None, T]:
    """Join the work's many small pieces into steps, since the checks between two steps cost more than one."""
    while True:
        ends_at = time.monotonic() + STEP_SECONDS
        try:
            while time.monotonic() < ends_at:
                next(work)
        except StopIteration as finished:
            result: T = finished.value
            return result
        yield


def _why_idle(version: Definition, found: Delivered | None, as_of: int | None) -> str | None:
    """A subscription that has stopped, or has yet to start, holds no alert, whatever its rule says."""
    if as_of is None and found and found.stop_reason:
        return f"The subscription has stopped, and delivers nothing: {found.stop_reason}."
    if isinstance(version.start, int) and version.start > (wall_clock() if as_of is None else as_of):
        return f"The subscription delivers nothing before its start, {format_time(version.start)}."
    return None


def _caveats(definition: Definition, answer: Why, is_now: bool) -> list[str]:
    """What else a reader must know, so as not to take the finding for what the sinks were told."""
    caveats = []
    if answer.rule.version == "earlier":
        caveats.append("This explains the rule as it was then; it has been edited since.")
    elif answer.rule.version == "later":
        caveats.append("No version of the rule is known from that time, so this explains a later one.")
    if is_now and definition.is_paused(wall_clock()):
        caveats.append("The subscription is paused.")
    if is_now and not definition.sinks:
        caveats.append("The subscription has no sink, so it notifies nobody.")
    if answer.others:
        caveats.append("Another source has a resource with the same id.")
    return caveats

"""Explain a rule for each resource that has an id."""

from collections.abc import Sequence

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.log.entries import resource_keys
from tailwatch.pipeline.why.events import happening, last_event
from tailwatch.pipeline.why.findings import Finding
from tailwatch.pipeline.why.inquiry import Found, Inquiry, Steps
from tailwatch.pipeline.why.patterns import explain_pattern
from tailwatch.pipeline.why.rules import Rule
from tailwatch.pipeline.why.terms import Report
from tailwatch.pipeline.why.views import explain_view
from tailwatch.pipeline.why.windows import explain_window

_MOST_TELLING_FIRST = ("firing", "matched", "pending", "late", "inactive")


def find_all(inquiry: Inquiry, resource_id: str) -> Steps[list[Found]]:
    """Each source has its own ids, so one id can name several resources."""
    resources = []
    for key in resource_keys(resource_id):
        if found := (yield from inquiry.find(key)):
            resources.append(found)
    return resources


def explain(inquiry: Inquiry, rules: Sequence[Rule], resource_id: str) -> Steps[list[Finding]]:
    """Give a finding for each visible resource of this id, the one that came closest to firing first.

    `rules` is the version to explain, followed by the earlier ones that it may have inherited from.
    """
    source, findings = rules[0].program.plan.source, list[Finding]()
    if source == "insights":
        raise TailwatchError("unsupported_capability", "this rule reads insights, so it is about no resource")
    for found in (yield from find_all(inquiry, resource_id)):
        if source == "resources":
            findings.append((yield from explain_view(inquiry, rules, found)))
        else:
            findings.append((yield from _explain_event(inquiry, rules[0], found)))
    return sorted(findings, key=_distance_from_firing)


def _distance_from_firing(finding: Finding) -> tuple[int, ...]:
    failed = sum(each.stage == "where" and each.value is not True for each in finding.conditions)
    return bool(failed), _MOST_TELLING_FIRST.index(finding.state), finding.resource.deleted, failed


def _explain_event(inquiry: Inquiry, rule: Rule, found: Found) -> Steps[Finding]:
    program, report = rule.program, Report(rule.terms)
    finding = Finding(
        resource=found.described(rule.terms),
        state="inactive",
        verdict="This rule reads only events, and the log retains no event of this resource.",
        conditions=report.conditions,
        timers=report.timers,
    )
    event = yield from last_event(inquiry, program, found.resource.key())
    passes = yield from report.add(("where", "lookup"), event)
    if event is None:
        return finding
    finding.event = happening(event)
    finding.verdict = f"Its last event does not pass the conditions: {report.failures('where')}."
    if program.windowing:
        yield from explain_window(inquiry, program, event, passes, finding, report)
    elif program.pattern:
        yield from explain_pattern(inquiry, program, event, passes, finding, report)
    elif passes:
        finding.state = "matched"
        ranked = f", so it competes for the {program.limit} places of the ranking" if program.sort_key else ""
        finding.verdict = f"Its last event passes the conditions{ranked}."
    begun = rule.version.beginning(inquiry.log)
    if passes and begun and event.global_seq <= begun.position and not program.has_timers:
        finding.state = "inactive"
        finding.verdict = (
            "Its last event passes the conditions, but it came before this version of the rule began, "
            f"at {format_time(begun.clock)}."
        )
    elif finding.state == "matched" and begun and event.global_seq <= begun.position:
        finding.verdict += (
            f" This version of the rule delivers only what fell due after {format_time(begun.clock)}."
        )
    return finding

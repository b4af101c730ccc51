"""An explanation as text: the verdict, and then what it rests on."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from tailwatch.cli.errors import printable
from tailwatch.models.why import Why
from tailwatch.pipeline.why.findings import Condition, Finding, Timer

_TRUTHS = {True: "true", False: "false", None: "unknown"}
_MARGIN = len("not tried  ")


def lines_of(answer: Why) -> Iterator[str]:
    return map(printable, _whole(answer))


def _whole(answer: Why) -> Iterator[str]:
    yield f"{answer.subscription}, as of {answer.as_of}"
    if answer.rule.version != "current":
        yield from (f"  {line}" for line in answer.rule.sessionql.split("\n"))
    for finding in (answer, *answer.others):
        yield from _finding(finding)
    if answer.deliveries:
        yield from ("", "deliveries")
    for delivery in answer.deliveries or ():
        yield f"  {delivery.kind:{_MARGIN}}{delivery.time}  {delivery.summary}"
        yield from (f"  {'':{_MARGIN}}  {each.sink}: {each.fate}. {each.detail}" for each in delivery.sinks)


def _finding(finding: Finding) -> Iterator[str]:
    resource, group, heading = finding.resource, finding.group, None
    facts = (resource.type, resource.workspace_id, resource.origin, "deleted" * resource.deleted)
    yield from ("", f"{resource.id} ({', '.join(filter(None, facts))}): {finding.state}", finding.verdict)
    if event := finding.event:
        yield from ("", f"last event: {event.event_id}, {event.operation} at {event.time}")
    for condition in finding.conditions:
        if heading != (heading := _heading(condition)):
            yield from ("", heading)
        yield from _condition(condition, 0)
    if group:
        window = f", from {group.window.start} to {group.window.end}" if group.window else ""
        yield from ("", f"group {_json(group.key)}{window}", f"  {_values(group.values or {}) or 'empty'}")
    if finding.attempts:
        yield from ("", "attempts")
    for attempt in finding.attempts:
        ended = f"; ended by {attempt.ended_by.event_id}" if attempt.ended_by else ""
        took = ", ".join(each.event_id for each in attempt.events)
        yield f"  {attempt.outcome:{_MARGIN}}took {took}; deadline {attempt.deadline}{ended}"
    if finding.timers:
        yield from ("", "timers", *map(_timer, finding.timers))


def _heading(condition: Condition) -> str:
    stage = {"having": "where, afterwards", "unless": "not, before step"}.get(
        condition.stage, condition.stage
    )
    words = (stage, condition.step, condition.name, condition.event_id and f"on {condition.event_id}")
    return " ".join(str(word) for word in words if word)


def _condition(condition: Condition, depth: int) -> Iterator[str]:
    truth, indent = _TRUTHS[condition.value] if condition.tried else "not tried", "  " * depth
    element = "" if condition.element is None else f"[{condition.element}] "
    yield f"  {truth:{_MARGIN}}{indent}{element}{condition.text}"
    if read := ", ".join(filter(None, [_values(condition.values), "(values withheld)" * condition.withheld])):
        yield f"  {'':{_MARGIN}}{indent}  {read}"
    for term in condition.terms:
        yield from _condition(term, depth + 1)


def _timer(timer: Timer) -> str:
    span = f"since {timer.since}, {'elapsed' if timer.elapsed else 'due'} at {timer.due}"
    when = span if timer.due else "elapsed earlier" if timer.elapsed else "waits for the log's clock to start"
    return f"  {timer.kind:{_MARGIN}}{when}" + (f": {timer.text}" if timer.text else "")


def _values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{text} is {_json(value)}" for text, value in values.items())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

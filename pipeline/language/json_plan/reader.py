"""Read an untrusted JSON plan, or refuse it with a coded error that names the JSON path.

The document's size, versions and capabilities are checked before its shape. The plan is then printed and
parsed again, because hosts store and run it as text, and so the limits on text apply to it too.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.json_plan.forms import fault
from tailwatch.pipeline.language.json_plan.query_ir import (
    ASP_VERSIONS,
    IR_VERSION,
    QUERY_PLAN,
    Declaration,
    Mode,
    QueryPlan,
)
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.language.syntax.parser import OTHER_SOURCES, parse, unknown_source
from tailwatch.pipeline.language.syntax.plan import Plan, Stage, parameter_uses
from tailwatch.pipeline.language.syntax.printer import print_plan

# These loose bounds are multiples of the limits on text. They cap the work before the parser applies those.
_VALUES_PER_BYTE = 3
_CHARACTERS_PER_BYTE = 16
_LEVELS_PER_NESTING = 6
_LEVELS_ABOVE_AN_EXPRESSION = 16

_OPS = [stage.op for stage in Stage.__subclasses__()]
_is_version = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})*").fullmatch


class ReadPlan(NamedTuple):
    """A plan that was read from JSON, with what the JSON says besides."""

    plan: Plan
    """The places of its nodes point into `print_plan(plan)`."""
    parameter_types: dict[str, str]
    """The declared type of each parameter that the plan uses."""
    mode: Mode


def plan_from_json(document: Any, limits: Limits = DEFAULT_LIMITS) -> ReadPlan:
    """Read a plan from JSON that has already been decoded."""
    _check_bulk(document, limits)
    if isinstance(document, dict):
        _check_versions(document)
        _check_capabilities(document)
    try:
        checked: QueryPlan = QUERY_PLAN.read(document, "$")
        query = _through_text(Plan(checked.source, checked.stages), limits)
    except RecursionError:
        raise _too_deep() from None
    return ReadPlan(query, _declared_types(checked.parameters, query), checked.mode)


def _check_bulk(document: Any, limits: Limits) -> None:
    """Refuse a document that is too large or too deep, without using recursion."""
    values, characters = _VALUES_PER_BYTE * limits.query_bytes, _CHARACTERS_PER_BYTE * limits.query_bytes
    level = [document]
    for _ in range(_LEVELS_PER_NESTING * limits.nesting + _LEVELS_ABOVE_AN_EXPRESSION):
        holders = [
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        ]
        values -= sum(map(len, holders))
        characters -= sum(len(each) for each in level if type(each) is str)
        if values < 0 or characters < 0:
            message = f"the plan is larger than a query of {limits.query_bytes:,} bytes"
            raise TailwatchError("resource_limit", message)
        if not (level := [each for holder in holders for each in holder]):
            return
    raise _too_deep()


def _check_versions(document: dict[str, Any]) -> None:
    """Versions are checked before the shape, since another major version may have any shape."""
    asp = document.get("asp")
    versions = [("$.irVersion", document.get("irVersion"), IR_VERSION)]
    if isinstance(asp, dict):
        versions += [(f"$.asp.{name}", asp.get(name), ours) for name, ours in ASP_VERSIONS.items()]
    for path, theirs, ours in versions:
        if isinstance(theirs, str) and _is_version(theirs) and theirs.split(".")[0] != ours.split(".")[0]:
            raise fault("unsupported_version", path, f"this release reads {ours}, not {theirs[:40]}")


def _check_capabilities(document: dict[str, Any]) -> None:
    source, stages = document.get("source"), document.get("stages")
    if isinstance(source, str) and source in OTHER_SOURCES:
        raise fault("unsupported_capability", "$.source", unknown_source(source).message)
    for at, stage in enumerate(stages if isinstance(stages, list) else ()):
        op = stage.get("op") if isinstance(stage, dict) else None
        if isinstance(op, str) and op not in _OPS:
            message = f"the stage {op[:40]!r} is not supported; the stages are {', '.join(_OPS)}"
            raise fault("unsupported_capability", f"$.stages[{at}].op", message)


def _through_text(built: Plan, limits: Limits) -> Plan:
    """Parse the plan's text, and check that the text says exactly what the plan does."""
    try:
        parsed = parse(print_plan(built), limits)
    except TailwatchError as error:
        raise fault(error.code, "$.stages", f"as text, {error.message}") from None
    for at, (stage, again) in enumerate(zip(built.stages, parsed.stages, strict=False)):
        if stage != again:
            raise fault("parse_error", f"$.stages[{at}]", "no query text says this")
    assert len(built.stages) == len(parsed.stages)
    return parsed


def _declared_types(declarations: Iterable[Declaration], query: Plan) -> dict[str, str]:
    types: dict[str, str] = {}
    for at, declaration in enumerate(declarations):
        if declaration.name in types:
            raise fault("parse_error", f"$.parameters[{at}]", f"${declaration.name[:200]} is declared twice")
        if not declaration.required:
            message = "parameters have no defaults, so each is required"
            raise fault("unsupported_capability", f"$.parameters[{at}].required", message)
        types[declaration.name] = declaration.type
    used = sorted(set(parameter_uses(query)))
    for name in used:
        if name not in types:
            raise fault("parse_error", "$.parameters", f"${name[:200]} is used but not declared")
    return {name: types[name] for name in used}


def _too_deep() -> TailwatchError:
    return TailwatchError("resource_limit", "the plan's expressions nest too deeply; simplify them")

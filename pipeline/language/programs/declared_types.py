"""Compile a plan that came as JSON, and check its parameters against the types that the JSON declares."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.language.syntax.plan import Plan
from tailwatch.pipeline.language.syntax.printer import print_plan

_STRING_READERS: dict[str, Callable[[str], object]] = {
    "string": str,
    "timestamp": parse_time,
    "duration": parse_duration,
}


def compile_plan(
    query: Plan,
    declared: Mapping[str, str],
    parameters: Mapping[str, Any],
    *,
    sees_everything: bool = True,
    limits: Limits = DEFAULT_LIMITS,
    one_off: bool = False,
    secrets: Collection[str] = (),
) -> tuple[Program, dict[str, Any]]:
    """Return the program, and the parameters tagged with their types, for storing and hashing."""
    tagged = _tag_as_declared(parameters, declared)
    program = compile_query(
        print_plan(query),
        tagged,
        sees_everything=sees_everything,
        limits=limits,
        one_off=one_off,
        secrets=secrets,
    )
    for name, found in program.parameter_types.items():
        fits_any_list = tagged[name] == [] and declared[name].endswith("[]")
        if found != declared[name] and not fits_any_list:
            raise _mismatch(name, declared[name], f"a {found}")
    return program, tagged


def _tag_as_declared(parameters: Mapping[str, Any], declared: Mapping[str, str]) -> dict[str, Any]:
    """Tag each string with its declared type. In query text, the place where it is used would decide."""
    tagged = {name: parameters[name] for name in declared if name in parameters}
    for name, value in tagged.items():
        if isinstance(value, str) and (read := _STRING_READERS.get(declared[name])):
            if read(value) is None:
                raise _mismatch(name, declared[name], "a string of another form")
            tagged[name] = {declared[name]: value}
    return tagged


def _mismatch(name: str, declared: str, found: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", f"the plan declares ${name} a {declared}, but it is {found}")

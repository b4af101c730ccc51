"""Describe a group of a view or a window."""

from collections.abc import Sequence
from typing import Any

import msgspec

from tailwatch.pipeline.basics.values import Value, to_json
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.why.findings import Group
from tailwatch.pipeline.why.terms import cut, shortened


def described_group(
    program: Program, keys: list[Value], summary: Sequence[Value] | None, member: bool
) -> Group:
    """`summary` begins with the values of the group's keys and aggregates."""
    stages = (stage for stage in program.plan.stages if isinstance(stage, plan.Group | plan.Summarize))
    names = [column.alias or print_path(column.path) for stage in stages for column in stage.columns]
    values = {name: shortened(to_json(value)) for name, value in zip(names, summary or (), strict=False)}
    return Group(key=to_json(keys), member=member, values=None if summary is None else values)


def name_of(key: list[Any]) -> str:
    return cut(msgspec.json.encode(key).decode()[1:-1], 200)

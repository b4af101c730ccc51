"""`tailwatch check`: find every fault in a configuration without starting anything."""

import sys
from pathlib import Path

from tailwatch.agents.host.memory import checked_budget
from tailwatch.cli.errors import (
    REFUSED,
    counted,
    describe,
    describe_warning,
    fail,
    of_subscription,
    printable,
    reader_left,
)
from tailwatch.config.absent import absent_in
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import check_each, load_policy
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.warnings.advice import unmapped_types


def run_check(path: Path, requires_secrets: bool = False) -> None:
    settings = Settings.load(path) if requires_secrets else Settings.load_without_secrets(path)
    checked_budget(settings)
    settings.read_references()
    faults, lines = [], []
    for outcome in check_each(settings, load_policy(settings), strict=True):
        if isinstance(outcome, TailwatchError):
            faults.append(outcome)
            continue
        definition, program = outcome
        if settings.kessel and not definition.grants.everything:
            for warning in unmapped_types(program, settings.kessel.permissions):
                print(describe_warning(of_subscription(definition.name, warning)), file=sys.stderr)
        sinks = ", ".join(definition.sinks) or "no sink"
        lines.append(
            f"{definition.name}: {program.shape}, as {definition.principal or 'everyone'}, to {sinks}"
        )
    verdict = f"{path} is valid, with {counted(len(lines), 'subscription')}"
    if absent := [f"not checked: {key}: {cause}" for key, cause in absent_in(settings)]:
        lines += absent
        verdict += f", apart from {counted(len(absent), 'secret')} that a start will need"
    if not faults:
        lines.append(verdict)
    status = 0
    try:
        print("".join(f"{printable(line)}\n" for line in lines), end="", flush=True)
    except BrokenPipeError:
        status = reader_left()
    for fault in faults[:-1]:
        print(describe(fault), file=sys.stderr)
    if faults:
        fail(faults[-1], REFUSED, as_json=not sys.stdout.isatty())
    if status:
        raise SystemExit(status)

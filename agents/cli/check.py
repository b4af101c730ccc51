"""`tailwatch check`: find every fault in a configuration without starting anything."""

import sys
from pathlib import Path

from agents.cli.errors import REFUSED, describe, fail, printable
from agents.config.settings import Settings
from agents.config.subscriptions import check_each, load_policy
from pipeline.errors import TailwatchError


def run_check(path: Path) -> None:
    settings = Settings.load(path)
    faults = []
    for outcome in check_each(settings, load_policy(settings), strict=True):
        if isinstance(outcome, TailwatchError):
            faults.append(outcome)
            continue
        definition, program = outcome
        sinks = ", ".join(definition.sinks) or "no sink"
        print(
            printable(
                f"{definition.name}: {program.shape}, as {definition.principal or 'everyone'}, to {sinks}"
            )
        )
    for fault in faults[:-1]:
        print(describe(fault), file=sys.stderr)
    if faults:
        fail(faults[-1], REFUSED, as_json=not sys.stdout.isatty())
    count = len(settings.subscriptions)
    print(printable(f"{path} is valid, with {count} subscription{'s' * (count != 1)}"))

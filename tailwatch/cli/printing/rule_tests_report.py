"""The results of `tailwatch test`."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from tailwatch.cli.errors import counted, describe_warning, of_subscription, printable
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.tools.rule_tests.compare import Line
from tailwatch.tools.rule_tests.file import INLINE
from tailwatch.tools.rule_tests.run import Result

_SIGNS = {"matched": " ", "missing": "-", "unexpected": "+"}
_LONGEST_RUN = 20


def as_text(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        lines.append(f"{'ok  ' if result.passed else 'FAIL'}  {result.file}: {result.name}")
        lines += (f"      {fault}" for fault in _shortened(result.faults))
        for name, diff in result.lines.items():
            if any(line.status != "matched" for line in diff):
                lines.append(f"      {name} (- expected, + delivered)")
                lines += (f"      {line}" for line in _diff(diff))
    for file, warning in _warnings(results):
        lines += describe_warning(warning._replace(message=f"{file}: {warning.message}")).split("\n")
    failed = sum(not result.passed for result in results)
    lines.append(f"{counted(len(results), 'test')}, {failed:,} failed")
    return "\n".join(map(printable, lines))


def as_json(results: Sequence[Result]) -> str:
    tests = [
        {
            "file": str(result.file),
            "name": result.name,
            "passed": result.passed,
            "faults": result.faults,
            "subscriptions": {
                name: [{"status": line.status, **line.delivery} for line in diff]
                for name, diff in result.lines.items()
            },
        }
        for result in results
    ]
    passed = sum(result.passed for result in results)
    report = {"passed": passed, "failed": len(results) - passed, "tests": tests}
    warnings = [{"file": str(file), **warning.to_json()} for file, warning in _warnings(results)]
    return json.dumps(report | {"warnings": warnings} if warnings else report)


def _warnings(results: Sequence[Result]) -> list[tuple[Path, QueryWarning]]:
    """Return each warning once for its file, however many tests run its subscription."""
    found = (
        (result.file, warning if name == INLINE else of_subscription(name, warning))
        for result in results
        for name, warnings in result.warnings.items()
        for warning in warnings
    )
    return list(dict.fromkeys(found))


def _diff(lines: Sequence[Line]) -> Iterator[str]:
    for status, run in groupby(lines, lambda line: line.status):
        yield from (f"{_SIGNS[status]} {text}" for text in _shortened([_describe(line) for line in run]))


def _describe(line: Line) -> str:
    words = []
    for name, value in line.delivery.items():
        text = value if name in ("at", "kind", "code") else json.dumps(value, ensure_ascii=False)
        words.append(text if name in ("kind", "code", "row", "rows") else f"{name} {text}")
    return "  ".join(words)


def _shortened(texts: list[str]) -> list[str]:
    more = len(texts) - _LONGEST_RUN
    return [*texts[:_LONGEST_RUN], f"and {more:,} more"] if more > 1 else texts

"""The results of `tailwatch test`."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from agents.cli.errors import counted, printable
from agents.rule_tests.compare import Line
from agents.rule_tests.run import Result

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
    return json.dumps({"passed": passed, "failed": len(results) - passed, "tests": tests})


def _diff(lines: Sequence[Line]) -> Iterator[str]:
    for status, run in groupby(lines, lambda line: line.status):
        yield from (f"{_SIGNS[status]} {text}" for text in _shortened([_describe(line) for line in run]))


def _describe(line: Line) -> str:
    words = []
    for name, value in line.delivery.items():
        text = value if name in ("at", "kind", "code") else json.dumps(value, ensure_ascii=False)
        words.append(f"{name} {text}" if name in ("at", "key", "null") else text)
    return "  ".join(words)


def _shortened(texts: list[str]) -> list[str]:
    more = len(texts) - _LONGEST_RUN
    return [*texts[:_LONGEST_RUN], f"and {more:,} more"] if more > 1 else texts

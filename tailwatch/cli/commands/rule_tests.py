"""`tailwatch test`: run rule tests, and print their results."""

from collections.abc import Sequence
from pathlib import Path

from tailwatch.cli.errors import print_out
from tailwatch.cli.printing.rule_tests_report import as_json, as_text
from tailwatch.tools.rule_tests.run import run_file


def run_tests(files: Sequence[Path], in_json: bool) -> int:
    results = [result for path in files for result in run_file(path)]
    print_out(as_json(results) if in_json else as_text(results))
    return 0 if all(result.passed for result in results) else 1

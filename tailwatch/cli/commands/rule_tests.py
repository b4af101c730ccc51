"""`tailwatch test`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.errors import print_out
from tailwatch.cli.support.options import ReportFormat

app = typer.Typer(rich_markup_mode=None)


@app.command("test")
def run_tests(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Test files, in TOML.")],
    format: Annotated[ReportFormat, typer.Option(help="A diff to read, or JSON.")] = ReportFormat.text,
) -> None:
    """Check subscriptions against sample events and expected deliveries.

    It exits with 1 if a test fails, and with 2 if a file is refused.

    Example: tailwatch test tailwatch.test.toml
    """
    from tailwatch.cli.printing.rule_tests_report import as_json, as_text
    from tailwatch.tools.rule_tests.run import run_file

    results = [result for path in files for result in run_file(path)]
    print_out(as_json(results) if format is ReportFormat.json else as_text(results))
    raise typer.Exit(0 if all(result.passed for result in results) else 1)

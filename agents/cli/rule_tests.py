"""`tailwatch test`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agents.cli.errors import reader_left

app = typer.Typer(rich_markup_mode=None)


class ResultFormat(StrEnum):
    text = "text"
    json = "json"


@app.command("test")
def run_tests(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Test files, in TOML.")],
    format: Annotated[ResultFormat, typer.Option(help="A diff to read, or JSON.")] = ResultFormat.text,
) -> None:
    """Check subscriptions against sample events and expected deliveries.

    It exits with 1 if a test fails, and with 2 if a file is refused.

    Example: tailwatch test docs/examples/tailwatch.test.toml
    """
    from agents.cli.rule_tests_report import as_json, as_text
    from agents.rule_tests.run import run_file

    results = [result for path in files for result in run_file(path)]
    try:
        print(as_json(results) if format is ResultFormat.json else as_text(results), flush=True)
    except BrokenPipeError:
        raise typer.Exit(reader_left()) from None
    raise typer.Exit(0 if all(result.passed for result in results) else 1)

"""The flags of `tailwatch status`, `seed` and `mcp`."""

from enum import StrEnum
from typing import Annotated

import typer

from tailwatch.cli.support.options import CaFile, TokenFile, TokenText, Urls, wants_json

app = typer.Typer(rich_markup_mode=None)


class StatusFormat(StrEnum):
    """The values of `--format`."""

    json = "json"
    table = "table"


@app.command()
def status(
    url: Urls,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: Annotated[StatusFormat | None, typer.Option(help="By default, a table on a terminal.")] = None,
) -> None:
    """Say how the whole installation is doing. Exits with 1 if it is unwell, and 3 if no server answers.

    Example: tailwatch status --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.status import run_status

    raise typer.Exit(run_status(url, token, token_file, ca_file, wants_json(format)))


@app.command()
def seed(
    url: Urls,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="The export, as JSON; - is stdin.")
    ] = None,
    from_kessel: Annotated[
        str | None, typer.Option(metavar="DSN", help="Read Kessel's PostgreSQL database, in place of files.")
    ] = None,
    reconcile: Annotated[
        bool, typer.Option("--reconcile", help="Also correct and delete resources. Shows a plan first.")
    ] = False,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When the export was begun. By default, its newest time."),
    ] = None,
    max_deletes: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Allow N deletes, even if the export looks partial."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Carry out the plan without asking.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the whole plan, and change nothing.")
    ] = False,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Fill in the resources that are older than the topic, or with --reconcile mend what was lost.

    Example: tailwatch seed --from-kessel postgresql://reader@kessel-db/inventory --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.seed import SeedOptions, run_seed
    from tailwatch.cli.support.remote import connected

    options = SeedOptions(files or [], from_kessel, reconcile, as_of, max_deletes, yes, dry_run)
    options.check()
    with connected(url, token, token_file, ca_file, as_json=False) as client:
        exit_status = run_seed(client, options)
    raise typer.Exit(exit_status)


@app.command()
def mcp(url: Urls, token: TokenText = None, token_file: TokenFile = None, ca_file: CaFile = None) -> None:
    """Give an agent alerts, queries, context and a way to propose insights: MCP over stdio.

    Example: tailwatch mcp --url http://127.0.0.1:8470 --token-file agent.token
    """
    from tailwatch.cli.commands.mcp import run_mcp

    run_mcp(url, token, token_file, ca_file)

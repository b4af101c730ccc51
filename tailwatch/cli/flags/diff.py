"""The flags of `tailwatch diff`."""

from typing import Annotated

import typer

from tailwatch.cli.support.options import (
    DEFAULT_CONFIG,
    CaFile,
    ConfigFile,
    ForPrincipal,
    TokenFile,
    TokenText,
    Urls,
)

app = typer.Typer(rich_markup_mode=None)


@app.command()
def diff(
    url: Urls,
    config: ConfigFile = DEFAULT_CONFIG,
    period: Annotated[
        str, typer.Option(metavar="DURATION", help="How far back to replay the rules that are not views.")
    ] = "1d",
    limit: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="The most rows to show of each outcome.")
    ] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Say what a changed configuration would fire, resolve and keep, before it is deployed.

    It needs none of the configuration's secrets. It exits with 0 if no subscription differs, 1 if some do,
    and 4 if something could not be compared. With --principal, only that principal's rules count.

    Example: tailwatch diff --config tailwatch.toml --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.diff import proposal, show
    from tailwatch.cli.support.remote import connected

    proposed = proposal(config)
    with connected(url, token, token_file, ca_file, as_json, principal) as client:
        answer = client.rules.diff(**proposed, period=period, limit=limit)
    raise typer.Exit(show(answer, as_json))

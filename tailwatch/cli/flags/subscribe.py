"""The flags of `tailwatch subscribe`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.support import options
from tailwatch.cli.support.options import (
    CaFile,
    ForPrincipal,
    Params,
    QueryFile,
    QueryText,
    RowsAs,
    TokenFile,
    TokenText,
    Urls,
    wants_json,
)

app = typer.Typer(rich_markup_mode=None)


@app.command()
def subscribe(
    url: Urls,
    query: QueryText = None,
    query_file: QueryFile = None,
    param: Params = None,
    secret_param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Like --param, but never shown or logged.")
    ] = None,
    secret_param_env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VARIABLE", help="The same, from a variable.")
    ] = None,
    secret_param_file: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="The same, from a file.")
    ] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Read this durable subscription; with a query, put it."),
    ] = None,
    principal: ForPrincipal = None,
    start: Annotated[
        str | None, typer.Option(metavar="WHEN", help="earliest (the default), now, or a timestamp.")
    ] = None,
    cursor: Annotated[str | None, typer.Option(metavar="TEXT", help="Resume after this cursor.")] = None,
    cursor_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Resume from this file, and keep it up to date.")
    ] = None,
    ca_file: CaFile = None,
    follow: Annotated[bool, typer.Option(help="Go on with the tail, or end after the replay.")] = True,
    format: RowsAs = None,
) -> None:
    """Replay a subscription from a server, then tail it. It reconnects by cursor.

    Example: tailwatch subscribe --url http://127.0.0.1:8470 --query 'from resources'
    """
    from tailwatch.cli.commands.subscribe import Wanted, run_subscribe
    from tailwatch.cli.support.credentials import secret_parameters, token_from

    only_reads = name is not None and query is None and query_file is None
    wanted = Wanted(
        None if only_reads else options.query_text(query, query_file),
        options.parameters(param),
        secret_parameters(secret_param or (), secret_param_env or (), secret_param_file or ()),
        name and options.text_flag("--name", name),
        start,
        cursor,
        follow,
    )
    bearer, principal = (
        token_from(token, token_file),
        principal and options.text_flag("--principal", principal),
    )
    raise typer.Exit(run_subscribe(url, bearer, ca_file, wanted, cursor_file, wants_json(format), principal))

"""The flags of `tailwatch why`."""

from typing import Annotated

import typer

from tailwatch.cli.support.options import (
    CaFile,
    ForPrincipal,
    ReportAs,
    TokenFile,
    TokenText,
    Urls,
    text_flag,
    wants_json,
)

app = typer.Typer(rich_markup_mode=None)


@app.command()
def why(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The subscription.")],
    resource: Annotated[str, typer.Argument(metavar="RESOURCE", help="The resource's id.")],
    url: Urls,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Explain an earlier time: a timestamp, or so long ago.")
    ] = None,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: ReportAs = None,
) -> None:
    """Say why a subscription did or did not fire for a resource.

    Example: tailwatch why failed-clusters eu-1 --url http://127.0.0.1:8470 --as-of 90m
    """
    from tailwatch.cli.errors import print_out
    from tailwatch.cli.printing.why import lines_of
    from tailwatch.cli.support.past import past_flag
    from tailwatch.cli.support.remote import connected, print_lines
    from tailwatch.pipeline.basics.times import format_time

    time, as_json = past_flag("--as-of", as_of), wants_json(format)
    name, resource = text_flag("NAME", name), text_flag("RESOURCE", resource)
    with connected(url, token, token_file, ca_file, as_json, principal) as client:
        answer = client.why(name, resource, as_of=None if time is None else format_time(time))
        if as_json:
            print_lines([answer])
        else:
            print_out("\n".join(lines_of(answer)))

"""The flags of `tailwatch alerts`."""

from enum import StrEnum
from typing import Annotated

import typer

from tailwatch.cli.support.options import CaFile, RowsAs, TokenFile, TokenText, Urls, text_flag, wants_json

app = typer.Typer(rich_markup_mode=None)


class State(StrEnum):
    """The values of `--state`."""

    firing = "firing"
    pending = "pending"


@app.command()
def alerts(
    url: Urls,
    subscription: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this subscription's.")
    ] = None,
    principal: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this team's. An operator may name any owner.")
    ] = None,
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    severity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only those of this severity. Repeatable.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, 100 in a table, and all as jsonl.")
    ] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Show what is firing or pending, the most severe first. Exits with 3 if the list is incomplete.

    Example: tailwatch alerts --url http://127.0.0.1:8470 --severity critical
    """
    from tailwatch.cli.commands.alerts import print_alerts
    from tailwatch.cli.support.remote import connected

    as_json = wants_json(format)
    subscription = subscription and text_flag("--subscription", subscription)
    severities = text_flag("--severity", ",".join(severity)) if severity else None
    with connected(url, token, token_file, ca_file, as_json, principal) as client:
        exit_status = print_alerts(client, subscription, state, severities, limit, as_json)
    raise typer.Exit(exit_status)

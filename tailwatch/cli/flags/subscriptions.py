"""The flags of `tailwatch subscriptions`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.support.options import CaFile, RowsAs, TokenFile, TokenText, wants_json

app = typer.Typer(
    help="List, stop, start and delete anyone's subscriptions, also with the service down.\n\n"
    "Example: tailwatch subscriptions list --url http://127.0.0.1:8470",
    rich_markup_mode=None,
)

Urls = Annotated[
    list[str] | None, typer.Option("--url", metavar="URL", help="The server. Repeat it to fail over.")
]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", help="In place of --url: work on its data_dir, or in its Kafka."
    ),
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The subscription.")]
Owner = Annotated[
    str | None, typer.Option(metavar="NAME", help="Its owner, if several have one of this name.")
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Its owner is told this.")]


@app.command("list")
def list_subscriptions(
    url: Urls = None,
    config: Config = None,
    principal: Annotated[str | None, typer.Option(metavar="NAME", help="Only this owner's.")] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Show each subscription's owner, origin, state, lag and size, the largest first.

    Example: tailwatch subscriptions list --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.subscriptions import Access, show

    show(Access(url, config, token, token_file, ca_file), principal, wants_json(format))


@app.command()
def stop(
    name: Name,
    url: Urls = None,
    config: Config = None,
    principal: Owner = None,
    reason: Reason = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Stop a subscription until it is edited or started. Its alerts are resolved.

    Example: tailwatch subscriptions stop census --principal alice --config tailwatch.toml
    """
    from tailwatch.cli.commands.subscriptions import Access, change

    change(Access(url, config, token, token_file, ca_file), "stop", name, principal, reason)


@app.command()
def start(
    name: Name,
    url: Urls = None,
    config: Config = None,
    principal: Owner = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Start a subscription that has stopped, or was set aside, as an edit would.

    Example: tailwatch subscriptions start census --principal alice --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.subscriptions import Access, change

    change(Access(url, config, token, token_file, ca_file), "start", name, principal, None)


@app.command()
def delete(
    name: Name,
    url: Urls = None,
    config: Config = None,
    principal: Owner = None,
    reason: Reason = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Stop and remove a subscription that was made through the API.

    Example: tailwatch subscriptions delete census --principal alice --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.subscriptions import Access, change

    change(Access(url, config, token, token_file, ca_file), "delete", name, principal, reason)

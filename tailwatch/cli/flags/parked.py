"""The flags of `tailwatch parked`, `pause` and `unpause`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailwatch.cli.errors import counted, printable
from tailwatch.cli.support.options import (
    CaFile,
    RowsAs,
    TokenFile,
    TokenText,
    Urls,
    refusal,
    text_flag,
    wants_json,
)

if TYPE_CHECKING:
    from tailwatch.client import Client

app = typer.Typer(rich_markup_mode=None)
parked = typer.Typer(
    help="List, resend or discard what a sink finally failed to take.\n\n"
    "Example: tailwatch parked list --url http://127.0.0.1:8470",
    rich_markup_mode=None,
)
app.add_typer(parked, name="parked")

Name = Annotated[str, typer.Argument(metavar="NAME", help="One of the token's durable subscriptions.")]
Sink = Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this sink.")]
Subscription = Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this subscription.")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[DELIVERY_ID]...", help="Only these.")]


@app.command()
def pause(
    url: Urls,
    name: Name,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="By default, until `tailwatch unpause`.")
    ] = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Hold back a subscription's messages. Alerts that have fired are still resolved.

    Example: tailwatch pause failed-clusters --for 2h --url http://127.0.0.1:8470
    """
    with _client(url, token, token_file, ca_file) as client:
        until = client.pause_subscription(text_flag("NAME", name), duration).paused_until
    print(f"{printable(name)} is paused" + (f" until {until}" if until else ""))


@app.command()
def unpause(
    url: Urls, name: Name, token: TokenText = None, token_file: TokenFile = None, ca_file: CaFile = None
) -> None:
    """End a pause. What began to fire meanwhile, and still does, is sent now.

    Example: tailwatch unpause failed-clusters --url http://127.0.0.1:8470
    """
    with _client(url, token, token_file, ca_file) as client:
        client.unpause_subscription(text_flag("NAME", name))
    print(f"{printable(name)} is not paused")


@parked.command("list")
def list_parked(
    url: Urls,
    sink: Sink = None,
    subscription: Subscription = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Show the oldest N.")] = 1000,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print the parked deliveries, oldest first, each with the cause.

    Example: tailwatch parked list --sink pager --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.parked import print_parked

    as_json = wants_json(format)
    with _client(url, token, token_file, ca_file, as_json) as client:
        print_parked(client, sink, subscription, limit, as_json)


@parked.command()
def resend(
    url: Urls,
    ids: Ids = None,
    sink: Sink = None,
    subscription: Subscription = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Send parked deliveries again, in order.

    Example: tailwatch parked resend --sink pager --url http://127.0.0.1:8470
    """
    with _client(url, token, token_file, ca_file) as client:
        count = client.resend_parked(sink=sink, subscription=subscription, delivery_ids=ids or None)
    print(f"{counted(count, 'message')} queued")


@parked.command()
def discard(
    url: Urls,
    ids: Ids = None,
    sink: Sink = None,
    subscription: Subscription = None,
    everything: Annotated[bool, typer.Option("--all", help="All that the token may see.")] = False,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Give up on parked deliveries.

    Example: tailwatch parked discard --subscription noisy --url http://127.0.0.1:8470
    """
    if not (ids or sink or subscription or everything):
        raise refusal("say which: give delivery ids, --sink, --subscription or --all")
    with _client(url, token, token_file, ca_file) as client:
        count = client.discard_parked(sink=sink, subscription=subscription, delivery_ids=ids or None)
    print(f"{counted(count, 'message')} discarded")


def _client(
    urls: list[str], token: str | None, token_file: Path | None, ca_file: Path | None, as_json: bool = False
) -> AbstractContextManager["Client"]:
    from tailwatch.cli.support.remote import connected

    return connected(urls, token, token_file, ca_file, as_json)

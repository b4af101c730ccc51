"""The flags of `tailwatch parked`, `fates`, `pause`, `unpause` and `pauses`."""

from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailwatch.cli.errors import FAILED, counted, printable
from tailwatch.cli.support.options import (
    CaFile,
    ForPrincipal,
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

_LARGEST_PAGE = 1000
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
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Begin then, such as 2027-01-09T22:00:00Z.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="End then, in place of --for.")] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Only the alerts with this label, severity or key. Repeatable."
        ),
    ] = None,
    comment: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for your colleagues.")] = None,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Hold back a subscription's alerts, now or later. Those that have fired are still resolved.

    Example: tailwatch pause failed-clusters --for 2h --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.parked import in_words

    name, labels = text_flag("NAME", name), _labels(label or [])
    with _client(url, token, token_file, ca_file, principal) as client:
        if start is None and until is None and comment is None and not labels:
            ends = client.pause_subscription(name, duration).paused_until
            print(f"{printable(name)} is paused" + (f" until {ends}" if ends else ""))
            return
        added = client.pauses.add(
            name,
            start=start and text_flag("--from", start),
            until=until and text_flag("--until", until),
            duration=duration,
            labels=labels,
            comment=comment and text_flag("--comment", comment),
        )
    print(printable(f"{name} {in_words(added)}"))


@app.command()
def unpause(
    url: Urls,
    name: Name,
    pause_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="One pause. By default, those that now hold back all alerts."),
    ] = None,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """End a pause. What began to fire meanwhile, and still does, is sent now.

    Example: tailwatch unpause failed-clusters --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.parked import in_words

    name = text_flag("NAME", name)
    with _client(url, token, token_file, ca_file, principal) as client:
        if pause_id is None:
            client.unpause_subscription(name)
        else:
            client.pauses.end(name, pause_id)
        left = client.pauses.list(name)
    if not any(each.state == "active" for each in left):
        print(f"{printable(name)} is not paused")
    for each in left:
        print(printable(f"{name} {in_words(each)}"))


@app.command()
def pauses(
    url: Urls,
    name: Name,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print a subscription's pauses that are in force or still to come.

    Example: tailwatch pauses failed-clusters --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.parked import print_pauses

    as_json = wants_json(format)
    with _client(url, token, token_file, ca_file, principal, as_json) as client:
        print_pauses(client.pauses.list(text_flag("NAME", name)), as_json)


@app.command()
def fates(
    url: Urls,
    name: Name,
    key: Annotated[str | None, typer.Option(metavar="TEXT", help="Only those of this key of a view.")] = None,
    resource: Annotated[str | None, typer.Option(metavar="ID", help="Only those of this resource.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Show the newest N.")] = 20,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
    format: RowsAs = None,
) -> None:
    """Print a subscription's latest deliveries, and what became of each at each sink.

    Example: tailwatch fates failed-clusters --resource us-1 --url http://127.0.0.1:8470
    """
    from tailwatch.cli.commands.parked import print_fates

    as_json = wants_json(format)
    with _client(url, token, token_file, ca_file, principal, as_json) as client:
        found = client.fates.list(
            text_flag("NAME", name),
            key=key and text_flag("--key", key),
            resource=resource and text_flag("--resource", resource),
            page_size=min(limit, _LARGEST_PAGE),
        )
        print_fates(list(islice(found, limit)), as_json)


@parked.command("list")
def list_parked(
    url: Urls,
    sink: Sink = None,
    subscription: Subscription = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Show the oldest N.")] = 1000,
    principal: ForPrincipal = None,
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
    with _client(url, token, token_file, ca_file, principal, as_json) as client:
        print_parked(client, sink, subscription, limit, as_json)


@parked.command()
def resend(
    url: Urls,
    ids: Ids = None,
    sink: Sink = None,
    subscription: Subscription = None,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Send parked deliveries again, in order, and say whether the sink took them.

    Example: tailwatch parked resend --sink pager --url http://127.0.0.1:8470
    """
    with _client(url, token, token_file, ca_file, principal) as client:
        outcome = client.fates.resend(sink=sink, subscription=subscription, delivery_ids=ids or None)
    rest = {"parked again": outcome.parked, "waiting": outcome.waiting}
    parts = [f"{counted(outcome.sent, 'message')} sent", *(f"{n:,} {word}" for word, n in rest.items() if n)]
    print(", ".join(parts) + (f": {printable(outcome.cause)}" if outcome.cause else ""))
    if outcome.parked:
        raise typer.Exit(FAILED)


@parked.command()
def discard(
    url: Urls,
    ids: Ids = None,
    sink: Sink = None,
    subscription: Subscription = None,
    everything: Annotated[bool, typer.Option("--all", help="All that the token may see.")] = False,
    principal: ForPrincipal = None,
    token: TokenText = None,
    token_file: TokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Give up on parked deliveries.

    Example: tailwatch parked discard --subscription noisy --url http://127.0.0.1:8470
    """
    if not (ids or sink or subscription or everything):
        raise refusal("say which: give delivery ids, --sink, --subscription or --all")
    with _client(url, token, token_file, ca_file, principal) as client:
        count = client.discard_parked(sink=sink, subscription=subscription, delivery_ids=ids or None)
    print(f"{counted(count, 'message')} discarded")


def _labels(flags: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for flag in flags:
        name, equals, value = text_flag("--label", flag).partition("=")
        if not equals:
            raise refusal(f"--label is NAME=VALUE, not {flag!r}")
        if labels.setdefault(name, value) != value:
            raise refusal(f"an alert has only one value of {name!r}; set a pause for each")
    return labels


def _client(
    urls: list[str],
    token: str | None,
    token_file: Path | None,
    ca_file: Path | None,
    principal: str | None,
    as_json: bool = False,
) -> AbstractContextManager["Client"]:
    from tailwatch.cli.support.remote import connected

    return connected(urls, token, token_file, ca_file, as_json, principal)

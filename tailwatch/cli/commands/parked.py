"""`tailwatch parked list`: print the deliveries that a sink finally failed to take."""

import sys

from tailwatch.cli.support.remote import print_lines
from tailwatch.client import Client
from tailwatch.models.subscriptions import ParkedDelivery


def print_parked(
    client: Client, sink: str | None, subscription: str | None, limit: int, as_json: bool
) -> None:
    found = client.list_parked(sink=sink, subscription=subscription, limit=limit)
    (print_lines if as_json else _print_table)(found.parked)
    if found.total > len(found.parked):
        print(f"and {found.total - len(found.parked):,} more", file=sys.stderr)


def _print_table(deliveries: list[ParkedDelivery]) -> None:
    from tailwatch.cli.printing.cells import print_cells

    rows = (
        (
            (each.delivery_id, f"{each.kind} {each.seq} of {each.subscription}", each.summary),
            (f"{each.sink}: {each.cause}", f"made {each.made_at}", f"parked {each.parked_at}"),
        )
        for each in deliveries
    )
    print_cells(("delivery", "failure"), rows, "parked deliveries")

"""Print parked deliveries, the fates of deliveries, and pauses."""

import sys

from tailwatch.cli.support.remote import print_lines
from tailwatch.client import Client
from tailwatch.models.fates import DeliveryFates
from tailwatch.models.pauses import Pause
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


def print_fates(deliveries: list[DeliveryFates], as_json: bool) -> None:
    if as_json:
        return print_lines(deliveries)
    from tailwatch.cli.printing.cells import print_cells

    rows = (
        (
            (each.time, "before an edit" if each.before_edit else None),
            (f"{each.kind} {each.seq}", each.summary),
            [
                f"{at.sink}: {at.fate}"
                + (f" at {at.at}" if at.at else "")
                + ("" if at.fate == "sent" else f". {at.detail}")
                for at in each.sinks
            ]
            or ["no sink"],
        )
        for each in deliveries
    )
    print_cells(("time", "delivery", "fate"), rows, "deliveries")


def print_pauses(pauses: list[Pause], as_json: bool) -> None:
    if as_json:
        return print_lines(pauses)
    from tailwatch.cli.printing.cells import print_cells

    rows = (
        (
            (each.id, each.state),
            (each.starts_at and f"from {each.starts_at}", f"until {each.until or 'it is ended'}"),
            _label_texts(each) or ["all"],
            ("the configuration" if each.origin == "configuration" else each.set_by, each.comment),
        )
        for each in pauses
    )
    print_cells(("pause", "time", "alerts", "set by"), rows, "pauses")


def in_words(pause: Pause) -> str:
    """The rest of a sentence that begins with the subscription's name."""
    state = "is paused" if pause.state == "active" else f"will be paused from {pause.starts_at}"
    until = f" until {pause.until}" if pause.until else ""
    labels = f" for {', '.join(_label_texts(pause))}" if pause.labels else ""
    return f"{state}{until}{labels} (pause {pause.id})"


def _label_texts(pause: Pause) -> list[str]:
    return [f"{name}={value}" for name, value in pause.labels.items()]

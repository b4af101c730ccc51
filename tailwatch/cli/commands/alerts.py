"""`tailwatch alerts`: print what is firing, and say which subscriptions could not be read."""

import sys
from collections.abc import Sequence

from tailwatch.cli.errors import FAILED, counted, printable
from tailwatch.cli.support.remote import print_lines
from tailwatch.client import Client
from tailwatch.models.alerts import IncompleteView, OpenAlert
from tailwatch.pipeline.output.templates import shortened

_IN_A_TABLE, _PAGE = 100, 1000
_LONGEST_LINE = 300


def print_alerts(
    client: Client,
    subscription: str | None,
    state: str | None,
    severity: str | None,
    limit: int | None,
    as_json: bool,
) -> int:
    """Returns the exit status."""
    room, cursor = limit or (sys.maxsize if as_json else _IN_A_TABLE), None
    shown: list[OpenAlert] = []
    missing: dict[tuple[str, str | None], IncompleteView] = {}
    while True:
        page = client.alerts.page(
            subscription=subscription, state=state, severity=severity, limit=min(room, _PAGE), cursor=cursor
        )
        (print_lines if as_json else shown.extend)(page.alerts)
        missing |= {(each.subscription, each.principal): each for each in page.incomplete}
        room, cursor = room - len(page.alerts), page.next_cursor
        if not (room and cursor):
            break
    if shown:
        _print_table(shown)
    if cursor or not as_json:
        summary = f"{page.counts.firing:,} firing, {page.counts.pending:,} pending"
        summary += " in the subscriptions that could be read" if missing else ""
        print(summary + ("; --limit shows more" if cursor else ""), file=sys.stderr)
    for each in missing.values():
        owner = f" of {each.principal}" if each.principal else ""
        print(printable(f"more may be firing in {each.subscription}{owner}: {each.message}"), file=sys.stderr)
    if (unnamed := page.counts.incomplete - len(missing)) > 0:
        print(f"and in {counted(unnamed, 'other subscription')}", file=sys.stderr)
    return FAILED if missing else 0


def _print_table(alerts: Sequence[OpenAlert]) -> None:
    from tailwatch.cli.printing.cells import print_cells

    print_cells(("severity", "alert", "subscription", "since"), map(_cells, alerts), "alerts")


def _cells(alert: OpenAlert) -> Sequence[Sequence[object]]:
    labels = " ".join(f"{name}={value}" for name, value in alert.labels.items())
    return (
        (alert.severity, alert.state, alert.paused and "paused"),
        (shortened(alert.summary, _LONGEST_LINE), shortened(labels, _LONGEST_LINE)),
        (alert.subscription, alert.principal),
        (
            _to_the_second(alert.since),
            not alert.since_is_exact and "or earlier",
            alert.fires_at and f"fires {_to_the_second(alert.fires_at)}",
            alert.paused_until and f"paused until {_to_the_second(alert.paused_until)}",
        ),
    )


def _to_the_second(time: str) -> str:
    return f"{time[:19]}Z"

"""`tailwatch query --url`: a backtest or a one-off query on a server's log.

A backtest is an ad-hoc stream that ends with its replay. A one-off query's rows are printed in the form of
deliveries, so that the same script can read both.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from tailwatch.cli.errors import FAILED, fail, of_subscription
from tailwatch.cli.printing.output import Output
from tailwatch.cli.support.options import parameters, query_text, refusal
from tailwatch.cli.support.past import past_flag
from tailwatch.cli.support.remote import as_own, as_own_warning, status_of
from tailwatch.client import ApiError, ApiWarning, Client, Delivery, TimedDelivery
from tailwatch.pipeline.basics.times import format_time


class Asked(NamedTuple):
    """One query. It has a name if it comes from a configuration."""

    name: str
    query: str
    parameters: dict[str, Any]


class When(NamedTuple):
    """The part of the log that the flags ask about."""

    start: int | None
    until: int | None
    is_one_off: bool
    as_of: int | None


def queries_of(
    text: str | None, file: Path | None, flags: Sequence[str] | None, subscriptions: Path | None
) -> list[Asked]:
    if subscriptions is None:
        return [Asked("", query_text(text, file), parameters(flags))]
    from tailwatch.cli.commands.query import configured

    return [Asked(each.name, each.query, each.parameters) for each, _ in configured(subscriptions, None)]


def when_of(start: str | None, until: str | None, as_of: str | None) -> When:
    if as_of is not None and (start or until):
        raise refusal("--as-of runs the query once, so it does not go with a backtest's --start and --until")
    if start == "now":
        raise refusal("a backtest from now has nothing to read; for the present rows, use --as-of now")
    first, last = past_flag("--start", None if start == "earliest" else start), past_flag("--until", until)
    if first is not None and last is not None and last < first:
        raise refusal("--until is before --start")
    return When(first, last, as_of is not None, past_flag("--as-of", as_of))


def run_on_server(client: Client, queries: Sequence[Asked], when: When, as_json: bool) -> None:
    with closing(Output(as_json)) as output:
        for asked in queries:
            warnings, has_begun = list[ApiWarning](), False
            try:
                for delivery in _run(client, asked, when, warnings):
                    output.deliver([delivery])
                    has_begun = True
            except ApiError as error:
                output.flush()
                own = as_own(error, asked.query)
                own.message = f"subscription {asked.name}: {own.message}" if asked.name else own.message
                fail(own, FAILED if has_begun else status_of(error), as_json)
            output.flush()
            for at, warning in enumerate(warnings):
                if warning not in warnings[:at]:
                    output.warn(of_subscription(asked.name, as_own_warning(warning, asked.query)))


def _run(client: Client, asked: Asked, when: When, warnings: list[ApiWarning]) -> Iterator[Delivery]:
    """A query that cannot be a subscription, such as a total over all events, is run once instead."""
    if when.is_one_off:
        return _rows(client, asked, when.as_of, warnings)
    try:
        warnings += client.explain(asked.query, asked.parameters, mode="subscription").warnings
    except ApiError as error:
        if error.code != "unsupported_capability" or when.start is not None:
            raise
        return _rows(client, asked, when.until, warnings)
    return _backtest(client, asked, when, warnings)


def _rows(client: Client, asked: Asked, as_of: int | None, warnings: list[ApiWarning]) -> Iterator[Delivery]:
    size, seq = client.capabilities().limits["pageSize"], 0
    time = None if as_of is None else format_time(as_of)
    for page in client.pages(asked.query, asked.parameters, page_size=size, wait=5, as_of=time):
        warnings += page.warnings
        for row in page.rows:
            seq += 1
            yield Delivery(f"row-{seq}", seq, None, "replay", "row", row, subscription=asked.name or None)


def _backtest(client: Client, asked: Asked, when: When, warnings: list[ApiWarning]) -> Iterator[Delivery]:
    start = "earliest" if when.start is None else format_time(when.start)
    until = None if when.until is None else format_time(when.until)
    with client.subscribe(
        asked.query, asked.parameters, start=start, wait=5, follow=False, include_time=True
    ) as stream:
        for delivery in stream:
            assert isinstance(delivery, TimedDelivery)
            if until and delivery.time and delivery.time > until:  # the two texts sort as their times do
                break
            yield replace(delivery, cursor=None, subscription=asked.name or None)
        warnings += stream.warnings

"""`tailwatch subscriptions`: ask a server, or open its store if the service is down."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec

from tailwatch.cli.errors import FAILED, fail, printable
from tailwatch.cli.printing.cells import print_cells
from tailwatch.cli.support import remote
from tailwatch.cli.support.options import refusal, text_flag
from tailwatch.client import Client
from tailwatch.models.subscriptions import ManagedSubscription
from tailwatch.pipeline.basics.errors import TailwatchError

if TYPE_CHECKING:
    from tailwatch.agents.host.offline import OfflineStore
    from tailwatch.agents.host.roster import Action

T = TypeVar("T")
_QUERY_SHOWN = 200


class Access(NamedTuple):
    """How to reach the subscriptions: through a server's URLs, or through its configuration."""

    urls: list[str] | None
    config: Path | None
    token: str | None
    token_file: Path | None
    ca_file: Path | None

    def client(self, as_json: bool = False) -> AbstractContextManager[Client]:
        return remote.connected(self.urls or [], self.token, self.token_file, self.ca_file, as_json)

    def check(self) -> None:
        if bool(self.urls) == bool(self.config):
            raise refusal("give --url to ask a server, or --config if the service is down")


def show(access: Access, principal: str | None, as_json: bool) -> None:
    access.check()
    if access.config:
        described = _on_store(access.config, lambda store: store.list_subscriptions(), as_json)
        found = msgspec.convert(described, list[ManagedSubscription])
    else:
        with access.client(as_json) as client:
            found = client.admin.list_subscriptions()
    owner = principal and text_flag("--principal", principal)
    (remote.print_lines if as_json else _print_table)(
        [each for each in found if owner in (None, each.principal)]
    )


def change(access: Access, action: "Action", name: str, principal: str | None, reason: str | None) -> None:
    access.check()
    name, principal = text_flag("NAME", name), principal and text_flag("--principal", principal)
    reason = reason and text_flag("--reason", reason)
    if access.config:
        _on_store(access.config, lambda store: store.change(action, name, principal, reason), as_json=False)
    else:
        with access.client() as client:
            if action == "start":
                client.admin.start(name, principal)
            else:
                (client.admin.stop if action == "stop" else client.admin.delete)(name, principal, reason)
    outcomes = {"stop": "stopped", "start": "started", "delete": "deleted"}
    print(f"{printable(name)} is {outcomes[action]}")


def _on_store(config: Path, job: Callable[["OfflineStore"], Awaitable[T]], as_json: bool) -> T:
    from tailwatch.agents.embedded.offline import is_store_of_serve, stopped_serve
    from tailwatch.config.settings import Settings

    settings = Settings.load(config)
    if settings.kafka is None or is_store_of_serve(settings):
        opening = stopped_serve(settings)
    else:
        from tailwatch.agents.worker.offline import store_in_kafka

        opening = store_in_kafka(settings, settings.kafka)

    async def run() -> T:
        async with opening as store:
            return await job(store)

    try:
        return asyncio.run(run())
    except TailwatchError as error:
        if error.retryable:
            fail(error, FAILED, as_json)
        raise


def _print_table(subscriptions: list[ManagedSubscription]) -> None:
    rows = (
        (
            (each.name, each.query[:_QUERY_SHOWN] + "…" * (len(each.query) > _QUERY_SHOWN)),
            (each.principal, f"from the {'API' if each.origin == 'api' else each.origin}"),
            (each.state, each.reason),
            (_amount(each.lag_seconds, "s"), _amount(each.lag_entries, "entries")),
            (_amount(each.state_bytes, "bytes"), _amount(each.state_entries, "entries")),
        )
        for each in subscriptions
    )
    print_cells(("subscription", "owner", "state", "lag", "size"), rows, "subscriptions")


def _amount(number: float | None, unit: str) -> str | None:
    return None if number is None else f"{number:,.0f} {unit}"

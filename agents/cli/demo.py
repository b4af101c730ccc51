"""`tailwatch demo`: the embedded host on generated traffic, with alerts for two principals."""

import asyncio
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from agents import demo
from agents.auth.access import digest_of
from agents.cli.errors import printable
from agents.cli.service import run_until_stopped
from agents.cli.table import Screen
from agents.clock import wall_clock
from agents.config.policy import Policy
from agents.config.settings import Settings
from agents.config.sinks import SinkSettings
from agents.config.subscriptions import configured_definitions
from agents.demo.review import review_one
from agents.embedded.host import EmbeddedHost
from agents.http.server import Server
from agents.sinks.base import Sink
from agents.sinks.registry import make_sinks
from agents.traffic.generator import Traffic
from agents.traffic.pacing import paced
from pipeline.sequencer import Counts
from pipeline.times import SECOND
from tables.sink_ledger import Outgoing

_RATE = 20
_HEAD_START = 10 * SECOND
"""The traffic begins this long ago, so that there is something to see at once."""
_COLOURS = {"alice": "cyan", "bob": "magenta"}


class _Screen(Sink):
    """The demo's sink."""

    def __init__(self, console: Screen, principals: Mapping[str, str]) -> None:
        super().__init__(SinkSettings())
        self.alerts: Counter[str] = Counter()
        self.console, self._principals = console, principals

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        for each in outgoing:
            delivery, principal = json.loads(bytes(each.delivery)), self._principals[each.subscription]
            self.alerts[principal] += 1
            details = " | ".join(map(_describe, delivery.get("rows") or [delivery.get("row", {})]))
            self.show(principal, each.subscription.removeprefix(f"{principal}-"), each.kind, details)

    def show(self, principal: str, name: str, kind: str, details: str) -> None:
        line = Text(f"{principal:<6}", f"bold {_COLOURS[principal]}")
        line.append(f"{name:<16}", "bold")
        line.append(f"{kind:<10}", "dim")
        self.console.print(line.append(printable(details)), soft_wrap=True)


def run_demo(events: int | None, seed: int) -> None:
    console = Screen(highlight=False)
    with TemporaryDirectory(prefix="tailwatch-demo-") as data:
        settings = Settings.read(Path(demo.__file__).with_name("tailwatch.toml")).model_copy(
            update={"data_dir": Path(data)}
        )
        _introduce(console, settings)
        principals = {name: str(each.principal) for name, each in settings.subscriptions.items()}
        screen, counts = _Screen(console, principals), Counts()
        run_until_stopped(lambda: _play(settings, screen, counts, events, seed))
    told = ", ".join(f"{screen.alerts[name]:,} for {name}" for name in _COLOURS)
    console.print(f"\n{counts.records:,} records, {counts.duplicates:,} duplicates dropped. Alerts: {told}.")
    if console.exit_status:
        raise SystemExit(console.exit_status)


async def _play(settings: Settings, screen: _Screen, counts: Counts, events: int | None, seed: int) -> None:
    """A given number of records is played at once, as if they had just happened."""
    start = max(0, wall_clock() - (_HEAD_START if events is None else events * SECOND // _RATE))
    records = islice(Traffic(seed, start=start, rate=_RATE), events)
    host = EmbeddedHost(settings, make_sinks(settings) | {"screen": screen}, "scratch")
    server, tokens = Server(host), _hand_out_tokens(host)

    async def review() -> None:
        await review_one(
            server.url, tokens, lambda who, *what: screen.show(who, "insight", *what), events is None
        )

    async with host.running(configured_definitions(settings)), asyncio.TaskGroup() as group:
        await server.start()
        host.open()
        try:
            reviewing = group.create_task(review()) if events is None else None
            async for batch in paced(records, live=events is None):
                await host.ingest(batch, counts)
                if screen.console.exit_status:
                    break
            if reviewing:
                reviewing.cancel()
            else:
                await host.drain()
                await review()
        finally:
            await server.stop()


def _hand_out_tokens(host: EmbeddedHost) -> dict[str, str]:
    tokens, policy = {name: token_hex() for name in _COLOURS}, host.node.access.policy
    assert policy is not None
    policy.tokens |= {digest_of(token): name for name, token in tokens.items()}
    return tokens


def _introduce(console: Console, settings: Settings) -> None:
    assert settings.policy is not None
    policy = Policy.load(settings.policy)
    console.print("One stream of Kessel records. Each principal is told only of what it may see.\n")
    for name, colour in _COLOURS.items():
        console.print(
            f"  [bold {colour}]{name:<6}[/] sees {', '.join(sorted(policy.grants(name).workspaces))}"
        )
    queries = {name.partition("-")[2]: each.query for name, each in settings.subscriptions.items()}
    for name, query in queries.items():
        console.print(Text(f"\n  {name}", "bold"))
        for line in query.strip().splitlines():
            console.print(Text(f"    {line}", "dim"), soft_wrap=True)
    console.print(
        "\nAlice's cluster-failed also proposes insights, and she reviews the first. Ctrl-C stops.\n"
    )


def _describe(row: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in row.items())

"""The demo's sinks, which print to its terminal."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from tailwatch.agents.sinks.base import Sink, UnacceptableError
from tailwatch.cli.errors import printable
from tailwatch.config.sinks import SinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing

COLOURS = {"alice": "cyan", "bob": "magenta", "ops": "yellow"}
_LINES_BETWEEN_REMINDERS = 20


class Terminal(Sink):
    """A sink that prints each alert on one line, in its principal's colour."""

    def __init__(self, settings: SinkSettings, console: Console) -> None:
        super().__init__(settings)
        self.alerts: Counter[str | None] = Counter()
        self.is_muted = False
        self._console, self._lines = console, 0
        self._address: str | None = None

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        for each in () if self.is_muted else outgoing:
            delivery, principal = json.loads(bytes(each.delivery)), str(each.principal)
            self.alerts[principal] += 1
            details = " | ".join(map(_describe, delivery.get("rows") or [delivery.get("row", {})]))
            self.show(principal, each.subscription.removeprefix(f"{principal}-"), each.kind, details)

    def show(self, principal: str, name: str, kind: str, details: str) -> None:
        line = Text(f"{principal:<6}", f"bold {COLOURS[principal]}")
        line.append(f"{printable(name):<15} ", "bold")
        line.append(f"{kind:<10}", "dim")
        self._console.print(line.append(printable(details)), soft_wrap=True)
        self._lines += 1
        if self._address and self._lines % _LINES_BETWEEN_REMINDERS == 0:
            self.point_to(self._address)

    def point_to(self, address: str) -> None:
        """Print the console's address. It is repeated now and then, since alerts scroll it away."""
        self._address = address
        self._console.print(f"\nThe console is at [bold underline]{address}[/]\n", soft_wrap=True)


class Pager(Sink):
    """A sink that refuses each delivery once, so that the demo has parked deliveries to resend."""

    at_once = 1

    def __init__(self, settings: SinkSettings, terminal: Terminal) -> None:
        super().__init__(settings)
        self._terminal = terminal
        self._refused: set[tuple[str, int]] = set()

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        if new := {(each.incarnation, each.seq) for each in outgoing} - self._refused:
            self._refused |= new
            raise UnacceptableError("the demo's pager refuses each first attempt")
        await self._terminal.send(outgoing)


def _describe(row: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in row.items())

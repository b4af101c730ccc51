"""The demo's sinks, which print to its terminal."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.text import Text

from tailwatch.agents.sinks.base import Sink, UnacceptableError
from tailwatch.agents.sinks.text.links import link_to
from tailwatch.agents.sinks.text.messages import message_of
from tailwatch.cli.errors import printable
from tailwatch.config.sinks import SinkSettings
from tailwatch.tables.shards.sink_ledger import Outgoing

COLOURS = {"alice": "cyan", "bob": "magenta", "ops": "yellow", "sre": "red"}
_LINES_BETWEEN_REMINDERS = 20


class Terminal(Sink):
    """A sink that prints each alert on one line, in its principal's colour."""

    def __init__(self, settings: SinkSettings, console: Console) -> None:
        super().__init__(settings)
        self.alerts: Counter[str | None] = Counter()
        self.is_muted = False
        self.open_pages: dict[str, Text] = {}
        """The pages that are not resolved, by their alerts' keys."""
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

    def page(self, key: str, text: Text, is_open: bool) -> None:
        self.open_pages.pop(key, None)
        if is_open:
            self.open_pages[key] = text
        if not self.is_muted:
            self._console.print(text, soft_wrap=True)

    def point_to(self, address: str) -> None:
        """Print the console's address and the open pages. Alerts scroll them away, so this is repeated."""
        self._address = address
        for page in self.open_pages.values():
            self._console.print(page, soft_wrap=True)
        self._console.print(f"\nThe console is at [bold underline]{address}[/]\n", soft_wrap=True)


class OnCall(Sink):
    """A sink that prints each alert as a page: its wording, and its link to the console."""

    is_stream = False

    def __init__(self, settings: SinkSettings, terminal: Terminal) -> None:
        super().__init__(settings)
        self._terminal = terminal

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        for each in outgoing:
            if alert := each.alert:
                title = printable(message_of(alert, None).title)
                text = Text.assemble((f"\nPAGE {title}\n", "bold red"), link_to(each, self.base_url()) or "")
                self._terminal.page(alert.key, text, is_open=alert.status == "firing")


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

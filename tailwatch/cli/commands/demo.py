"""`tailwatch demo`: the embedded host on generated traffic, with alerts and the console."""

import asyncio
import logging
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError
from rich.text import Text

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.api.server import Server
from tailwatch.cli.printing.demo_sinks import COLOURS, OnCall, Pager, Terminal
from tailwatch.cli.printing.table import Screen
from tailwatch.cli.support.service import run_until_stopped
from tailwatch.config.endpoints import is_loopback
from tailwatch.config.http import Http
from tailwatch.config.policy import Policy
from tailwatch.config.resume import Resume
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.console.site import PATH
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import Counts
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools import demo
from tailwatch.tools.demo.handout import hand_out
from tailwatch.tools.demo.history import Story
from tailwatch.tools.demo.review import review_one
from tailwatch.tools.demo.session import session_records, write_transcript
from tailwatch.tools.demo.switchboard import Switchboard, sight_of
from tailwatch.tools.traffic.generator import Traffic
from tailwatch.tools.traffic.pacing import paced

_RATE = 20
_ALERTED = ("alice", "bob")


def run_demo(events: int | None, seed: int, listen: str, files: Path | None) -> None:
    http = _http_at(listen)
    console = Screen(highlight=False)
    # The pager fails on purpose. The web console shows that, so the terminal need not.
    logging.getLogger("tailwatch.agents.sinks.dispatch.sending").addFilter(
        lambda record: "'pager'" not in record.getMessage()
    )
    with TemporaryDirectory(prefix="tailwatch-demo-") as data:
        runtime = Path(data, "claude")
        write_transcript(runtime)
        settings = Settings.read(Path(demo.__file__).with_name("tailwatch.toml")).model_copy(
            update={
                "http": http,
                "data_dir": Path(data),
                "resume": Resume.model_construct(claude_code=runtime),
            }
        )
        _introduce(console, settings)
        show = _Show(settings, console, seed, files)
        run_until_stopped(lambda: show.run(events))
    counts, told = show.counts, ", ".join(f"{show.terminal.alerts[name]:,} for {name}" for name in _ALERTED)
    console.print(f"\n{counts.records:,} records, {counts.duplicates:,} duplicates dropped. Alerts: {told}.")
    if console.exit_status:
        raise SystemExit(console.exit_status)


def _http_at(listen: str) -> Http:
    try:
        return Http(listen=listen)
    except ValidationError:
        message = f"--listen takes HOST:PORT, such as 127.0.0.1:8470, and not {listen!r}"
        raise TailwatchError("invalid_parameter", message) from None


class _Show:
    """One run of the demo: the host, its API server, and the traffic that feeds them."""

    def __init__(self, settings: Settings, console: Screen, seed: int, files: Path | None) -> None:
        self.counts = Counts()
        self.terminal = Terminal(settings.delivery_sinks["screen"], console)
        self._settings, self._console, self._seed, self._files = settings, console, seed, files

    async def run(self, events: int | None) -> None:
        settings = self._settings
        on_call = OnCall(settings.delivery_sinks["on-call"], self.terminal)
        pager = Pager(settings.delivery_sinks["pager"], self.terminal)
        sinks = {"screen": self.terminal, "pager": pager, "on-call": on_call}
        self._host = host = EmbeddedHost(settings, make_sinks(settings) | sinks, "scratch")
        assert host.node.access.policy is not None
        self._switchboard = Switchboard(host.node.access.policy, settings.http.listen)
        self._server = Server(host, self._switchboard.tell)
        async with host.running(configured_definitions(settings)):
            await self._listen()
            on_call.base_url = lambda: self._url
            host.open()
            try:
                # This comes after listening, so that a demo that cannot start leaves another's tokens alone.
                if self._files:
                    hand_out(self._files, self._switchboard.tokens)
                await (self._live() if events is None else self._at_once(events))
            finally:
                await self._server.stop()

    async def _listen(self) -> None:
        try:
            await self._server.start()
        except TailwatchError as error:
            # The demo has no configuration that its user could change.
            raise TailwatchError(
                error.code, error.message.replace("set http.listen", "try another --listen")
            ) from None

    @property
    def _url(self) -> str:
        """An address that this machine can open, also if the server listens on all of them."""
        return self._server.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")

    async def _at_once(self, events: int) -> None:
        """Feed this many records without pacing, with times that end at the present."""
        start = max(0, wall_clock() - events * SECOND // _RATE)
        await self._play(islice(Traffic(self._seed, start=start, rate=_RATE), events), live=False)
        await self._host.drain()
        await self._review(wait=False)

    async def _live(self) -> None:
        now = wall_clock()
        story = Story(self._seed, now, _RATE)
        self.terminal.is_muted = True
        await self._play(story.past(), live=False)
        await self._play(session_records(now), live=False)
        await self._host.drain()
        self.terminal.is_muted = False
        self.terminal.point_to(self._url + PATH)
        async with asyncio.TaskGroup() as group:
            reviewing = group.create_task(self._review(wait=True))
            await self._play(story.future(), live=True)
            reviewing.cancel()

    async def _play(self, records: Iterable[PlainRecord], live: bool) -> None:
        async for batch in paced(records, live):
            await self._host.ingest(batch, self.counts)
            if self._console.exit_status:
                break

    async def _review(self, wait: bool) -> None:
        tokens = {name: self._switchboard.tokens[name] for name in _ALERTED}
        await review_one(
            self._url, tokens, lambda who, *what: self.terminal.show(who, "insight", *what), wait
        )


def _introduce(console: Screen, settings: Settings) -> None:
    assert settings.policy is not None
    policy = Policy.load(settings.policy)
    console.print("One stream of Kessel records. Each principal is told only of what it may see.\n")
    for name, colour in COLOURS.items():
        console.print(f"  [bold {colour}]{name:<6}[/] sees {sight_of(policy, name)}")
    queries = {
        name.removeprefix(f"{each.principal}-"): each.query for name, each in settings.subscriptions.items()
    }
    for name, query in queries.items():
        console.print(Text(f"\n  {name}", "bold"))
        for line in query.strip().splitlines():
            console.print(Text(f"    {line}", "dim"), soft_wrap=True)
    console.print("\nAlice is on call for the team sre, whose checkout-down pages her.")
    console.print("Alice's cluster-failed also proposes insights, and she reviews the first.")
    if not is_loopback(settings.http.listen.rpartition(":")[0]):
        console.print(
            Text(f"Anyone who can reach {settings.http.listen} can act as these principals.", "bold")
        )
    console.print("Ctrl-C stops.\n")

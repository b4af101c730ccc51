"""The flags of `tailwatch demo`, `serve` and `worker`."""

from pathlib import Path
from typing import Annotated

import typer

from tailwatch.cli.support.options import (
    DEFAULT_CONFIG,
    ConfigFile,
)

app = typer.Typer(rich_markup_mode=None)


@app.command()
def demo(
    events: Annotated[int | None, typer.Option(min=0, help="Stop after this many records.")] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another fleet.")] = 0,
    listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="Where to serve the console and the API. Port 0 is any free one. No token is needed there.",
        ),
    ] = "127.0.0.1:0",
    files: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write its configuration and tokens here, for other commands."),
    ] = None,
) -> None:
    """Show alerts for two principals on generated Kessel traffic, with nothing else to start.

    Example: tailwatch demo --events 2000
    """
    from tailwatch.cli.commands.demo import run_demo

    run_demo(events, seed, listen, files)


@app.command()
def serve(
    config: ConfigFile = DEFAULT_CONFIG,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Event files to read first.")
    ] = None,
) -> None:
    """Run Tailwatch in one process, without Kafka. Events come from files, or from POST /v1/events.

    Example: tailwatch serve --config tailwatch.toml events.jsonl
    """
    from tailwatch.cli.commands.serve import run_serve

    run_serve(config, files or [])


@app.command()
def worker(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Read Kessel's outbox topic, and send alerts to the sinks.

    Example: tailwatch worker --config tailwatch.toml
    """
    from tailwatch.cli.commands.worker import run_worker

    run_worker(config)

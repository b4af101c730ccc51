"""`tailwatch serve`: the embedded host, with the HTTP API."""

import logging
from collections.abc import Sequence
from pathlib import Path

from agents.cli.mending import run_mending
from agents.cli.options import refusal
from agents.cli.service import failures_logged, load_and_start_logging
from agents.clock import wall_clock
from agents.config.subscriptions import configured_definitions
from agents.embedded.host import EmbeddedHost
from agents.embedded.loading import load
from agents.files.merge import read_files
from agents.http.server import Server
from agents.sinks.registry import make_sinks

log = logging.getLogger(__name__)


def run_serve(path: Path, files: Sequence[str]) -> None:
    if "-" in files:
        raise refusal("serve does not read stdin; send live events to POST /v1/events")
    settings = load_and_start_logging(path)
    configured = configured_definitions(settings)
    records = read_files(files, wall_clock())

    async def serve() -> None:
        host = EmbeddedHost(settings, make_sinks(settings))
        server = Server(host)
        async with server.monitored(), host.running(configured, path):
            try:
                await server.start()
                counts = await load(
                    host, records, lambda place, cause: log.warning("%s: rejected: %s", place, cause)
                )
                if files:
                    log.info("read %d events from the files", counts.events)
                await host.go_live()
            finally:
                await server.stop()

    with failures_logged(settings):
        run_mending(serve, settings, refills=False)

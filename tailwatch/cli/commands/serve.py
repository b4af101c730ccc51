"""`tailwatch serve`: the embedded host, with the HTTP API."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.host.loading import load
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.api.server import Server
from tailwatch.cli.support.mending import run_mending
from tailwatch.cli.support.options import refusal
from tailwatch.cli.support.service import failures_logged, load_and_start_logging
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.files.merge import read_files
from tailwatch.runtime.clock import wall_clock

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

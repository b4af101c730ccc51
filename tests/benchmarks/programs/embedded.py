"""The embedded host, fed from a file. Arguments: CONFIG FILE"""

import sys
from itertools import islice
from pathlib import Path

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.agents.sinks.kinds.registry import make_sinks
from tailwatch.cli.support.service import run_until_stopped
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import configured_definitions
from tailwatch.files.sources import Source

_RECORDS_AT_ONCE = 1000


async def ingest(config, file):
    settings = Settings.read(Path(config))
    host = EmbeddedHost(settings, make_sinks(settings))
    records = Source(file).records(on_read=lambda _: None)
    async with host.running(configured_definitions(settings)):
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            await host.ingest(batch)
        await host.settle()


if __name__ == "__main__":
    run_until_stopped(lambda: ingest(*sys.argv[1:]))

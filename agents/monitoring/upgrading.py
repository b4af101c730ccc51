"""Move the log to a newer stored format, once every worker has been able to read it for a while."""

import asyncio
import logging
import time
from contextlib import suppress
from uuid import uuid4

from agents.http.call import Shared
from agents.monitoring.survey import survey
from pipeline.commands import RaiseFormat
from pipeline.errors import TailwatchError
from tables.formats import FORMAT

_LOOKS = 10
log = logging.getLogger(__name__)


async def raise_format_when_safe(shared: Shared) -> None:
    """A worker that is restarting is in nobody's list, so one look is not enough."""
    node = shared.host.node
    wanted, settle = min(FORMAT, node.settings.upgrade.format or FORMAT), node.settings.upgrade.settle / 1000
    unsafe_at = time.monotonic()
    while node.replica.head.format < wanted:
        await asyncio.sleep(settle / _LOOKS)
        if shared.host.unready() or not await _all_read(shared, wanted):
            unsafe_at = time.monotonic()
        elif time.monotonic() - unsafe_at >= settle:
            with suppress(TailwatchError):
                await shared.host.execute(RaiseFormat(uuid4().hex, wanted))
                log.info("the log now has format %d, which older releases cannot read", wanted)


async def _all_read(shared: Shared, wanted: int) -> bool:
    found = await survey(shared)
    is_whole = not found.silent_workers and all(found.owners.values())
    return is_whole and all(worker.reads_format >= wanted for worker in found.workers)

"""Keep the resources of each `file` source equal to its file. Only the sequencer runs this."""

import asyncio
import logging

from tailwatch.agents.host.sequencing.writer import LogWriter
from tailwatch.agents.host.watched import POLL_SECONDS, Watched
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.sequencing.references import ReferenceUpdate

log = logging.getLogger(__name__)


class ReferenceFiles:
    """Reads the files at the start and after each change, and writes the differences to the log."""

    def __init__(self, writer: LogWriter) -> None:
        self._writer, self._node = writer, writer.node
        self._sources = self._node.settings.file_sources
        self._watched = {name: Watched(each.path, is_read=True) for name, each in self._sources.items()}

    async def load(self) -> None:
        for name in self._sources:
            await self._load(name)

    async def follow(self) -> None:
        try:
            while self._sources:
                await asyncio.sleep(POLL_SECONDS)
                for name, watched in self._watched.items():
                    if watched.has_changed():
                        await self._load(name)
        finally:  # the next sequencer reads its own copies
            for name in self._sources:
                self._node.vitals.source_faults.pop(name, None)

    async def _load(self, name: str) -> None:
        faults = self._node.vitals.source_faults
        try:
            update = ReferenceUpdate(await asyncio.to_thread(self._sources[name].read, name))
        except TailwatchError as error:
            faults[name] = f"the source {name} keeps its old resources: {error.message}"
            log.error("%s", faults[name])
            return
        faults.pop(name, None)
        changes = 0
        while not update.is_done:
            async with self._writer.drafting() as draft:
                before = len(draft.accepted)
                update.step(draft)
                changes += len(draft.accepted) - before
            await asyncio.sleep(0)
        log.info("read the file of the source %s, which changed %d resources", name, changes)

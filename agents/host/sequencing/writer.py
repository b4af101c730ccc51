"""The only way to add to the log. Whoever is the sequencer holds the writer."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy

from tailwatch.agents.host.node import Node
from tailwatch.agents.host.timekeeping import report_waits
from tailwatch.pipeline.sequencing.sequencer import Counts, Draft
from tailwatch.runtime.clock import wall_clock


class LogWriter(ABC):
    """Drafts and commits batches, one at a time. Each host has its own way to commit."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._one_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def drafting(self, counts: Counts | None = None) -> AsyncIterator[Draft]:
        """Yield the next batch's draft. When the block ends, the batch is durable and in the replica."""
        async with self._one_at_a_time:
            draft = Draft(self.node.replica, self.node.sequencing, wall_clock(), counts)
            draft.key = draft.key or os.urandom(32)
            before, pulses = copy(draft.counts), self.node.replica.head.activity
            draft.continue_truncation()
            yield draft
            if not draft.is_empty:
                draft.swept = self.node.replica.sweepable(draft)
                await self.commit(draft)
                report_waits(pulses, draft.activity)
            self.node.vitals.count_records(before, draft.counts, draft.wall)

    @abstractmethod
    async def commit(self, draft: Draft) -> None: ...

"""A duty is a job that exactly one worker does at a time: the sequencer, or one shard.

Faust's assignment says who should do it. Kafka's fencing makes sure that no two ever do. Every worker has a
`Duty` object for each duty, whose `run` loops through these steps:

1. Stand by until Faust assigns the duty to this worker.
2. Fence off the last owner, by opening a producer with the duty's transactional id. Kafka ends that owner's
   open transaction, and refuses its next.
3. Read all that the last owner committed.
4. Work, in transactions, until the duty is assigned elsewhere or the worker stops.

Steps 2 to 4 are `serve`. After a transient error it is unknown whether the last transaction was committed, so
`serve` starts again from step 2, after a backoff. A worker that is fenced off waits before it does so,
because the duty has probably been reassigned.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any

from aiokafka.errors import InvalidProducerEpoch, ProducerFenced

from tailwatch.agents.host.vitals import DutyState, Stage
from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
from tailwatch.runtime.backoff import backoff
from tailwatch.runtime.signals import Signal

Stream = Callable[[AsyncIterator[Any]], AsyncIterable[Any]]
"""Makes a Faust stream in which each event is a whole batch of work."""

_FENCED_SECONDS = 5
log = logging.getLogger(__name__)


class Duty(ABC):
    """One duty, as one worker sees it. A subclass supplies `serve`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps = 0
        """A sign of life, which rises with each step of work and each failure."""
        self.obstacle: str | None = None
        self._restarts = 0
        self.idle = asyncio.Event()
        self.idle.set()
        self._assigned = False
        self._in_doubt = False
        self._retired = False
        self._changed = Signal()

    def is_ours(self) -> bool:
        return self._assigned

    @property
    @abstractmethod
    def is_working(self) -> bool:
        """Whether it has read what the last owner left, and is doing the job."""

    @property
    def has_work(self) -> bool:
        return self.is_ours()

    def state(self) -> DutyState:
        stage: Stage = "elsewhere" if not self.is_ours() else "running" if self.is_working else "starting"
        return DutyState(self.name, stage, self._restarts, self.obstacle if stage == "starting" else None)

    def doubt(self) -> None:
        """Note that a rebalance has begun. Work goes on, but `serve` does not start again until it ends."""
        self._in_doubt = True

    def assign(self, ours: bool) -> None:
        """Take the outcome of a rebalance: whether this worker now owns the duty."""
        self._assigned, self._in_doubt = ours and not self._retired, False
        self._changed.fire()

    def retire(self) -> None:
        """Give the duty up for good, because the worker is stopping."""
        self._retired = True
        self.assign(False)

    async def run(self, stream: Stream) -> None:
        pauses = backoff(0.5, 10)
        while True:
            if not self._may_serve:
                await self.stand_by()
            self.idle.clear()
            pause = 0.0
            try:
                await self.serve(stream)
                pauses = backoff(0.5, 10)
            except* (ProducerFenced, InvalidProducerEpoch):
                level = logging.WARNING if self._assigned else logging.INFO
                log.log(level, "%s: another worker has taken over", self.name)
                if self._assigned:
                    self.obstacle = "another worker has taken over"
                    pause = _FENCED_SECONDS  # time to hear of the rebalance before fencing back
            except* TRANSIENT_ERRORS as errors:
                log.warning(
                    "%s: starting again from the last commit, after %r", self.name, errors.exceptions[0]
                )
                self.obstacle = f"it failed with {type(errors.exceptions[0]).__name__}"
                pause = next(pauses)
            finally:
                self.steps += 1
                self.idle.set()
            if pause:
                self._restarts += 1
                await self._changed.wait(pause)

    @property
    def _may_serve(self) -> bool:
        return self._assigned and not self._in_doubt

    async def stand_by(self) -> None:
        """Wait until the duty is ours."""
        while not self._may_serve:
            await self._changed.wait()

    @abstractmethod
    async def serve(self, stream: Stream) -> None:
        """Fence off the last owner, read all that it committed, and work while the duty is ours."""

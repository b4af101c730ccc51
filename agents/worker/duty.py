"""A job that exactly one worker does at a time: the sequencer's, or a shard's."""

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
    """Faust's assignment says who should do it. Kafka's fencing makes sure that no two ever do."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps = 0
        """Rises whenever it shows life, be it by failing."""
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
        """It has read what the last owner left, and is doing the job."""

    @property
    def has_work(self) -> bool:
        return self.is_ours()

    def state(self) -> DutyState:
        stage: Stage = "elsewhere" if not self.is_ours() else "running" if self.is_working else "starting"
        return DutyState(self.name, stage, self._restarts, self.obstacle if stage == "starting" else None)

    def doubt(self) -> None:
        """A rebalance has begun. Work goes on through it, but a duty that is lost is not taken back."""
        self._in_doubt = True

    def assign(self, ours: bool) -> None:
        self._assigned, self._in_doubt = ours and not self._retired, False
        self._changed.fire()

    def retire(self) -> None:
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
                    pause = _FENCED_SECONDS  # long enough to hear of the rebalance, rather than fence it back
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
        """Returns when the duty is ours."""
        while not self._may_serve:
            await self._changed.wait()

    @abstractmethod
    async def serve(self, stream: Stream) -> None:
        """Fence off the last owner, read all that it committed, and work while the duty is ours."""

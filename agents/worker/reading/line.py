"""The sequencer's line to one reader. It connects again after each failure, ever less often."""

import asyncio
import logging
import time
from collections.abc import Callable

import aiohttp
import msgspec
from aiokafka import TopicPartition

from tailwatch.agents.host.node import Node
from tailwatch.agents.worker.reading.link import (
    OPENING_SECONDS,
    Link,
    LinkError,
    Piece,
    Progress,
    Ready,
    Records,
    Request,
    connect,
)
from tailwatch.runtime.backoff import backoff
from tailwatch.runtime.reminder import Reminder
from tailwatch.runtime.signals import Signal

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 60
_FAILURES = (OSError, TimeoutError, aiohttp.ClientError, msgspec.DecodeError)
log = logging.getLogger(__name__)


class Session:
    """One connection to a reader that is ready. The feed drives it without waiting."""

    def __init__(self, partitions: list[TopicPartition]) -> None:
        self.partitions = partitions
        self.is_open = True
        self._outgoing: asyncio.Queue[Progress | LinkError] = asyncio.Queue()

    def start(self, offsets: list[int]) -> None:
        self.report(Progress(offsets, offsets))

    def report(self, progress: Progress) -> None:
        self._outgoing.put_nowait(progress)

    def close(self, cause: str) -> None:
        self.is_open = False
        self._outgoing.put_nowait(LinkError(cause))

    async def send_reports(self, link: Link) -> None:
        while isinstance(message := await self._outgoing.get(), Progress):
            await link.send(message)
        raise message


class Line:
    """Keeps a session open. It passes each piece to `receive`, and fires `changed` after each event."""

    def __init__(
        self,
        node: Node,
        url: str,
        request: Request,
        receive: Callable[[Session, Piece], None],
        changed: Signal,
    ) -> None:
        self._node, self._url, self._request, self._receive, self._changed = (
            node,
            url,
            request,
            receive,
            changed,
        )
        self.partitions = [TopicPartition(*each) for each in request.partitions]
        self.fault: str | None = None
        """Why the last connection ended, until there is another."""
        self._session: Session | None = None

    @property
    def session(self) -> Session | None:
        return self._session if self._session and self._session.is_open else None

    async def run(self) -> None:
        pauses, reminder, failures = backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS), Reminder(log), 0
        while True:
            began = time.monotonic()
            try:
                await self._converse()
            except* _FAILURES as errors:
                self.fault = f"the reader at {self._url} {_cause(errors.exceptions[0])}"
            self._changed.fire()
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pauses, failures = backoff(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS), 0
            failures += 1
            # One failure is usual, whenever a worker stops.
            (reminder.warn if failures > 1 else log.info)(f"{self.fault}; its partitions are read here")
            await asyncio.sleep(next(pauses))

    async def _converse(self) -> None:
        http = self._node.settings.http
        tls = http.client_context() if http.cert_file else True
        async with connect(self._url, self._node.replica.head.key, tls) as link:
            async with asyncio.timeout(OPENING_SECONDS):
                await link.send(self._request)
                await link.receive(Ready)
            session = self._session = Session(self.partitions)
            self.fault = None
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(session.send_reports(link))
                    while True:
                        self._changed.fire()
                        for piece in (await link.receive(Records)).pieces:
                            self._receive(session, piece)
            finally:
                session.is_open = False
                self._changed.fire()


def _cause(error: Exception) -> str:
    if isinstance(error, LinkError):
        return str(error)
    return "does not answer" if isinstance(error, TimeoutError) else f"has failed ({type(error).__name__})"

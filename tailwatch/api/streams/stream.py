"""Send a subscription as server-sent events: its replay, then `caught_up`, then each new delivery.

A `Source` makes the deliveries a step at a time, and a `Stream` writes them out. The request's own task only
waits for news and sends keep-alives. When there is work, it puts the stream in the `StreamQueue`, which calls
`Stream.work` in the principal's turns.

No work is done while the reader is not reading. If memory runs short, such a stream drops its state, and
rebuilds it later as a resume would. A stream ends with an `error` event when its token expires or its grants
change.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

from aiohttp import web
from msgspec.structs import replace

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, status_of
from tailwatch.api.handling.outlet import CHUNK_BYTES, SSE_HEADERS, Outlet
from tailwatch.api.handling.stream_queue import Left
from tailwatch.api.handling.warnings import as_sent
from tailwatch.auth.access import LAPSED
from tailwatch.models.queries import CaughtUp, Keepalive
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.signals import Signal

_LOOK_SECONDS = 1

Sendable = Iterator[tuple[bytes, str]]
"""Deliveries as JSON, each with its cursor. They are encoded only as the reader takes them."""


class Source(ABC):
    """Where a stream's deliveries come from: an ad-hoc subscription, or a durable one's stored deliveries."""

    wakes: Signal

    @property
    @abstractmethod
    def has_work(self) -> bool:
        """Whether `step` has anything to do.

        This must be cheap, as it is asked outside the principal's turns.
        """

    @property
    @abstractmethod
    def is_far_behind(self) -> bool: ...

    @property
    @abstractmethod
    def caught_up(self) -> bool: ...

    @property
    @abstractmethod
    def watermark(self) -> int: ...

    @abstractmethod
    def step(self) -> Sendable | None:
        """Do a bounded share of the work. One step never goes on from the replay into the live deliveries."""

    @abstractmethod
    def held(self) -> int:
        """The bytes of memory that its state and its unsent deliveries take."""

    @abstractmethod
    def shed(self) -> None:
        """Free what memory it can without losing work."""

    @abstractmethod
    def drop(self) -> None:
        """Free all its memory. The next steps rebuild it, as a resume does, from the last delivery taken."""

    @abstractmethod
    def cursor(self) -> str:
        """The cursor that resumes after all the deliveries that have been taken so far."""

    @abstractmethod
    def fresh_cursor(self, grants: Grants) -> str:
        """A cursor that goes on from the same place under other grants."""


class Stream:
    """One reader's connection. It writes a source's deliveries as fast as the reader takes them."""

    def __init__(self, call: Call, source: Source, warnings: Sequence[QueryWarning] = ()) -> None:
        """The warnings are about the replay, and go out with `caught_up`."""
        self._call, self._source, self._warnings = call, source, warnings
        self._outlet = Outlet(call, web.StreamResponse(headers=SSE_HEADERS))
        self._period = call.node.settings.http.keepalive / 1000
        self._keepalive_at = time.monotonic() + self._period
        self._unsent: Sendable | None = None
        self._sent_to = source.cursor()
        self._announced = self._is_queued = False
        self._served = Signal()
        self._ending: Exception | None = None

    async def run(self) -> web.StreamResponse:
        call = self._call
        call.claim.shed, call.claim.revoke = self._shed, self._revoke
        with suppress(ConnectionError):
            try:
                await self._outlet.open()
                await self._deliver()
            except TailwatchError as error:
                record = replace(call.record, time=format_time(wall_clock()), operation="stream.end")
                call.host.audit.note(replace(record, outcome=error.code, status=status_of(error)))
                await self._outlet.write(_event("error", encode(error.to_json()), error.cursor))
            finally:
                self._end(ConnectionError())
            await self._outlet.drain()
        return self._outlet.response

    @property
    def is_far_behind(self) -> bool:
        return self._source.is_far_behind

    async def work(self, deadline: float) -> Left:
        left: Left = "nothing"
        if self._ending is None:
            try:
                left = await self._work(deadline)
            except Exception as error:  # The request's task raises it.
                self._end(error)
            try:
                self._call.claim.resize(self._held())
            except Exception as error:
                self._revoke(error)
        if left != "nothing" and self._ending is None:
            return left
        self._is_queued = False
        self._served.fire()
        return "nothing"

    async def _deliver(self) -> None:
        call = self._call
        while not call.shared.stopping:
            if self._ending is not None:
                raise self._ending
            if self._outlet.is_full:
                await self._outlet.drain()
                call.claim.record(self._held())
                continue
            may_deliver, now = self._may_deliver(), time.monotonic()
            if now >= self._keepalive_at:
                # The period is fixed, whatever is sent or skipped, so that its timing reveals no hidden
                # event.
                self._keepalive_at += self._period * (1 + (now - self._keepalive_at) // self._period)
                await self._mark("keepalive", Keepalive(self._cursor()))
                continue
            if may_deliver and not self._is_queued and self._has_work():
                self._is_queued = True
                call.shared.stream_queue.add(call.principal, self)
            news = self._served if self._is_queued else self._source.wakes
            await news.wait(min(_LOOK_SECONDS, self._keepalive_at - now))

    def _has_work(self) -> bool:
        source = self._source
        return bool(self._unsent) or (not self._announced and source.caught_up) or source.has_work

    async def _work(self, deadline: float) -> Left:
        source = self._source
        if not self._may_deliver():
            return "nothing"
        while not self._outlet.is_full:
            if self._unsent:
                await self._send_some(self._unsent)
            elif not self._announced and source.caught_up:
                self._announced = True
                watermark = source.watermark if self._call.grants.everything else None
                end = CaughtUp(watermark=watermark, warnings=as_sent(self._warnings), cursor=self._cursor())
                await self._mark("caught_up", end)
            elif source.has_work:
                self._unsent = source.step()
                # Send some before the turn ends, so that a stream that keeps being dropped still advances.
                if self._unsent:
                    continue
            else:
                break
            if time.monotonic() >= deadline and not self._outlet.is_full and self._has_work():
                return "unsent" if self._unsent else "more"
        return "nothing"

    def _held(self) -> int:
        return self._source.held() + self._outlet.held

    def _shed(self) -> int:
        if self._outlet.is_full or self._unsent:
            self._drop()
        else:
            self._source.shed()
        return self._held()

    def _drop(self) -> None:
        self._unsent = None
        self._source.drop()

    def _revoke(self, reason: Exception) -> None:
        """Ends the stream. A reader who is not reading cannot be told why, and so is disconnected."""
        self._end(reason)
        if self._outlet.is_full:
            self._outlet.abort()

    def _end(self, reason: Exception) -> None:
        self._ending = reason
        self._drop()
        self._call.claim.record(self._outlet.held)
        self._served.fire()

    def _may_deliver(self) -> bool:
        """Raises if the access has ended.

        While the authorizer is unavailable it is false, and the stream waits.
        """
        call = self._call
        if not call.node.access.still_holds(call.identity):
            raise TailwatchError("permission_denied", LAPSED)
        grants = call.node.access.current(call.principal)
        if grants is not None and grants is not call.grants:
            if grants != call.grants:
                raise grants_changed(self._source.fresh_cursor(grants))
            call.grants = grants
        return grants is not None and call.host.unready() is None

    async def _send_some(self, unsent: Sendable) -> None:
        chunk = bytearray()
        for delivery, self._sent_to in unsent:
            chunk += _event("delivery", delivery, self._sent_to)
            if len(chunk) >= CHUNK_BYTES:
                break
        else:
            self._unsent = None
        if chunk:
            await self._outlet.write(bytes(chunk))

    def _cursor(self) -> str:
        """The cursor after all that has been sent."""
        if not self._unsent:
            self._sent_to = self._source.cursor()
        return self._sent_to

    async def _mark(self, name: str, mark: CaughtUp | Keepalive) -> None:
        await self._outlet.write(_event(name, encode(mark), mark.cursor))


def grants_changed(fresh_cursor: str) -> TailwatchError:
    message = "the principal's grants have changed; go on from the cursor in this error"
    error = TailwatchError("cursor_mismatch", message, cursor=fresh_cursor)
    error.grants_changed = True
    return error


def given_cursor(call: Call, in_request: str | None) -> str | None:
    """The header wins, because a client that reconnects sends its first request's cursor again."""
    return call.request.headers.get("Last-Event-ID") or in_request


def _event(name: str, data: bytes, cursor: str | None) -> bytes:
    identity = b"id: %b\n" % cursor.encode() if cursor else b""
    return b"event: %b\n%bdata: %b\n\n" % (name.encode(), identity, data)

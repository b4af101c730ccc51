"""Server-sent events: replay, `caught_up`, then the tail, for as long as the reader's access lasts."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress

from aiohttp import web
from msgspec.structs import replace

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode, status_of
from tailwatch.api.handling.outlet import CHUNK_BYTES, Outlet
from tailwatch.api.handling.warnings import warnings_field
from tailwatch.api.streams.stream_queue import Left
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.signals import Signal

HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_LOOK_SECONDS = 1

Sendable = Iterator[tuple[bytes, str]]
"""Deliveries as JSON, each with its cursor. They are encoded only as the reader takes them."""


class Source(ABC):
    wakes: Signal

    @property
    @abstractmethod
    def has_work(self) -> bool:
        """It must be cheap, since it is asked outside the principal's turns."""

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
        """A bounded share of the work, which never passes from the replay into the tail."""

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
        """For after all that the steps so far have given."""

    @abstractmethod
    def fresh_cursor(self, grants: Grants) -> str:
        """For going on from here under other grants."""


class Stream:
    """The request's task waits for news and sends the keep-alives. `StreamQueue` has the work done.

    No work is done while the reader is not reading.
    """

    def __init__(self, call: Call, source: Source, warnings: Sequence[QueryWarning] = ()) -> None:
        """The warnings are about the replay, and go out with `caught_up`."""
        self._call, self._source, self._warnings = call, source, warnings
        self._outlet = Outlet(call, web.StreamResponse(headers=HEADERS))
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
            except Exception as error:  # the request's task raises it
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
                # On a fixed period, whatever else is sent or skipped: its timing must tell nothing.
                self._keepalive_at += self._period * (1 + (now - self._keepalive_at) // self._period)
                await self._mark("keepalive", {})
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
                await self._mark("caught_up", {"watermark": watermark, **warnings_field(self._warnings)})
            elif source.has_work:
                self._unsent = source.step()
                if self._unsent:  # some are sent at once, so that a stream that is dropped still gets on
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
        """A reader who is not reading cannot be told why. It learns that when it resumes."""
        self._end(reason)
        if self._outlet.is_full:
            self._outlet.abort()

    def _end(self, reason: Exception) -> None:
        self._ending = reason
        self._drop()
        self._call.claim.record(self._outlet.held)
        self._served.fire()

    def _may_deliver(self) -> bool:
        """False while the authorizer is away, when the stream waits and loses nothing."""
        call = self._call
        if not call.node.access.still_holds(call.identity):
            raise TailwatchError("permission_denied", "the token has expired or been withdrawn")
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

    async def _mark(self, name: str, data: JsonObject) -> None:
        if not self._unsent:
            self._sent_to = self._source.cursor()
        await self._outlet.write(_event(name, encode({**data, "cursor": self._sent_to}), self._sent_to))


def grants_changed(fresh_cursor: str) -> TailwatchError:
    message = "the principal's grants have changed; go on from the cursor in this error"
    return TailwatchError("cursor_mismatch", message, cursor=fresh_cursor)


def given_cursor(call: Call, in_request: str | None) -> str | None:
    """A client that reconnects sends its first request again, so the header is the later of the two."""
    return call.request.headers.get("Last-Event-ID") or in_request


def _event(name: str, data: bytes, cursor: str | None) -> bytes:
    identity = b"id: %b\n" % cursor.encode() if cursor else b""
    return b"event: %b\n%bdata: %b\n\n" % (name.encode(), identity, data)

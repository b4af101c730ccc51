"""A subscription's deliveries, each once and in order, over as many connections as it takes."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

import msgspec
from msgspec import Struct

from tailwatch.client.backoff import Backoff
from tailwatch.client.connection import Connection, Request
from tailwatch.client.errors import ApiError, foreign, read_error
from tailwatch.client.results import Capabilities, Caution
from tailwatch.client.sse import EventParser
from tailwatch.client.transport import Transport
from tailwatch.pipeline.output.deliveries import Delivery

_MISSED_KEEPALIVES = 3
_SHORTEST_SILENCE = 10.0


class CaughtUp(Struct):
    cursor: str
    watermark: int | None = None
    warnings: list[Caution] = []


class Keepalive(Struct):
    cursor: str


Event = Delivery | CaughtUp | Keepalive
_DECODERS: dict[bytes, Callable[[bytes], Event]] = {
    b"delivery": msgspec.json.Decoder(Delivery).decode,
    b"caught_up": msgspec.json.Decoder(CaughtUp).decode,
    b"keepalive": msgspec.json.Decoder(Keepalive).decode,
}


class Stream:
    """It connects when it is first read. One thread reads it; any may close it."""

    def __init__(
        self,
        transport: Transport,
        request: Callable[[str | None], Request],
        cursor: str | None,
        follow: bool,
        silence: float | None,
    ) -> None:
        self.cursor = cursor
        """Resumes after all that has been handed out. Keep-alives move it too."""
        self.caught_up = False
        """Whether the replay is over. False again from a break until it has been made up for."""
        self.has_begun = False
        """Whether a server has accepted it."""
        self.warnings: list[Caution] = []
        """About the replay, once it is over. `Client.explain` gives those about the query itself."""
        self._transport, self._request, self._follow = transport, request, follow
        self._given_silence = self._silence = silence
        self._seq = 0
        self._backoff = Backoff(transport.retry_for)
        self._connection: Connection | None = None
        self._pieces: Iterator[bytes] = iter(())
        self._parser = EventParser()
        self._arrived: deque[tuple[bytes, bytes]] = deque()
        self._closed = threading.Event()
        self._reading = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delivery:
        while event := self._next_event():
            if isinstance(event, Delivery):
                return event
        raise StopIteration

    def events(self) -> Iterator[Event]:
        """The deliveries, and between them each `CaughtUp` and `Keepalive`."""
        return iter(self._next_event, None)

    @property
    def is_drained(self) -> bool:
        """Whether all that has arrived has been handed out: a good time to flush, and to store the cursor."""
        return not self._arrived

    def close(self) -> None:
        self._closed.set()
        if connection := self._connection:
            connection.interrupt()
        if self._reading.acquire(blocking=False):  # else the reader wakes, and does this
            self._disconnect()
            self._reading.release()

    def _next_event(self) -> Event | None:
        with self._reading:
            while not self._closed.is_set():
                try:
                    if not self._arrived:
                        self._receive()
                    elif event := self._take(*self._arrived.popleft()):
                        return event
                except ApiError as error:
                    self._recover(error)
            self._disconnect()
            return None

    def _receive(self) -> None:
        if self._connection is not None:
            self._arrived += self._parser.feed(next(self._pieces, b""))
            return
        if self._silence is None:
            limits = self._transport.call_once(Request("GET", "/v1/capabilities"), Capabilities).limits
            self._silence = max(_MISSED_KEEPALIVES * limits["keepalive"] / 1000, _SHORTEST_SILENCE)
        self._connection = self._transport.open(self._request(self.cursor))
        self._pieces, self._parser = self._connection.pieces(self._silence), EventParser()

    def _take(self, name: bytes, data: bytes) -> Event | None:
        assert self._connection is not None
        if name == b"error":
            self.has_begun = True
            error = read_error(data) or foreign(self._connection.url, "an error that cannot be read")
            error.retryable |= error.code == "permission_denied" and self._transport.renews_token
            raise error
        if name not in _DECODERS:
            return None
        try:
            event = _DECODERS[name](data)
        except ValueError as cause:
            raise foreign(self._connection.url, cause) from None
        self.has_begun = True
        self._backoff = Backoff(None if self._follow else self._transport.retry_for)
        if isinstance(event, Delivery):
            if event.seq <= self._seq:
                return None
            self._seq = event.seq
        self.cursor = event.cursor
        if isinstance(event, CaughtUp):
            self.caught_up = True
            self.warnings += [each for each in event.warnings if each not in self.warnings]
            if not self._follow:
                self._closed.set()
                self._disconnect()
        return event

    def _recover(self, error: ApiError) -> None:
        self._disconnect()
        if self._closed.is_set():
            return
        self.caught_up = False
        if isinstance(error.__cause__, TimeoutError):  # the server's period may have been made longer
            self._silence = self._given_silence
        self._closed.wait(self._transport.pause_after(error, self._backoff))

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        self._arrived.clear()
        if connection:
            connection.close()

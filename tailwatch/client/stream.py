"""Read a subscription's deliveries, each once and in order, over as many connections as it takes.

Every event carries a cursor. When a connection breaks or falls silent, the stream opens another after the
last cursor that it handed out, and drops any delivery whose `seq` it has already seen.

When the principal's grants change, the server refuses the old cursor and offers a fresh one. A durable
subscription's stream takes it, because nothing is lost: the deliveries that follow make up the difference.
An ad-hoc stream would begin anew, so it raises the error.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

import httpx
import msgspec
from httpx_sse import EventSource, ServerSentEvent, SSEError

from tailwatch.client.errors import ApiError, foreign, read_error, unreachable
from tailwatch.client.transport import Request, Transport, network_errors, pauses_for
from tailwatch.models.queries import ApiWarning, CaughtUp, Keepalive, TimedDelivery
from tailwatch.models.service import Capabilities
from tailwatch.pipeline.output.deliveries import Delivery

_MISSED_KEEPALIVES = 3
_SHORTEST_SILENCE = 10.0
_AFTER_NEW_GRANTS = 0.1
"""Seconds to wait before reconnecting, since workers may disagree about the grants for a moment."""

Event = Delivery | CaughtUp | Keepalive
_DECODERS: dict[str, Callable[[str], Event]] = {
    "delivery": msgspec.json.Decoder(Delivery).decode,
    "caught_up": msgspec.json.Decoder(CaughtUp).decode,
    "keepalive": msgspec.json.Decoder(Keepalive).decode,
}
_TIMED_DECODERS = _DECODERS | {"delivery": msgspec.json.Decoder(TimedDelivery).decode}


class Stream:
    """An iterator of deliveries, which connects when first read. One thread reads it; any may close it."""

    def __init__(
        self,
        transport: Transport,
        request: Callable[[str | None], Request],
        cursor: str | None,
        follow: bool,
        silence: float | None,
        is_durable: bool = False,
        is_timed: bool = False,
    ) -> None:
        self.cursor = cursor
        """The cursor that resumes after all that has been handed out. Keep-alives move it too."""
        self.caught_up = False
        """Whether the replay is over. After a break it is false until the stream has caught up again."""
        self.has_begun = False
        """Whether a server has accepted the subscription."""
        self.warnings: list[ApiWarning] = []
        """The warnings about the replay, once it is over. `Client.explain` gives those about the query."""
        self.on_drained: Callable[[], None] | None = None
        """Called when all that has arrived is handed out: a good time to flush, and to store the cursor."""
        self._transport, self._request, self._follow = transport, request, follow
        self._given_silence = self._silence = silence
        self._is_durable = is_durable
        self._decoders = _TIMED_DECODERS if is_timed else _DECODERS
        self._seq = 0
        self._pauses = pauses_for(transport.retry_for)
        self._url = ""
        self._response: httpx.Response | None = None
        self._arriving: Iterator[ServerSentEvent] | None = None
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

    def close(self) -> None:
        self._closed.set()
        if response := self._response:
            # Closing a socket does not wake a thread that is reading it, but shutting it down does.
            with suppress(OSError):
                connection = response.extensions["network_stream"].get_extra_info("socket")
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        if self._reading.acquire(blocking=False):  # Otherwise the reader disconnects when it wakes.
            self._disconnect()
            self._reading.release()

    def _next_event(self) -> Event | None:
        with self._reading:
            while not self._closed.is_set():
                try:
                    if self._arriving is None:
                        self._connect()
                    elif (arrived := next(self._arriving, None)) is None:
                        raise unreachable(self._url, "the stream ended")
                    elif event := self._take(arrived):
                        return event
                except ApiError as error:
                    self._recover(error)
            self._disconnect()
            return None

    def _connect(self) -> None:
        if self._silence is None:
            limits = self._transport.call_once(Request("GET", "/v1/capabilities"), Capabilities).limits
            self._silence = max(_MISSED_KEEPALIVES * limits["keepalive"] / 1000, _SHORTEST_SILENCE)
        self._url, self._response = self._transport.open(self._request(self.cursor))
        # The headers could take the client's whole timeout. From here on, keep-alives are due.
        self._response.request.extensions["timeout"]["read"] = self._silence
        self._arriving = self._events_of(self._response)

    def _events_of(self, response: httpx.Response) -> Iterator[ServerSentEvent]:
        def chunks() -> Iterator[bytes]:
            for chunk in response.iter_raw():
                yield chunk
                if self.on_drained and not response.extensions["network_stream"].get_extra_info(
                    "is_readable"
                ):
                    self.on_drained()

        watched = httpx.Response(response.status_code, headers=response.headers, content=chunks())
        with network_errors(self._url):
            try:
                yield from EventSource(watched).iter_sse()
            except SSEError:
                raise foreign(self._url, "it sent no event stream", response.status_code) from None

    def _take(self, arrived: ServerSentEvent) -> Event | None:
        """Returns None for a repeated delivery, and for a kind of event that a newer server has added."""
        if arrived.event == "error":
            self.has_begun = True
            error = read_error(arrived.data) or foreign(self._url, "an error that cannot be read")
            error.retryable |= error.code == "permission_denied" and self._transport.renews_token
            raise error
        if (decode := self._decoders.get(arrived.event)) is None:
            return None
        try:
            event = decode(arrived.data)
        except ValueError as cause:
            raise foreign(self._url, cause) from None
        self.has_begun = True
        self._pauses = pauses_for(None if self._follow else self._transport.retry_for)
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
        if self._is_durable and error.grants_changed:
            self.cursor = error.cursor
            self._closed.wait(_AFTER_NEW_GRANTS)
            return
        if isinstance(error.__cause__, httpx.TimeoutException):
            self._silence = self._given_silence  # The server's keep-alive period may have grown.
        self._closed.wait(self._transport.pause_after(error, self._pauses))

    def _disconnect(self) -> None:
        response, self._response, self._arriving = self._response, None, None
        if response:
            response.close()

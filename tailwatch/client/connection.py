"""One request to one server. It follows no redirect and uses no proxy, so the token goes nowhere else."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from tailwatch.client.errors import ApiError, foreign, read_error, unreachable

_CONNECT_SECONDS = 10
_PIECE_BYTES = 256 * 1024
_GATEWAY_STATUSES = (408, 429, 502, 503, 504)


class Server(NamedTuple):
    url: str
    host: str
    port: int
    prefix: str
    is_secure: bool

    @classmethod
    def at(cls, url: str) -> "Server":
        with suppress(ValueError):
            parts = urlsplit(url)
            host, is_secure = (parts.hostname or "").encode("idna").decode(), parts.scheme == "https"
            is_plain = not (parts.username or parts.password or parts.query or parts.fragment)
            if (
                parts.scheme in ("http", "https")
                and is_plain
                and host.isprintable()
                and host.split() == [host]
            ):
                port = parts.port or (443 if is_secure else 80)
                return cls(url.rstrip("/"), host, port, quote(parts.path.rstrip("/"), "/%"), is_secure)
        raise ApiError("invalid_parameter", "a URL is http://HOST[:PORT][/PATH], or the same with https")


class Request(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    content_type: str = "application/json"
    idempotency_key: str | None = None


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeError) as error:
        cause = error if isinstance(error, TypeError) else "some text is not Unicode"
        raise ApiError("invalid_parameter", f"the request cannot be written as JSON: {cause}") from None


class Connection:
    def __init__(self, server: Server, tls: ssl.SSLContext | None, timeout: float) -> None:
        self.url, self._prefix = server.url, server.prefix
        wait = min(timeout, _CONNECT_SECONDS)
        self._http = (
            HTTPSConnection(server.host, server.port, timeout=wait, context=tls)
            if server.is_secure
            else HTTPConnection(server.host, server.port, timeout=wait)
        )
        self._response: HTTPResponse | None = None
        with self._failures():
            self._http.connect()
        self._socket: socket.socket = self._http.sock
        self._socket.settimeout(timeout)

    def send(self, request: Request, token: str) -> None:
        """Returns once the server has accepted it."""
        headers = {"Authorization": f"Bearer {token}"}
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        if request.idempotency_key is not None:
            headers["Idempotency-Key"] = request.idempotency_key
        with self._failures():
            # A body that is too large is refused before all of it has been sent.
            with suppress(BrokenPipeError, ConnectionResetError):
                self._http.request(request.method, self._prefix + request.path, request.body, headers)
            self._response = self._http.getresponse()
        status = self._response.status
        if status >= 300:
            raise read_error(self.read(), status) or self.unexpected(f"status {status}")

    def read(self) -> bytes:
        assert self._response is not None
        with self._failures():
            return self._response.read()

    def pieces(self, silence: float) -> Iterator[bytes]:
        """Of an event stream, which has no proper end."""
        assert self._response is not None
        if self._response.headers.get_content_type() != "text/event-stream":
            raise self.unexpected("it sent no event stream")
        with self._failures():
            self._socket.settimeout(silence)
            while piece := self._response.read1(_PIECE_BYTES):
                yield piece
        raise unreachable(self.url, "the stream ended")

    def unexpected(self, what: object) -> ApiError:
        response = self._response
        assert response is not None
        status = response.status
        if 300 <= status < 400:
            return foreign(self.url, "it redirects, and redirects are not followed", status)
        if status in _GATEWAY_STATUSES:
            return ApiError("unavailable", f"{self.url}: status {status}", True, status)
        # http.client takes a cut in the headers for their end.
        if response.length is None and not response.chunked:
            return unreachable(self.url, "the answer was cut short")
        return foreign(self.url, what, status)

    def interrupt(self) -> None:
        """Wakes another thread that is reading."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        self._http.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            self.close()
            message = f"{self.url}: its certificate is not trusted: {error.verify_message}"
            raise ApiError("unavailable", message) from error
        except (OSError, HTTPException, ValueError) as error:
            self.close()
            cause = (error.strerror or error) if isinstance(error, OSError) else "the answer was cut short"
            raise unreachable(self.url, cause) from error

"""Send requests with a current token, and retry them at the next server for as long as that may help.

Each request has an `httpx.HTTPTransport`, and so a connection, of its own. Unlike an `httpx.Client`, that
follows no redirect, keeps no cookie and reads no proxy from the environment, so the token goes nowhere else.
"""

import os
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode, urlsplit

import httpx
import msgspec

from tailwatch.client.errors import ApiError, foreign, read_error, unreachable
from tailwatch.runtime.backoff import backoff

T = TypeVar("T")
Token = str | Callable[[], str]
OnRetry = Callable[[ApiError], None]
_CONNECT_SECONDS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_GATEWAY_STATUSES = (408, 429, 502, 503, 504)
_NO_REUSE = httpx.Limits(max_keepalive_connections=0)


class Request(NamedTuple):
    """A request that can be sent to any of the servers. Its path is already percent-encoded."""

    method: str
    path: str
    body: bytes | None = None
    content_type: str = "application/json"
    idempotency_key: str | None = None


class Transport:
    """The servers, the token and the retry policy that all calls of one client share."""

    def __init__(
        self,
        urls: Sequence[str],
        token: Token,
        ca_file: str | os.PathLike[str] | None,
        timeout: float,
        retry_for: float,
        on_retry: OnRetry | None,
        principal: str | None = None,
    ) -> None:
        """`principal` is sent with each request: a team to act for, or an owner that an operator names."""
        if not urls:
            raise ApiError("invalid_parameter", "give at least one URL")
        self.retry_for, self.renews_token = retry_for, callable(token)
        self._servers = [_base_url(url) for url in urls]
        self._token, self._on_retry = token, on_retry
        self._timeout = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        self._current = 0
        self.principal = principal
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca_file or any(server.scheme == "https" for server in self._servers):  # Loading them is slow.
            try:
                self._tls = ssl.create_default_context(cafile=ca_file)
            except OSError as error:
                message = f"the CA file {ca_file} cannot be loaded: {error}"
                raise ApiError("invalid_parameter", message) from None

    def call(self, request: Request, gives: type[T], repeatable: bool = True) -> T:
        """Unless it is `repeatable`, a request that may have been carried out is not sent again."""
        pauses = pauses_for(self.retry_for)
        while True:
            try:
                return self.call_once(request, gives)
            except ApiError as error:
                unsent = isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
                refused = unsent or error.status == 429 or error.code == "index_unavailable"
                # After a freshness_timeout, the caller has already waited for as long as it wanted to.
                if not (repeatable or refused) or error.code == "freshness_timeout":
                    raise
                time.sleep(self.pause_after(error, pauses))

    def call_once(self, request: Request, gives: type[T]) -> T:
        url, response = self.open(request)
        try:
            return msgspec.json.decode(_read(url, response) or b"null", type=gives)
        except ValueError as error:
            raise foreign(url, error, response.status_code) from None

    def open(self, request: Request, may_renew: bool = True) -> tuple[str, httpx.Response]:
        """Returns the server's URL and its answer, whose body is still unread. A refusal is raised."""
        server = self._servers[self._current]
        url = str(server).rstrip("/")
        addressed = self._addressed(server, request)
        with network_errors(url):
            response = httpx.HTTPTransport(verify=self._tls, limits=_NO_REUSE).handle_request(addressed)
        response.request = addressed
        status = response.status_code
        if status < 300:
            return url, response
        body = _read(url, response)
        if status == 401 and may_renew and self.renews_token:  # The token may have expired on its way.
            return self.open(request, may_renew=False)
        if error := read_error(body, status):
            raise error
        if status in _GATEWAY_STATUSES:
            raise ApiError("unavailable", f"{url}: status {status}", True, status)
        what = "it redirects, and redirects are not followed" if status < 400 else f"status {status}"
        raise foreign(url, what, status)

    def pause_after(self, error: ApiError, pauses: Iterator[float]) -> float:
        """Moves on to the next server, and says how long to wait. Raises the error if a retry is no use."""
        if not error.retryable:
            raise error
        self._current = (self._current + 1) % len(self._servers)
        if (pause := next(pauses, None)) is None:
            raise error
        if self._on_retry:
            self._on_retry(error)
        return pause

    def _addressed(self, server: httpx.URL, request: Request) -> httpx.Request:
        token = self._token() if callable(self._token) else self._token
        headers = {"Authorization": f"Bearer {header_text(token, 'a token')}"}
        if request.body is not None:
            headers["Content-Type"] = request.content_type
        if request.idempotency_key is not None:
            headers["Idempotency-Key"] = request.idempotency_key
        # httpx would resolve a subscription that is named ".." in a URL, but sends a target as it is.
        target = server.raw_path.rstrip(b"/") + request.path.encode()
        if self.principal is not None:
            named = urlencode({"principal": self.principal}, errors="replace")
            target += (b"&" if "?" in request.path else b"?") + named.encode()
        options = {"target": target, "timeout": self._timeout.as_dict()}
        return httpx.Request(
            request.method, server, headers=headers, content=request.body, extensions=options
        )


def pauses_for(patience: float | None) -> Iterator[float]:
    return backoff(_FIRST_PAUSE, _LONGEST_PAUSE, patience)


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeError) as error:
        cause = error if isinstance(error, TypeError) else "some text is not Unicode"
        raise ApiError("invalid_parameter", f"the request cannot be written as JSON: {cause}") from None


def header_text(text: str, what: str) -> str:
    """Checks the value of a header. httpx's own error would quote it, and it may be secret."""
    text = text.strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ApiError("invalid_parameter", f"{what} is one line of ASCII text")
    return text


@contextmanager
def network_errors(url: str) -> Iterator[None]:
    """Raises httpx's errors as ApiError. All but an untrusted certificate are retryable."""
    try:
        yield
    except httpx.RequestError as error:
        cause: BaseException = error
        while not isinstance(cause, OSError) and cause.__context__:
            cause = cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            message = f"{url}: its certificate is not trusted: {cause.verify_message}"
            raise ApiError("unavailable", message) from error
        what = "the answer was cut short" if isinstance(error, httpx.ProtocolError) else error
        raise unreachable(url, what) from error


def _read(url: str, response: httpx.Response) -> bytes:
    with network_errors(url), closing(response):
        return response.read()


def _base_url(text: str) -> httpx.URL:
    with suppress(ValueError, httpx.InvalidURL):
        url, parts = httpx.URL(text), urlsplit(text)
        # These raise ValueError for a name or a port that httpx accepts, but a socket does not.
        host, port = (parts.hostname or "").encode("idna"), parts.port
        is_plain = not (url.userinfo or url.query or url.fragment or " " in parts.netloc)
        if url.scheme in ("http", "https") and host and port != 0 and is_plain:
            return url.copy_with(query=None, fragment=None)
    raise ApiError("invalid_parameter", "a URL is http://HOST[:PORT][/PATH], or the same with https")

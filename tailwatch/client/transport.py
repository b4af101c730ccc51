"""Requests to whichever server answers, with a current token, tried again while that may help."""

import os
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TypeVar

import msgspec

from tailwatch.client.backoff import Backoff
from tailwatch.client.connection import Connection, Request, Server
from tailwatch.client.errors import ApiError

T = TypeVar("T")
Token = str | Callable[[], str]
OnRetry = Callable[[ApiError], None]


class Transport:
    def __init__(
        self,
        urls: Sequence[str],
        token: Token,
        ca_file: str | os.PathLike[str] | None,
        timeout: float,
        retry_for: float,
        on_retry: OnRetry | None,
    ) -> None:
        if not urls:
            raise ApiError("invalid_parameter", "give at least one URL")
        self.retry_for = retry_for
        self._servers = [Server.at(url) for url in urls]
        self._token, self._timeout, self._on_retry = token, timeout, on_retry
        self._current = 0
        needs_tls = ca_file or any(server.is_secure for server in self._servers)
        try:
            self._tls = ssl.create_default_context(cafile=ca_file) if needs_tls else None
        except OSError as error:
            raise ApiError("invalid_parameter", f"the CA file {ca_file} cannot be loaded: {error}") from None

    def call(self, request: Request, gives: type[T], repeatable: bool = True) -> T:
        """Unless it is `repeatable`, a request that may have been carried out is not sent again."""
        backoff = Backoff(self.retry_for)
        while True:
            connection = None
            try:
                connection = self._connect()
                return self._result(self._send(connection, request), gives)
            except ApiError as error:
                refused = connection is None or error.status == 429 or error.code == "index_unavailable"
                # The caller has said how long to wait for freshness.
                if not (repeatable or refused) or error.code == "freshness_timeout":
                    raise
                time.sleep(self.pause_after(error, backoff))

    def call_once(self, request: Request, gives: type[T]) -> T:
        return self._result(self.open(request), gives)

    def open(self, request: Request) -> Connection:
        return self._send(self._connect(), request)

    def pause_after(self, error: ApiError, backoff: Backoff) -> float:
        """Moves on to the next server. Raises the error if trying again is of no use."""
        pause = backoff.next_pause() if error.retryable else None
        if error.retryable:
            self._current = (self._current + 1) % len(self._servers)
        if pause is None:
            raise error
        if self._on_retry:
            self._on_retry(error)
        return pause

    @property
    def renews_token(self) -> bool:
        return callable(self._token)

    def _connect(self) -> Connection:
        return Connection(self._servers[self._current], self._tls, self._timeout)

    def _send(self, connection: Connection, request: Request, may_renew: bool = True) -> Connection:
        try:
            connection.send(request, self._fresh_token())
        except BaseException as error:
            connection.close()
            # The token may have expired on its way.
            if isinstance(error, ApiError) and error.status == 401 and may_renew and self.renews_token:
                return self._send(self._connect(), request, may_renew=False)
            raise
        return connection

    def _fresh_token(self) -> str:
        token = (self._token() if callable(self._token) else self._token).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ApiError("invalid_parameter", "a token is one line of ASCII text")
        return token

    def _result(self, connection: Connection, gives: type[T]) -> T:
        with closing(connection):
            try:
                return msgspec.json.decode(connection.read() or b"null", type=gives)
            except ValueError as error:
                raise connection.unexpected(error) from None

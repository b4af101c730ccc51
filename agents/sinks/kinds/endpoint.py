"""POST to the address that the operator gave a sink, and say what a failure means."""

import ssl
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from importlib.metadata import version

import aiohttp

from tailwatch.agents.sinks.base import (
    DownError,
    SinkError,
    TooLargeError,
    UnacceptableError,
    UnansweredError,
)
from tailwatch.config.endpoints import EndpointSettings
from tailwatch.runtime.clock import wall_clock

_UNACCEPTABLE = (400, 422)


class Endpoint:
    """An HTTP receiver. Subscribers see its errors, so none quotes the URL or the answer's body."""

    def __init__(self, settings: EndpointSettings, path: str = "") -> None:
        self._settings = settings
        self._url = settings.url.get_secret_value()
        if not self._url.rstrip("/").endswith(path):
            self._url = self._url.rstrip("/") + path
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: bytes, headers: Mapping[str, str]) -> None:
        session = self._session = self._session or self._connect()
        try:
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as answer:
                await answer.content.read(4096)  # the connection is used again only once the body is read
        except TimeoutError:
            raise UnansweredError(f"no answer within {self._settings.timeout / 1000:g} s") from None
        except aiohttp.ClientSSLError:
            raise DownError(
                "the TLS handshake failed; check the receiver's certificate and ca_file"
            ) from None
        except aiohttp.ClientConnectorError:
            raise DownError("cannot connect") from None
        except aiohttp.ClientError as error:
            raise UnansweredError(f"the connection failed: {type(error).__name__}") from None
        except ValueError:
            message = "the request cannot be made; check url, and that it and headers do not both log in"
            raise DownError(message) from None
        if not 200 <= answer.status < 300:
            raise failure_of(answer.status, answer.headers.get("Retry-After"))

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _connect(self) -> aiohttp.ClientSession:
        settings = self._settings
        try:
            tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise DownError("ca_file cannot be loaded") from None
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0),
            headers={"User-Agent": f"tailwatch/{version('tailwatch')}", **headers},
            timeout=aiohttp.ClientTimeout(total=settings.timeout / 1000),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=settings.use_proxy,
        )


def failure_of(status: int, retry_after: str | None) -> SinkError:
    """The error for an HTTP status. A refused login or a wrong path is retried, as it can be mended."""
    if status == 413:
        return TooLargeError("HTTP 413")
    if status in _UNACCEPTABLE:
        return UnacceptableError(f"HTTP {status}")
    if status == 429:
        return DownError("HTTP 429", _seconds(retry_after or ""))
    note = "; redirects are not followed" if 300 <= status < 400 else ""
    return SinkError(f"HTTP {status}{note}", _seconds(retry_after or ""))


def _seconds(retry_after: str) -> float:
    try:
        return max(0.0, float(retry_after))
    except ValueError:
        try:
            return max(0.0, parsedate_to_datetime(retry_after).timestamp() - wall_clock() / 1000)
        except (ValueError, OverflowError):
            return 0.0

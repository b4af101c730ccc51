"""Fetch small JSON documents from an OAuth2 or OIDC issuer."""

import asyncio
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from tailwatch.config.endpoints import secure_url

_MAX_BYTES = 1 << 20


class NoAnswer(Exception):
    """Another service gave nothing usable. The message is for the operator, and holds no secret."""


class IssuerClient:
    """An HTTP client for an issuer. It sets no deadline, since its caller has one for all its requests."""

    def __init__(self, ca_file: Path | None, *, also_system: bool = False) -> None:
        self._ca_file = ca_file
        self._also_system = also_system

    async def discover(self, issuer: str, endpoint: str) -> str:
        base = issuer.rstrip("/")
        document = await self.fetch(f"{base}/.well-known/openid-configuration")
        if str(document.get("issuer")).rstrip("/") != base:
            raise NoAnswer(f"the discovery document of {issuer} is that of another issuer")
        try:
            url = secure_url(str(document.get(endpoint)))
        except ValueError:
            url = ""
        if not url or (_is_https(issuer) and not _is_https(url)):
            raise NoAnswer(f"the discovery document of {issuer} has no https URL as {endpoint}")
        return url

    async def fetch(
        self, url: str, form: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
    ) -> dict[str, Any]:
        place = url.partition("?")[0]
        try:
            document = msgspec.json.decode(await self._read(url, form, headers or {}))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            document = None
        except (NoAnswer, OSError) as error:
            raise NoAnswer(f"{place}: {error}") from None
        except (aiohttp.ClientError, ValueError) as error:
            # The text of these can quote the request's headers, or the answer.
            raise NoAnswer(f"{place}: {type(error).__name__}") from None
        if not isinstance(document, dict):
            raise NoAnswer(f"{place}: the answer is not a JSON object")
        return document

    async def _read(self, url: str, form: Mapping[str, str] | None, headers: Mapping[str, str]) -> bytes:
        trust = await asyncio.to_thread(self._trust) if _is_https(url) else True
        async with (
            aiohttp.ClientSession(auto_decompress=False) as session,
            session.request(
                "POST" if form else "GET",
                url,
                data=form,
                headers={"Accept": "application/json", "Accept-Encoding": "identity", **headers},
                ssl=trust,
                allow_redirects=False,
            ) as response,
        ):
            if response.status != 200:
                raise NoAnswer(f"HTTP status {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MAX_BYTES:
                    raise NoAnswer("the answer is over 1 MiB")
            return bytes(body)

    def _trust(self) -> ssl.SSLContext:
        """The CA file is read each time, so that replacing it needs no restart."""
        context = ssl.create_default_context(cafile=self._ca_file)
        if self._ca_file and self._also_system:
            context.load_default_certs()
        return context


def _is_https(url: str) -> bool:
    return url.lower().startswith("https:")

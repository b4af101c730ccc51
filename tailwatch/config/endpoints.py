"""The kinds of value that say where another service is, and how to trust it."""

import ipaddress
import re
import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from tailwatch.config.absent import is_excused
from tailwatch.config.document import Table
from tailwatch.config.kinds import Duration, LocalPath, Secret


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def http_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 else None
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or not url.isprintable() or {" ", "\\"} & set(url):
        raise ValueError('write a URL such as "https://host.example.com/path"')
    return url


def secure_url(url: str) -> str:
    parts = urlsplit(http_url(url))
    if "@" in parts.netloc:
        raise ValueError("the URL may not hold a user name or password")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise ValueError("use https; plain http is only for loopback")
    return url


def _issuer(url: str) -> str:
    if {"?", "#"} & set(url):
        raise ValueError("an issuer's URL has no query or fragment")
    if url.endswith("/.well-known/openid-configuration"):
        raise ValueError("leave out /.well-known/openid-configuration")
    return url


def _authorities(path: Path) -> Path:
    if is_excused(path):
        return path
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"the certificates cannot be loaded as PEM: {error}") from None
    return path


def _secret_url(url: SecretStr) -> SecretStr:
    if not is_excused(url):
        http_url(url.get_secret_value())
    return url


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise ValueError("a header's name has letters, digits, dashes and underscores")
        if not (is_excused(value) or value.get_secret_value().isprintable()):
            raise ValueError(f"the value of {name} has a line end or another control character")
    return headers


SecureUrl = Annotated[str, AfterValidator(secure_url)]
IssuerUrl = Annotated[SecureUrl, AfterValidator(_issuer)]
CaFile = Annotated[LocalPath, AfterValidator(_authorities)]


class EndpointSettings(Table):
    """Where a sink sends HTTP requests."""

    url: Annotated[Secret, AfterValidator(_secret_url)]
    """Where requests go. It is a secret, and may hold a user name and password."""
    headers: Annotated[dict[str, Secret], AfterValidator(_headers)] = {}
    """Headers to send with each request. Each value is a secret."""
    ca_file: CaFile | None = None
    """The authorities to trust, as PEM. By default, the system's."""
    timeout: Duration = "15s"  # type: ignore[assignment]
    """The time limit for one request."""
    use_proxy: bool = False
    """Whether HTTP_PROXY, HTTPS_PROXY and NO_PROXY apply."""

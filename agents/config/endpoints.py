"""The kinds of value that say where another service is, and how to trust it."""

import ipaddress
import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from agents.config.kinds import LocalPath


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def secure_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 else None
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or not url.isprintable() or {" ", "\\"} & set(url):
        raise ValueError('write a URL such as "https://sso.example.com/realms/main"')
    if "@" in parts.netloc:
        raise ValueError("the URL may not hold a user name or password")
    if parts.scheme == "http" and not is_loopback(host):
        raise ValueError("use https; plain http is only for loopback")
    return url


def _issuer(url: str) -> str:
    if {"?", "#"} & set(url):
        raise ValueError("an issuer's URL has no query or fragment")
    if url.endswith("/.well-known/openid-configuration"):
        raise ValueError("leave out /.well-known/openid-configuration")
    return url


def _authorities(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"the certificates cannot be loaded as PEM: {error}") from None
    return path


SecureUrl = Annotated[str, AfterValidator(secure_url)]
IssuerUrl = Annotated[SecureUrl, AfterValidator(_issuer)]
CaFile = Annotated[LocalPath, AfterValidator(_authorities)]

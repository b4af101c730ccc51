"""The `[http]`, `[quotas]` and `[keyring]` tables."""

import ssl
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from tailwatch.config.absent import is_excused
from tailwatch.config.document import Table
from tailwatch.config.endpoints import CaFile, http_url
from tailwatch.config.kinds import Address, Duration, LocalPath, Name, Positive, Secret, Size

_MIN_KEY_LENGTH = 32


def _base_url(url: str) -> str:
    if {"?", "#", "@"} & set(http_url(url)):
        raise ValueError("the URL may not hold a query, a fragment or a user name")
    return url.rstrip("/")


class Http(Table):
    """Where and how the HTTP API is served."""

    listen: Address = "127.0.0.1:8470"
    """The address of the API."""
    advertise: Address | None = None
    """Where other workers reach this one. By default `listen`, with this machine's name for 0.0.0.0."""
    public_url: Annotated[str, AfterValidator(_base_url)] | None = None
    """Where people's browsers reach Tailwatch, for the links in alerts. By default, as `advertise`."""
    cert_file: LocalPath | None = None
    """A PEM certificate, which turns on TLS. It must be valid for `advertise` too."""
    key_file: LocalPath | None = None
    """The certificate's key, unless that is in cert_file."""
    ca_file: CaFile | None = None
    """Authorities to trust for other workers' certificates, besides the system's."""
    keepalive: Duration = "15s"  # type: ignore[assignment]
    """How often a stream sends a keepalive event."""
    max_body: Size = 1024 * 1024
    """The largest request body, after decompression."""
    max_events_body: Size = 64 * 1024 * 1024
    """The largest body of POST /v1/events, after decompression."""
    console: bool = True
    """Whether the web console is served, at /console/."""

    def server_context(self) -> ssl.SSLContext | None:
        if self.cert_file is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.cert_file, self.key_file, password="")
        return context

    def client_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for trusted in filter(None, (self.ca_file, self.cert_file)):
            context.load_verify_locations(trusted)
        return context

    @model_validator(mode="after")
    def _certificate_loads(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if is_excused(self.cert_file, self.key_file):
            return self
        try:
            self.server_context()
        except OSError as error:
            raise ValueError(f"cert_file and key_file cannot be loaded as PEM: {error}") from None
        return self


class Quotas(Table):
    """Limits for each principal. Each worker counts them separately, except `subscriptions`."""

    subscriptions: Positive = 100
    """The most durable subscriptions made through the API."""
    streams: Positive = 1000
    """The most open streams."""
    queries: Positive = 16
    """The most one-off queries at once."""
    query_time: Duration = "30s"  # type: ignore[assignment]
    """The time limit for one page of a one-off query."""
    spill_bytes: Size = 2 * 1024**3
    """The most disk space for the state of ad-hoc streams and one-off queries."""
    requests_per_second: Positive = 200
    """The rate limit on requests. A burst of ten seconds' worth is allowed."""


class Key(Table):
    """One key of the keyring."""

    id: Name
    """The key's name, which is stored with whatever it seals."""
    secret: Secret
    """At least 32 random characters."""

    @model_validator(mode="after")
    def _is_long_enough(self) -> Self:
        if not is_excused(self.secret) and len(self.secret.get_secret_value()) < _MIN_KEY_LENGTH:
            raise ValueError(f"a key has at least {_MIN_KEY_LENGTH} characters; try: openssl rand -hex 32")
        return self


class Keyring(Table):
    """A list of keys, so that they can be rotated."""

    keys: Annotated[list[Key], Field(min_length=1)]
    """The first key seals new values. Every key opens the values that it sealed."""

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({key.id for key in self.keys}) < len(self.keys):
            raise ValueError("two keys have the same id")
        return self

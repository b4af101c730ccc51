"""The `[oidc]` table."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tailwatch.config.document import Table
from tailwatch.config.endpoints import CaFile, IssuerUrl, SecureUrl
from tailwatch.config.kinds import Duration, DurationText, Listed, Name
from tailwatch.pipeline.basics.times import parse_duration

_MAX_LEEWAY = 300_000


def _leeway(value: Any) -> int:
    """Unlike other durations, it may be zero."""
    leeway = parse_duration(value) if isinstance(value, str) else None
    if leeway is None or leeway > _MAX_LEEWAY:
        raise ValueError('write a duration from "0s" to "5m"')
    return leeway


class Oidc(Table):
    issuer: IssuerUrl
    """Exactly as the tokens give it in `iss`."""
    audience: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1), Listed]
    """A token must name one of these in `aud`."""
    jwks_url: SecureUrl | None = None
    """Without it, the issuer's discovery document says where the keys are."""
    principal_claim: Name = "sub"
    """The claim that names the principal."""
    accept_id_tokens: bool = False
    """For an issuer whose access tokens are ID tokens, such as Dex. Other kinds are still refused."""
    ca_file: CaFile | None = None
    """Without it, the system's authorities are trusted."""
    leeway: Annotated[int, BeforeValidator(_leeway), DurationText] = "5s"  # type: ignore[assignment]
    """How far the issuer's clock may be from ours, from 0s to 5m."""
    key_refresh: Duration = "1m"  # type: ignore[assignment]
    """How long a key still works after the issuer has withdrawn it."""

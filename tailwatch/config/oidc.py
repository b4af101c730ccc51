"""The `[oidc]` table."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tailwatch.config.document import Table
from tailwatch.config.endpoints import CaFile, IssuerUrl, SecureUrl
from tailwatch.config.kinds import Duration, DurationText, Listed, Name
from tailwatch.pipeline.basics.times import parse_duration

_MAX_LEEWAY = 300_000


def _leeway(value: Any) -> int:
    """Parse the leeway, which unlike other durations may be zero."""
    leeway = parse_duration(value) if isinstance(value, str) else None
    if leeway is None or leeway > _MAX_LEEWAY:
        raise ValueError('write a duration from "0s" to "5m"')
    return leeway


class Oidc(Table):
    """The OpenID Connect issuer whose JWTs are accepted as bearer tokens."""

    issuer: IssuerUrl
    """The issuer's URL, exactly as its tokens give it in `iss`."""
    audience: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1), Listed]
    """A token must name one of these in `aud`."""
    jwks_url: SecureUrl | None = None
    """Where the issuer's keys are. By default, its discovery document says."""
    principal_claim: Name = "sub"
    """The claim that names the principal."""
    groups_claim: Name = "groups"
    """The claim that lists the principal's groups, for teams. Dots lead into a nested claim."""
    accept_id_tokens: bool = False
    """Accept ID tokens, for an issuer such as Dex whose access tokens are of that kind."""
    ca_file: CaFile | None = None
    """The authorities to trust for the issuer, as PEM. By default, the system's."""
    leeway: Annotated[int, BeforeValidator(_leeway), DurationText] = "5s"  # type: ignore[assignment]
    """How far the issuer's clock may be from ours, from 0s to 5m."""
    key_refresh: Duration = "1m"  # type: ignore[assignment]
    """How long a key still works after the issuer has withdrawn it."""

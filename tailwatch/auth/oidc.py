"""Learn the principal from an access token that an OIDC issuer signed."""

import time
from collections.abc import Callable
from typing import Any

import jwt

from tailwatch.auth.issuer import IssuerClient, NoAnswer
from tailwatch.auth.lease import Lease, Term
from tailwatch.auth.token_kinds import ACCESS_TOKEN, ID_TOKEN, audiences_of, kind_of
from tailwatch.config.oidc import Oidc
from tailwatch.pipeline.basics.errors import TailwatchError

_ALGORITHMS_BY_KEY = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "P-256": ("ES256",),
    "P-384": ("ES384",),
    "P-521": ("ES512",),
    "Ed25519": ("EdDSA",),
    "Ed448": ("EdDSA",),
}
"""The algorithms for each curve, or for each type of key that has no curve."""
_ALGORITHMS = [algorithm for each in _ALGORITHMS_BY_KEY.values() for algorithm in each]
_MIN_RSA_BITS = 2048
_MAX_TOKEN = 16_384
_MAX_PRINCIPAL = 255
_GRACE_SECONDS = 900
"""How long the keys stay in use after they are due for a refresh, while the issuer does not answer."""
_MALFORMED = "the token is not a well-formed JWT"
_CAUSES: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "the token has expired",
    jwt.ImmatureSignatureError: "the token is not valid yet",
    jwt.InvalidIssuerError: "the token is from another issuer",
}


class OidcVerifier:
    """Verifies access tokens against the issuer's published keys, which it caches."""

    def __init__(self, settings: Oidc, *, clock: Callable[[], float] = time.monotonic) -> None:
        """`clock` measures the age of the keys. A token's own times are compared with the wall clock."""
        self._settings = settings
        self._issuer = IssuerClient(settings.ca_file)
        self._keys = Lease("the OIDC issuer's keys", self._fetch_keys, clock)

    async def verify(self, token: str) -> tuple[str, int, frozenset[str]]:
        """The principal, the time in ms from which the token is refused, and the principal's groups."""
        header = _header(token)
        named = await self._keys_named(header.get("kid"))
        claims = self._claims(token, [key for key in named if key.algorithm_name == header["alg"]])
        self._check_kind(header, claims)
        self._check_audience(claims)
        principal = claims.get(self._settings.principal_claim)
        if not (
            isinstance(principal, str) and 0 < len(principal) <= _MAX_PRINCIPAL and principal.isprintable()
        ):
            raise _denied(f"the token has no usable {self._settings.principal_claim} claim")
        expires_at = min(int(claims["exp"]) * 1000 + self._settings.leeway, 2**53)
        return principal, expires_at, _groups(claims, self._settings.groups_claim)

    async def close(self) -> None:
        await self._keys.close()

    async def _keys_named(self, key_id: str | None) -> list[jwt.PyJWK]:
        try:
            for look in (self._keys.get, self._keys.doubt):
                if keys := [key for key in await look() if key_id in (None, key.key_id)]:
                    return keys
        except NoAnswer:
            raise TailwatchError("unavailable", "the issuer's keys cannot be fetched; try again") from None
        raise _denied("the token is signed with an unknown key")

    def _claims(self, token: str, keys: list[jwt.PyJWK]) -> dict[str, Any]:
        for key in keys:
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=[key.algorithm_name],
                    issuer=self._settings.issuer,
                    leeway=self._settings.leeway / 1000,
                    # Checking `iat` would refuse new tokens from an issuer whose clock is ahead.
                    options={"require": ["exp", "iss"], "verify_iat": False, "verify_aud": False},
                )
            except jwt.InvalidSignatureError:
                continue
            except jwt.MissingRequiredClaimError as error:
                raise _denied(f"the token has no {error.claim} claim") from None
            except Exception as error:  # On unusual JSON, PyJWT raises built-in errors.
                raise _denied(_CAUSES.get(type(error), _MALFORMED)) from None
        raise _denied("the token's signature does not match")

    def _check_kind(self, header: dict[str, Any], claims: dict[str, Any]) -> None:
        kind = kind_of(header, claims)
        if kind == ACCESS_TOKEN or (kind == ID_TOKEN and self._settings.accept_id_tokens):
            return
        cause = f"the token is {kind}; send the access token"
        if kind == ID_TOKEN:
            cause += ". An issuer that makes the two alike, such as Dex, needs oidc.accept_id_tokens"
        raise _denied(cause)

    def _check_audience(self, claims: dict[str, Any]) -> None:
        """The error names the audience. Only the issuer's users see it, as the signature is checked first."""
        wanted, given = self._settings.audience, audiences_of(claims)
        if any(audience in wanted for audience in given):
            return
        fault = "is for another audience" if given else "has no aud claim"
        cause = f"the token {fault}; aud must name {' or '.join(map(repr, wanted))}"
        if "/realms/" in self._settings.issuer or claims.get("typ") == "Bearer":
            cause += ". In Keycloak, add an Audience mapper to the client that asks for the token"
        raise _denied(cause)

    async def _fetch_keys(self) -> Term[list[jwt.PyJWK]]:
        url = self._settings.jwks_url or await self._issuer.discover(self._settings.issuer, "jwks_uri")
        listed = (await self._issuer.fetch(url)).get("keys")
        if not isinstance(listed, list):
            raise NoAnswer("the answer is not a key set")
        refresh = self._settings.key_refresh / 1000
        # An empty set counts as an answer, or the last key could never be withdrawn.
        return Term([key for jwk in listed for key in _signing_keys(jwk)], refresh, refresh + _GRACE_SECONDS)


def _header(token: str) -> dict[str, Any]:
    if len(token) > _MAX_TOKEN:
        raise _denied("the token is too long")
    try:
        header = jwt.get_unverified_header(token)
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise _denied(_MALFORMED) from None
    if header.get("alg") not in _ALGORITHMS:
        raise _denied("the token's algorithm is not accepted")
    return header


def _groups(claims: dict[str, Any], name: str) -> frozenset[str]:
    """A claim's own name may have dots, as Auth0's URLs do, so that is tried before the nested claim."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return frozenset(
        each for each in (found if isinstance(found, list) else [found]) if isinstance(each, str)
    )


def _signing_keys(jwk: Any) -> list[jwt.PyJWK]:
    """The key once for each algorithm that it may verify: its `alg`, or else all those of its type."""
    try:
        fitting = _ALGORITHMS_BY_KEY["RSA" if jwk["kty"] == "RSA" else jwk["crv"]]
        keys = [jwt.PyJWK(jwk, algorithm) for algorithm in fitting if jwk.get("alg") in (None, algorithm)]
        for_signing = jwk.get("use", "sig") == "sig" and "verify" in jwk.get("key_ops", ["verify"])
    except Exception:  # One unreadable key must not make the others unusable.
        return []
    # Anyone can sign with a key that is short, or that was published with its private part.
    weak = "d" in jwk or any(key.key_type == "RSA" and key.key.key_size < _MIN_RSA_BITS for key in keys)
    return keys if for_signing and not weak else []


def _denied(cause: str) -> TailwatchError:
    return TailwatchError("permission_denied", cause)

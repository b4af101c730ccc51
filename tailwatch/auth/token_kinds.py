"""Tell an access token from the other JWTs that its issuer signs with the same keys.

OAuth does not say what an access token looks like, so a token is judged in three steps:

1. What it calls itself. RFC 9068 puts `at+jwt` in the header's `typ`. Keycloak has the claim `typ`, and
   Cognito `token_use`. Logout tokens and other security event tokens have `events`.
2. Claims that bind an ID token to the rest of a login, such as `at_hash`.
3. Claims that describe a login, such as `nonce`. Access tokens may have these too, but then they also
   name a scope or a client.

A token with none of these marks is taken as an access token.
"""

import re
from typing import Any

ACCESS_TOKEN = "an access token"
ID_TOKEN = "an ID token"
_OTHER = "of a type that is not for APIs"
_LOGOUT_EVENT = "http://schemas.openid.net/event/backchannel-logout"
_KINDS = {
    **dict.fromkeys(("at", "access", "bearer"), ACCESS_TOKEN),
    **dict.fromkeys(("id", "serializedid"), ID_TOKEN),
    **dict.fromkeys(("rt", "refresh", "offline"), "a refresh token"),
    "logout": "a logout token",
    "secevent": "a security event token",
}
"""The kind for each name that issuers use, as `_plain` spells it."""
_GENERIC = ("", "jose", "jws")
_OTHER_TYPE_CLAIMS = ("token_type", "tokenType", "tokenName", "token_usage")
"""Issuers also use these for other things, so a value that is not known says nothing."""
_HASHES = {"at_hash", "c_hash", "s_hash"}
_SCOPES = {"scope", "scp"}
_CLIENTS = {"client_id", "cid", "appid", "azpacr"}
_LOGIN = {"auth_time", "amr", "sid"}


def kind_of(header: dict[str, Any], claims: dict[str, Any]) -> str:
    """`ACCESS_TOKEN`, `ID_TOKEN`, or other words that complete "the token is"."""
    if isinstance(events := claims.get("events"), dict):
        return _KINDS["logout" if _LOGOUT_EVENT in events else "secevent"]
    if declared := _declared(header, claims):
        # If a token's names disagree, the least trusted one counts.
        return min(declared, key=lambda kind: (kind == ACCESS_TOKEN, kind == ID_TOKEN))
    return ID_TOKEN if _looks_like_an_id_token(claims) else ACCESS_TOKEN


def audiences_of(claims: dict[str, Any]) -> list[Any]:
    audience = claims.get("aud", [])
    return audience if isinstance(audience, list) else [audience]


def _declared(header: dict[str, Any], claims: dict[str, Any]) -> list[str]:
    # Keycloak's claim says DPoP for an access token that is bound to a key. A header says it for a proof.
    claimed = "Bearer" if claims.get("typ") == "DPoP" else claims.get("typ")
    types = [_plain(value) for value in (header.get("typ"), claimed, claims.get("token_use"))]
    others = [_plain(claims.get(name)) for name in _OTHER_TYPE_CLAIMS]
    return [
        *(_KINDS.get(name, _OTHER) for name in types if name not in _GENERIC),
        *(_KINDS[name] for name in others if name in _KINDS),
    ]


def _plain(name: Any) -> str:
    """`application/at+JWT` becomes `at`, `id_token` becomes `id`, and `JWT` nothing."""
    return "" if name is None else re.sub(r"^application/|token|jwt|[-+_ ]", "", str(name).lower())


def _looks_like_an_id_token(claims: dict[str, Any]) -> bool:
    present = {name for name, value in claims.items() if value is not None}
    if present & _HASHES or str(claims.get("jti")).startswith("ID."):  # the prefix is Okta's
        return True
    if present & _SCOPES:
        return False
    if "nonce" in present:
        return True
    if present & _CLIENTS:
        return False
    if "azp" in present:  # an ID token is addressed to the client that asked for it
        return claims["azp"] in audiences_of(claims)
    # Entra ID marks all its tokens with `tid` and `ver`, and names the client in each access token.
    return bool(present & _LOGIN) or {"tid", "ver"} <= present

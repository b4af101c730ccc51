"""Get an access token from an OAuth2 token endpoint, by client credentials."""

import re
from base64 import b64encode
from urllib.parse import quote

from pydantic import SecretStr

from tailwatch.auth.issuer import IssuerClient, NoAnswer
from tailwatch.auth.lease import Term

_UNSTATED_LIFETIME = 60.0
_LONGEST_LIFETIME = 86_400.0


async def request_token(
    issuer: IssuerClient, url: str, client_id: str, client_secret: SecretStr, scope: str | None = None
) -> Term[str]:
    """The token is due for renewal after half of its lifetime."""
    parts = (client_id, client_secret.get_secret_value())
    pair = ":".join(quote(part, safe="", errors="surrogateescape") for part in parts)
    answer = await issuer.fetch(
        url,
        {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {}),
        {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"},
    )
    token = answer.get("access_token")
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise NoAnswer("the answer has no usable access_token")
    stated = answer.get("expires_in")
    known = isinstance(stated, int | float) and stated > 0
    lifetime = min(answer["expires_in"], _LONGEST_LIFETIME) if known else _UNSTATED_LIFETIME
    return Term(token, lifetime / 2, lifetime)

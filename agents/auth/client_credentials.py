"""Get Tailwatch's own token for Kessel, by OAuth2 client credentials.

The SDK's class for this has no deadline and takes no CA file: one hung request would block all later ones.
"""

import re
from base64 import b64encode
from urllib.parse import quote

from agents.auth.issuer import IssuerClient, NoAnswer
from agents.auth.lease import Term
from agents.config.kessel import Kessel

_UNSTATED_LIFETIME = 60.0
_LONGEST_LIFETIME = 86_400.0


async def fetch_token(settings: Kessel) -> Term[str]:
    assert settings.client_id and settings.client_secret
    issuer = IssuerClient(settings.ca_file, also_system=True)
    url = settings.token_url or await issuer.discover(settings.issuer or "", "token_endpoint")
    parts = (settings.client_id, settings.client_secret.get_secret_value())
    pair = ":".join(quote(part, safe="", errors="surrogateescape") for part in parts)
    answer = await issuer.fetch(
        url,
        {"grant_type": "client_credentials"},
        {"Authorization": f"Basic {b64encode(pair.encode()).decode()}"},
    )
    token = answer.get("access_token")
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
        raise NoAnswer("the answer has no usable access_token")
    stated = answer.get("expires_in")
    known = isinstance(stated, int | float) and stated > 0
    lifetime = min(answer["expires_in"], _LONGEST_LIFETIME) if known else _UNSTATED_LIFETIME
    return Term(token, lifetime / 2, lifetime)

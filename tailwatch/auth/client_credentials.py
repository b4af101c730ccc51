"""Get Tailwatch's own token for Kessel, by OAuth2 client credentials.

The SDK's class for this has no deadline and takes no CA file: one hung request would block all later ones.
"""

from tailwatch.auth.issuer import IssuerClient
from tailwatch.auth.lease import Term
from tailwatch.auth.token_endpoint import request_token
from tailwatch.config.kessel import Kessel


async def fetch_token(settings: Kessel) -> Term[str]:
    assert settings.client_id and settings.client_secret
    issuer = IssuerClient(settings.ca_file, also_system=True)
    url = settings.token_url or await issuer.discover(settings.issuer or "", "token_endpoint")
    return await request_token(issuer, url, settings.client_id, settings.client_secret)

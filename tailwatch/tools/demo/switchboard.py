"""Let the console switch between the demo's principals."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex

from aiohttp import web

from tailwatch.auth.access import digest_of
from tailwatch.config.policy import Policy
from tailwatch.pipeline.log.entries import JsonObject

_OWN_NAMES = ("127.0.0.1", "localhost")


class Switchboard:
    """Makes a token for each principal, and hands the tokens to browsers on this machine only."""

    def __init__(self, policy: Policy) -> None:
        self.tokens: Mapping[str, str] = {name: token_hex() for name in policy.principals}
        policy.tokens |= {digest_of(token): name for name, token in self.tokens.items()}
        self._policy = policy
        self._tour = tomllib.loads(Path(__file__).with_name("tour.toml").read_text(encoding="utf-8"))

    def tell(self, request: web.Request) -> JsonObject | None:
        """Return the tokens and the tour. Checking the Host header defeats DNS rebinding."""
        is_local = request.headers.get("Host", "").partition(":")[0].lower() in _OWN_NAMES
        if not is_local or request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return None
        principals = [
            {"name": name, "token": token, "sees": sight_of(self._policy, name)}
            for name, token in self.tokens.items()
        ]
        return {"principals": principals, **self._tour}


def sight_of(policy: Policy, principal: str) -> str:
    grants = policy.grants(principal)
    return "everything" if grants.everything else ", ".join(sorted(grants.workspaces))

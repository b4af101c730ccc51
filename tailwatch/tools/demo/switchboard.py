"""Let the console switch between the demo's principals."""

import ipaddress
import re
import socket
import tomllib
from collections.abc import Mapping
from pathlib import Path
from secrets import token_hex

from aiohttp import web

from tailwatch.auth.access import digest_of
from tailwatch.config.endpoints import is_loopback
from tailwatch.config.policy import Policy
from tailwatch.pipeline.log.entries import JsonObject


class Switchboard:
    """Makes a token for each person, and hands the tokens to the demo's own pages only."""

    def __init__(self, policy: Policy, listen: str) -> None:
        host = listen.rpartition(":")[0].lower()
        self._own_names = {"localhost", host}
        if not is_loopback(host):
            self._own_names.add(socket.gethostname().lower())
        self.tokens: Mapping[str, str] = {
            name: token_hex() for name, each in policy.principals.items() if not each.is_team
        }
        policy.tokens |= {digest_of(token): name for name, token in self.tokens.items()}
        self._policy = policy
        self._tour = tomllib.loads(Path(__file__).with_name("tour.toml").read_text(encoding="utf-8"))

    def tell(self, request: web.Request) -> JsonObject | None:
        """Return the tokens and the tour. Checking the Host header defeats DNS rebinding."""
        host = re.sub(r":\d*$", "", request.headers.get("Host", "")).lower()
        is_own = host in self._own_names or _is_ip_address(host)
        if not is_own or request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return None
        principals = [
            {"name": name, "token": token, "sees": sight_of(self._policy, name)}
            for name, token in self.tokens.items()
        ]
        return {"principals": principals, **self._tour}


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def sight_of(policy: Policy, principal: str) -> str:
    grants = policy.grants(principal)
    return "everything" if grants.everything else ", ".join(sorted(grants.workspaces))

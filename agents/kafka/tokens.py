"""The tokens with which clients log in to Kafka by OAUTHBEARER."""

import asyncio
import time

from aiokafka.abc import AbstractTokenProvider

from tailwatch.auth.issuer import IssuerClient, NoAnswer
from tailwatch.auth.lease import Lease, Term
from tailwatch.auth.token_endpoint import request_token
from tailwatch.config.kafka import Sasl


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, login: Sasl) -> None:
        self.login = login
        self._leases: dict[asyncio.AbstractEventLoop, Lease[str]] = {}
        """A lease works on one event loop, and Faust's consumer has a loop of its own."""

    async def token(self) -> str:
        """aiokafka asks at each new connection, and connects again after a ConnectionError."""
        loop = asyncio.get_running_loop()
        if loop not in self._leases:
            self._leases[loop] = Lease("the token for Kafka", self._fetch, time.monotonic)
        try:
            return await self._leases[loop].get()
        except NoAnswer as error:
            raise ConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self.login.extensions

    async def _fetch(self) -> Term[str]:
        login = self.login
        assert login.token_url and login.client_id and login.client_secret
        issuer = IssuerClient(login.ca_file, also_system=True)
        return await request_token(issuer, login.token_url, login.client_id, login.client_secret, login.scope)


_providers: list[_TokenProvider] = []


def token_provider(login: Sasl) -> AbstractTokenProvider:
    """The provider for a login. All clients share it, so a new connection needs no new token."""
    if not any(each.login == login for each in _providers):
        _providers.append(_TokenProvider(login))
    return next(each for each in _providers if each.login == login)

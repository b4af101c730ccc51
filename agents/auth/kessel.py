"""Keep the grants of the principals in use fresh from Kessel, which announces no changes."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agents.auth.issuer import NoAnswer
from agents.auth.kessel_client import KesselClient
from agents.config.kessel import Kessel
from agents.host.retrying import backoff
from agents.host.signals import Signal
from pipeline.access import Grants
from pipeline.errors import TailwatchError

_CONCURRENT_FETCHES = 16
_IDLE_DELAYS = 4
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Principal:
    used: float
    grants: Grants | None = None
    good_until: float = -math.inf
    due: float = -math.inf
    fetch: asyncio.Task[None] | None = None
    pauses: Iterator[float] | None = None
    """Set while its fetches fail."""


class KesselGrants:
    def __init__(
        self,
        settings: Kessel,
        delay: float,
        changed: Callable[[], None],
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`changed` is called for new grants, and for grants that are back. A lapse is not announced."""
        self._address = settings.address
        self._delay = delay
        self._changed = changed
        self._clock = clock
        # A third of the delay leaves room for a fetch to hang until its deadline, and for the next to work.
        self._period = delay / 3
        self._deadline = min(max(self._period, 2), 10)
        self._client = KesselClient(settings, self._deadline, clock)
        self._types: dict[str, frozenset[str]] = {
            permission: frozenset(
                name for name, needed in settings.permissions.items() if needed == permission
            )
            for permission in settings.permissions.values()
        }
        self._principals: dict[str, _Principal] = {}
        self._slots = asyncio.Semaphore(_CONCURRENT_FETCHES)
        self._wanted = Signal()
        self._away = False
        self._stopped = False

    def current(self, principal: str) -> Grants | None:
        """None unless a listing began less than the delay ago. Asking keeps the principal in use."""
        now = self._clock()
        held = self._principals.get(principal)
        if held is None:
            held = self._principals[principal] = _Principal(now)
            self._wanted.fire()
        held.used = now
        return held.grants if now < held.good_until else None

    @property
    def lapsed(self) -> int:
        """How many principals in use have no grants, because their fetches fail."""
        now = self._clock()
        return sum(held.pauses is not None and now >= held.good_until for held in self._principals.values())

    async def resolve(self, principal: str) -> Grants:
        grants = self.current(principal)
        if grants is None and not self._stopped:
            # The fetch is shared, so it outlives a caller who gives up.
            await asyncio.wait([self._start(principal)], timeout=self._deadline)
            grants = self.current(principal)
        if grants is None:
            raise TailwatchError("unavailable", "Kessel does not say what you may see; try again")
        return grants

    async def run(self) -> None:
        try:
            while True:
                self._sweep()
                await self._wanted.wait(min(self._delay / 30, 0.25))
        finally:
            self._stopped = True
            fetches = [held.fetch for held in self._principals.values() if held.fetch]
            for fetch in fetches:
                fetch.cancel()
            await asyncio.gather(*fetches, return_exceptions=True)
            await self._client.close()

    def _sweep(self) -> None:
        now = self._clock()
        for principal, held in list(self._principals.items()):
            if held.fetch and not held.fetch.done():
                continue
            if now - held.used > _IDLE_DELAYS * self._delay:
                del self._principals[principal]
            elif now >= held.due:
                self._start(principal)

    def _start(self, principal: str) -> asyncio.Task[None]:
        held = self._principals[principal]
        if held.fetch is None or held.fetch.done():
            held.fetch = asyncio.create_task(self._refresh(principal, held))
        return held.fetch

    async def _refresh(self, principal: str, held: _Principal) -> None:
        async with self._slots:
            began = self._clock()
            try:
                # Any later, and the answer would be too old to use.
                async with asyncio.timeout(self._delay):
                    grants = await self._list(principal)
            except NoAnswer as error:
                self._failed(principal, held, str(error))
            except TimeoutError:
                self._failed(principal, held, "the listing took longer than the revocation delay")
            except Exception as error:  # it too must back off, and its text may hold anything
                self._failed(principal, held, type(error).__name__)
            else:
                self._answered(held, grants, began)

    async def _list(self, principal: str) -> Grants:
        workspaces: dict[str, frozenset[str] | None] = {}
        for permission, types in self._types.items():
            for workspace in await self._client.workspaces(principal, permission):
                earlier = workspaces.get(workspace)
                workspaces[workspace] = earlier | types if earlier else types
        return Grants(workspaces=workspaces)

    def _answered(self, held: _Principal, grants: Grants, began: float) -> None:
        lapsed, different = self._clock() >= held.good_until, grants != held.grants
        if different:
            held.grants = grants
        held.good_until = began + self._delay
        held.due = began + self._period * random.uniform(0.75, 1)
        held.pauses = None
        if self._away:
            self._away = False
            log.info("Kessel at %s answers again", self._address)
            for other in self._principals.values():
                if other.pauses:
                    other.due = -math.inf
            self._wanted.fire()
        if lapsed or different:
            self._changed()

    def _failed(self, principal: str, held: _Principal, cause: str) -> None:
        # Only a principal's first failure is news: Kessel may refuse one for ever, and answer all the others.
        if held.pauses is None:
            held.pauses = backoff(self._period / 10, self._period)
            if not self._away:
                self._away = True
                log.warning(
                    "Kessel at %s gives no grants for %r, so delivery pauses within %g s: %s",
                    self._address,
                    principal,
                    self._delay,
                    cause,
                )
        held.due = self._clock() + next(held.pauses)

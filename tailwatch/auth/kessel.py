"""Keep the grants of the principals in use fresh, by polling Kessel, which announces no changes.

A listing of a principal's workspaces is valid for the revocation delay, and is repeated about three times
within it. A principal that nobody has asked about for a while is forgotten.

A failed listing is an outage: the old grants expire, and deliveries wait. Two errors count as answers
instead. A permission that the schema lacks grants nothing, and a principal that SpiceDB cannot name has no
grants.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tailwatch.auth.findings import KesselFindings
from tailwatch.auth.issuer import NoAnswer
from tailwatch.auth.kessel_client import KesselClient
from tailwatch.auth.kessel_errors import MissingPermission, UnnameablePrincipal
from tailwatch.config.kessel import Kessel
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.runtime.backoff import backoff
from tailwatch.runtime.signals import Signal

_CONCURRENT_FETCHES = 16
_IDLE_DELAYS = 4
_DELAYS_BETWEEN_PROBES = 10
"""This applies while all is well. Kessel logs each probe as a denial, so probes are rare."""
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Principal:
    used: float
    grants: Grants | None = None
    good_until: float = -math.inf
    due: float = -math.inf
    fetch: asyncio.Task[None] | None = None
    pauses: Iterator[float] | None = None
    """The backoff, which is set only while this principal's fetches fail."""
    unnameable: bool = False


class KesselGrants:
    """A cache of each principal's grants, which `run` keeps fresh."""

    def __init__(
        self,
        settings: Kessel,
        delay: float,
        changed: Callable[[], None],
        *,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`changed` is called when grants change, or are known again after an outage, but not when they
        expire.
        """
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
        self._missing: set[str] = set()
        self._allows_all = False
        self._probing: asyncio.Task[None] | None = None
        self._probed = -math.inf
        self._probe_answered = False

    def current(self, principal: str) -> Grants | None:
        """The grants, if their listing began less than the delay ago. Asking keeps the principal in use."""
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

    @property
    def findings(self) -> KesselFindings:
        return KesselFindings(
            {permission: sorted(self._types[permission]) for permission in sorted(self._missing)},
            sorted(principal for principal, held in self._principals.items() if held.unnameable),
            self._allows_all,
        )

    async def resolve(self, principal: str) -> Grants:
        grants = self.current(principal)
        if grants is None and not self._stopped:
            # The fetch is shared, so it outlives a caller who gives up.
            await asyncio.wait([self._start(principal)], timeout=self._deadline)
            grants = self.current(principal)
        if (held := self._principals.get(principal)) and held.unnameable:
            raise TailwatchError("permission_denied", UnnameablePrincipal.cause)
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
            fetches += [self._probing] if self._probing else []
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
        well = self._probe_answered and not self._missing and not self._allows_all
        pause = _DELAYS_BETWEEN_PROBES * self._delay if well else self._period
        if now >= self._probed + pause and (self._probing is None or self._probing.done()):
            self._probed, self._probing = now, asyncio.create_task(self._probe())

    async def _probe(self) -> None:
        """Find allow-all mode, which no listing shows, and missing permissions before anyone needs them."""
        self._probe_answered, allows_all = False, False
        for permission in self._types:
            try:
                allows_all |= await self._client.allows_anyone(permission)
            except MissingPermission:
                self._note_permission(permission, exists=False)
            except Exception as error:  # grants do not depend on the probe, and listings report an outage
                log.debug("Kessel at %s did not answer a probe: %s", self._address, type(error).__name__)
                return
            else:
                self._note_permission(permission, exists=True)
        if allows_all and not self._allows_all:
            log.warning("Kessel at %s is in allow-all mode, and lists no workspace for anyone", self._address)
        self._probe_answered, self._allows_all = True, allows_all

    def _note_permission(self, permission: str, *, exists: bool) -> None:
        if exists:
            self._missing.discard(permission)
        elif permission not in self._missing:
            self._missing.add(permission)
            types = ", ".join(sorted(self._types[permission]))
            log.warning(
                "Kessel's schema has no permission %r, so these types are denied: %s", permission, types
            )

    def _start(self, principal: str) -> asyncio.Task[None]:
        held = self._principals[principal]
        if held.fetch is None or held.fetch.done():
            held.fetch = asyncio.create_task(self._refresh(principal, held))
        return held.fetch

    async def _refresh(self, principal: str, held: _Principal) -> None:
        async with self._slots:
            began = self._clock()
            try:
                # A later answer would be too old to use.
                async with asyncio.timeout(self._delay):
                    grants = await self._list(principal)
            except UnnameablePrincipal:
                held.unnameable = True
                self._answered(held, Grants(), began)
            except NoAnswer as error:
                self._failed(principal, held, str(error))
            except TimeoutError:
                self._failed(principal, held, "the listing took longer than the revocation delay")
            except Exception as error:  # Any other error also backs off. Its text may hold a secret.
                self._failed(principal, held, type(error).__name__)
            else:
                held.unnameable = False
                self._answered(held, grants, began)

    async def _list(self, principal: str) -> Grants:
        workspaces: dict[str, frozenset[str] | None] = {}
        for permission, types in self._types.items():
            try:
                listed = await self._client.workspaces(principal, permission)
            except MissingPermission:
                self._note_permission(permission, exists=False)
                continue
            self._note_permission(permission, exists=True)
            for workspace in listed:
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
        if self._away and not held.unnameable:
            self._away = False
            log.info("Kessel at %s answers again", self._address)
            for other in self._principals.values():
                if other.pauses:
                    other.due = -math.inf
            self._wanted.fire()
        if lapsed or different:
            self._changed()

    def _failed(self, principal: str, held: _Principal, cause: str) -> None:
        # Only a principal's first failure is logged, since Kessel may refuse one for ever and answer the
        # others.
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

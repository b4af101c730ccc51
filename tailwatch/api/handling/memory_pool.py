"""The memory that requests and streams may hold, shared fairly among principals.

Every request has a claim on the pool, which it keeps up to date. While there is room, anyone may take it.
When there is none, the principal that holds the most gives some back. First its requests shed what they can
do without: state goes to disk, and a stream whose reader is slow drops its work. If that is not enough, one
of its requests is refused or ended. So a principal is never refused while another holds more.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tailwatch.api.handling.errors import Refusal
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.memory import MIB

_WORTH_SHEDDING = 32 * 1024


class _Account:
    """One principal's claims."""

    def __init__(self) -> None:
        self.size = 0
        self.claims: set[Claim] = set()


class Claim:
    """The bytes that one request holds. Growing a claim raises `resource_limit` if no room can be made."""

    def __init__(self, pool: "MemoryPool", account: _Account) -> None:
        self._pool, self._account = pool, account
        self.fixed = self.working = 0
        self.shed: Callable[[], int] | None = None
        """Gives up what the request can do without, and returns the working memory that is left."""
        self.revoke: Callable[[TailwatchError], None] | None = None
        """Ends the request with this error. It is None while the request must not be interrupted."""
        self.stalled_since = math.inf
        """When its reader stopped reading. The requests that have been stalled longest shed first."""

    @property
    def size(self) -> int:
        return self.fixed + self.working

    def add(self, size: int) -> None:
        """Claim memory that is held until the request ends."""
        self.fixed += size
        self._count(size)
        self._pool.make_room(self, self._account)

    def resize(self, working: int) -> None:
        """Set the working memory, which comes and goes. The request may be asked to shed meanwhile."""
        has_grown = working > self.working
        self.record(working)
        if has_grown:
            self._pool.make_room(self, self._account)

    def record(self, working: int) -> None:
        """Like `resize`, but it makes no room."""
        self._count(working - self.working)
        self.working = working

    def close(self) -> None:
        self._count(-self.size)
        self._account.claims.discard(self)
        self.shed = self.revoke = None

    def _count(self, change: int) -> None:
        if self in self._account.claims:
            self._account.size += change
            self._pool.used += change


class MemoryPool:
    """All principals' claims, and the capacity that they share."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._accounts: dict[str, _Account] = {}

    @contextmanager
    def claim(self, principal: str) -> Iterator[Claim]:
        account = self._accounts.setdefault(principal, _Account())
        claim = Claim(self, account)
        account.claims.add(claim)
        try:
            yield claim
        finally:
            claim.close()
            if not account.claims and self._accounts.get(principal) is account:
                del self._accounts[principal]

    def make_room(self, asker: Claim, own: _Account) -> None:
        spent: set[_Account] = set()
        while self.used > self.capacity:
            largest = max(
                (each for each in self._accounts.values() if each not in spent),
                key=lambda each: each.size,
                default=own,
            )
            if self._shed_one(largest):
                continue
            if largest is own or asker.size > self.capacity:
                error = self._refusal(asker)
                asker.close()
                raise error
            victim = max((each for each in largest.claims if each.revoke), key=_size, default=None)
            if victim and (revoke := victim.revoke):
                victim.close()
                revoke(self._refusal(victim))
            else:
                spent.add(largest)

    def _shed_one(self, account: _Account) -> bool:
        """Returns whether any memory was freed."""
        able = [each for each in account.claims if each.working > _WORTH_SHEDDING]
        for claim in sorted(able, key=lambda each: (each.stalled_since, -each.working)):
            if claim.shed and (left := claim.shed()) < claim.working:
                claim.record(left)
                return True
        return False

    def _refusal(self, claim: Claim) -> TailwatchError:
        if claim.size > self.capacity:
            return TailwatchError(
                "resource_limit",
                f"this request needs more than the {self.capacity // MIB:,} MiB that the server has for all "
                "requests; project fewer fields, lower its limit or page size, or raise memory",
            )
        return Refusal(
            429,
            "resource_limit",
            "the server's memory for requests is full, and this principal holds the most of it; "
            "close some of its streams, read the others, or try again later",
        )


def _size(claim: Claim) -> int:
    return claim.size

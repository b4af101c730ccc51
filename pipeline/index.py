"""Find the subscriptions that an event could touch.

It only narrows the search: each subscription still checks its grants and its `where` for itself.
"""

from pipeline.entries import Event
from pipeline.sieve import Sieve
from pipeline.subscription import Subscription

_TRIES_PER_BUILD = 30
"""Putting a subscription into a sieve costs about as much as trying it on this many events."""


class Unindexed:
    """Offers every event to every subscription. Tests and the benchmark hold `Index` against it."""

    def __init__(self) -> None:
        self.members: dict[Subscription, None] = {}

    def add(self, subscription: Subscription) -> None:
        self.members[subscription] = None

    def remove(self, subscription: Subscription) -> None:
        del self.members[subscription]

    def for_event(self, event: Event) -> list[Subscription]:
        """Of subscriptions to events, in the order in which they were added."""
        return list(self.members)

    def for_change(self, event: Event) -> list[Subscription]:
        """The same of views."""
        return list(self.members)


class Index(Unindexed):
    """Newcomers are tried one by one, until that has cost as much as a new sieve would."""

    def __init__(self) -> None:
        super().__init__()
        self._sieve: Sieve | None = None
        self._newcomers: dict[Subscription, None] = {}
        self._tries = self._removed = 0

    def add(self, subscription: Subscription) -> None:
        super().add(subscription)
        self._newcomers[subscription] = None

    def remove(self, subscription: Subscription) -> None:
        super().remove(subscription)
        if subscription in self._newcomers:
            del self._newcomers[subscription]
        elif self._sieve:
            self._sieve.remove(subscription)
            self._removed += 1
            if self._removed > len(self.members):
                self._sieve, self._newcomers = None, dict(self.members)

    def for_event(self, event: Event) -> list[Subscription]:
        sieve = self._sieve_so_far() if self._newcomers else self._sieve
        found = sieve.for_event(event) if sieve else []
        return [*found, *self._newcomers] if self._newcomers else found

    def for_change(self, event: Event) -> list[Subscription]:
        sieve = self._sieve_so_far() if self._newcomers else self._sieve
        found = sieve.for_change(event) if sieve else []
        return [*found, *self._newcomers] if self._newcomers else found

    def _sieve_so_far(self) -> Sieve | None:
        self._tries += len(self._newcomers)
        if len(self.members) > 1 and self._tries >= _TRIES_PER_BUILD * len(self.members):
            self._sieve, self._newcomers = Sieve(list(self.members)), {}
            self._tries = self._removed = 0
        return self._sieve

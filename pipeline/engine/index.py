"""Find the subscriptions that an event could touch.

An index only narrows the search: each subscription still checks its grants and its `where` for itself.
"""

from collections import Counter
from collections.abc import Callable

from tailwatch.pipeline.engine.sieve import Sieve
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.subscriptions.subscription import Subscription

_TRIES_PER_BUILD = 30
"""Putting a subscription into a sieve costs about as much as trying it on this many events."""
Find = Callable[[Event], list[Subscription]]
"""Lists the subscriptions that an event could affect, in the order in which they were added."""


class Unindexed:
    """Offers every event to every subscription. Tests and the benchmark compare `Index` with it."""

    def __init__(self, of_views: bool) -> None:
        self.members: dict[Subscription, None] = {}
        self._of_views = of_views

    def add(self, subscription: Subscription) -> None:
        self.members[subscription] = None

    def remove(self, subscription: Subscription) -> None:
        del self.members[subscription]

    def finder(self, events: int) -> Find:
        """Return a function for about so many events. Meanwhile members may be removed, but not added."""
        return lambda _: list(self.members)

    def give_up_costliest(self, event: Event) -> None:
        """Called when the search for this event was slow, so that the next `finder` is quicker."""


class Index(Unindexed):
    """Searches a sieve. Newcomers get every event, until that has cost as much as a new sieve would."""

    def __init__(self, of_views: bool) -> None:
        super().__init__(of_views)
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

    def finder(self, events: int) -> Find:
        if self._removed > len(self.members):
            self._sieve, self._newcomers, self._removed = None, dict(self.members), 0
        self._tries += events * len(self._newcomers)
        if self._newcomers and len(self.members) > 1 and self._tries >= _TRIES_PER_BUILD * len(self.members):
            self._sieve, self._newcomers = Sieve(list(self.members), self._of_views), {}
            self._tries = self._removed = 0
        sieve, newcomers = self._sieve, self._newcomers
        if sieve is None:
            return lambda _: list(newcomers)
        find = sieve.for_change if self._of_views else sieve.for_event
        return (lambda event: [*find(event), *newcomers]) if newcomers else find

    def give_up_costliest(self, event: Event) -> None:
        """Stop indexing the principal with the costliest conditions, among those who see the event.

        Its subscriptions then test their own conditions, and the time is charged to it.
        """
        resource, weights = event.resource, Counter[str | None]()
        suspects = [
            each
            for each in self.members
            if each.is_indexed and (each.grants.everything or resource.workspace_id in each.grants.workspaces)
        ]
        for each in suspects:
            weights[each.channel.definition.principal] += each.program.cost.fixed * (
                1 + each.program.cost.per_byte
            )
        if self._sieve and weights:
            ((principal, _),) = weights.most_common(1)
            for each in suspects:
                each.is_indexed = each.channel.definition.principal != principal
            self._removed = len(self.members) + 1  # so that the sieve is built anew

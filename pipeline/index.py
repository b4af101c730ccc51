"""Find the subscriptions that an event could touch: by granted workspace, then by an equality in `where`."""

from collections.abc import Iterator
from typing import Any

from pipeline.access import Grants
from pipeline.language.plan import Path
from pipeline.language.program import Program, Term
from pipeline.language.typed import Evaluate
from pipeline.subscription import Subscription

_MAX_SLOTS = 4096
"""A subscription with more pairs of workspace and value than this is indexed by workspace alone."""

Members = dict[Subscription, None]


class _Bucket:
    def __init__(self) -> None:
        self.plain: Members = {}
        self.by_term: dict[Path, tuple[Evaluate, dict[str, Members]]] = {}

    def add(self, subscription: Subscription, term: Term | None) -> None:
        if term is None:
            self.plain[subscription] = None
            return
        _, by_value = self.by_term.setdefault(term.path, (term.get, {}))
        for value in term.values:
            by_value.setdefault(value, {})[subscription] = None

    def remove(self, subscription: Subscription, term: Term | None) -> None:
        if term is None:
            del self.plain[subscription]
            return
        _, by_value = self.by_term.get(term.path, (None, {}))
        for value in term.values:
            del by_value[value][subscription]
            if not by_value[value]:
                del by_value[value]
        if not by_value:
            self.by_term.pop(term.path, None)

    def collect(self, row: Any, found: list[Subscription]) -> None:
        found += self.plain
        for get, by_value in self.by_term.values():
            value = get(row)
            if type(value) is str and value in by_value:
                found += by_value[value]


class Index:
    """It only narrows the search: a subscription still checks its grants and its `where` for itself."""

    def __init__(self) -> None:
        self.size = 0
        self._buckets: dict[str | None, _Bucket] = {}
        """By workspace. None holds those who see everything."""

    def add(self, subscription: Subscription) -> None:
        self.size += 1
        for workspace in _workspaces(subscription):
            self._buckets.setdefault(workspace, _Bucket()).add(
                subscription, indexed_term(subscription.program, subscription.grants)
            )

    def remove(self, subscription: Subscription) -> None:
        self.size -= 1
        for workspace in _workspaces(subscription):
            bucket = self._buckets.setdefault(workspace, _Bucket())
            bucket.remove(subscription, indexed_term(subscription.program, subscription.grants))
            if not (bucket.plain or bucket.by_term):
                del self._buckets[workspace]

    def candidates(self, workspace: str | None, row: Any) -> list[Subscription]:
        found: list[Subscription] = []
        if bucket := self._buckets.get(None):
            bucket.collect(row, found)
        if workspace is not None and (bucket := self._buckets.get(workspace)):
            bucket.collect(row, found)
        return found


class Unindexed(Index):
    """Offers every row to every subscription. Tests and the benchmark hold `Index` against it."""

    def __init__(self) -> None:
        super().__init__()
        self._all: Members = {}

    def add(self, subscription: Subscription) -> None:
        self._all[subscription] = None
        self.size += 1

    def remove(self, subscription: Subscription) -> None:
        del self._all[subscription]
        self.size -= 1

    def candidates(self, workspace: str | None, row: Any) -> list[Subscription]:
        return list(self._all)


def indexed_term(program: Program, grants: Grants) -> Term | None:
    term = program.term
    return term if term and len(term.values) * len(grants.workspaces) <= _MAX_SLOTS else None


def _workspaces(subscription: Subscription) -> Iterator[str | None]:
    return iter([None] if subscription.grants.everything else subscription.grants.workspaces)

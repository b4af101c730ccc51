"""The workspaces of the simulated inventory, and how much of it each one holds."""

from bisect import bisect
from itertools import accumulate
from random import Random

WORKSPACE_PARENTS = {"prod-eu": "prod", "prod-us": "prod"}
"""The parent of each named workspace that has one. Numbered workspaces have no tree."""

_READABLE_SHARES: dict[str, float] = {"prod": 20, "prod-eu": 22, "prod-us": 18, "staging": 25, "dev": 15}
_READABLE_SHOWCASE = ("prod", "staging", "prod-eu", "staging", "prod-us", "staging")


class Workspaces:
    """Five named workspaces or `count` numbered ones, each picked by its share of the fleet."""

    def __init__(self, count: int | None) -> None:
        shares = _READABLE_SHARES if count is None else {f"ws-{n:04}": 1 / (n + 1) for n in range(count)}
        self._names = list(shares)
        *self._boundaries, self._total = accumulate(shares.values())
        self.showcase = _READABLE_SHOWCASE if count is None else tuple(self._names[:6])
        """Where the opening incidents happen, in order."""

    def pick(self, random: Random) -> str:
        return self._names[bisect(self._boundaries, random.random() * self._total)]

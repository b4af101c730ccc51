"""The workspaces of the simulated inventory, and how much of it each one holds."""

from bisect import bisect
from itertools import accumulate
from random import Random

from tailwatch.pipeline.log.entries import JsonObject

WORKSPACE_PARENTS = {"prod-eu": "prod", "prod-us": "prod"}
"""The parent of each named workspace that has one. Numbered workspaces have no tree."""

_READABLE_SHARES: dict[str, float] = {"prod": 20, "prod-eu": 22, "prod-us": 18, "staging": 25, "dev": 15}
_READABLE_SHOWCASE = ("prod", "staging", "prod-eu", "staging", "prod-us", "staging")
_NAMES_AND_OWNERS = {
    "prod": ("Production", "sre"),
    "prod-eu": ("Production, Europe", "sre-emea"),
    "prod-us": ("Production, Americas", "sre-amer"),
    "staging": ("Staging", "release"),
    "dev": ("Development", "platform"),
}


class Workspaces:
    """Five named workspaces or `count` numbered ones, each picked by its share of the fleet."""

    def __init__(self, count: int | None) -> None:
        shares = _READABLE_SHARES if count is None else {f"ws-{n:04}": 1 / (n + 1) for n in range(count)}
        self.names = list(shares)
        *self._boundaries, self._total = accumulate(shares.values())
        self.showcase = _READABLE_SHOWCASE if count is None else tuple(self.names[:6])
        """Where the opening incidents happen, in order."""

    def pick(self, random: Random) -> str:
        return self.names[bisect(self._boundaries, random.random() * self._total)]

    def describe(self, workspace: str) -> JsonObject:
        """Return the name by which people know the workspace, and the team that owns it."""
        number = workspace.removeprefix("ws-")
        name, owner = _NAMES_AND_OWNERS.get(workspace, (f"Workspace {number}", f"team-{number[-1]}"))
        return {"name": name, "owner": owner}

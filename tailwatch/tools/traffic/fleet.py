"""The simulated inventory, and the routine reports that fill it and keep it at its size."""

from bisect import bisect
from collections.abc import Callable
from itertools import accumulate, count
from random import Random

from tailwatch.tools.traffic.ids import timed_uuid
from tailwatch.tools.traffic.resources import (
    BILLING_ACCOUNT,
    HOST,
    REMOTE_REPORTER,
    SERVICE,
    TYPES,
    Change,
    SimulatedResource,
)
from tailwatch.tools.traffic.workspaces import Workspaces

_TYPE_NAMES = list(TYPES)
_TYPE_BOUNDARIES = list(accumulate(each.share for each in TYPES.values()))[:-1]
_WORKSPACE_LISTS = {SERVICE: "allowed_workspaces", BILLING_ACCOUNT: "workspaces"}

_CREATIONS_WHILE_GROWING = 0.5
_REPORTS_WITH_NEWS = 0.6
_HOSTS_PER_REMOTE_HOST = 12
_SEARCH_ATTEMPTS = 30


class Fleet:
    """The simulated resources. Their number grows to about `size`, with a fixed share for each type."""

    def __init__(self, random: Random, size: int, workspaces: Workspaces, now: int) -> None:
        self.random = random
        self.size = size
        self.workspaces = workspaces
        self.now = now
        self.remote_reporter_is_silent = False
        self._quotas = {name: max(1, round(size * each.share)) for name, each in TYPES.items()}
        self._members: dict[str, list[SimulatedResource]] = {name: [] for name in TYPES}
        self._positions: dict[str, int] = {}
        self._serials = count(1)
        self._remote_hosts = 0

    def make(self, type: str, workspace: str | None = None) -> SimulatedResource:
        """Make a resource. It gets routine reports only once it is added."""
        random, description, serial = self.random, TYPES[type], next(self._serials)
        data = description.make_data(random, serial)
        if description.has_workspace:
            workspace = workspace or self.workspaces.pick(random)
        else:
            data[_WORKSPACE_LISTS[type]] = [self.workspaces.pick(random)]
        reporter = description.reporters[self._skewed_index(len(description.reporters))]
        local_id = data.get("name") or data.get("local_resource_id") or f"{type}-{serial:03}"
        return SimulatedResource(timed_uuid(random, self.now), type, local_id, workspace, reporter, data)

    def add(self, resource: SimulatedResource) -> None:
        members = self._members[resource.type]
        self._positions[resource.id] = len(members)
        members.append(resource)

    def remove(self, resource: SimulatedResource) -> None:
        members, position = self._members[resource.type], self._positions.pop(resource.id)
        last = members.pop()
        if last is not resource:
            members[position] = last
            self._positions[last.id] = position

    def find_idle(
        self, type: str, suits: Callable[[SimulatedResource], bool] | None = None
    ) -> SimulatedResource | None:
        """Pick a resource that is in no incident, or None. It tries only a few, to stay cheap."""
        members = self._members[type]
        for _ in range(_SEARCH_ATTEMPTS if members else 0):
            resource = self.random.choice(members)
            is_free = not resource.in_incident and resource.reporter is not REMOTE_REPORTER
            if is_free and (suits is None or suits(resource)):
                return resource
        return None

    def routine_change(self) -> Change:
        chance = self.random.random
        while True:
            type = _TYPE_NAMES[bisect(_TYPE_BOUNDARIES, chance())]
            members = self._members[type]
            if not members or (len(members) < self._quotas[type] and chance() < _CREATIONS_WHILE_GROWING):
                return "created", self._grow(type)
            resource = members[self._skewed_index(len(members))]
            if resource.reporter is REMOTE_REPORTER and self.remote_reporter_is_silent:
                continue
            if chance() < _REPORTS_WITH_NEWS:
                self._drift(resource)
            return "updated", resource

    def _grow(self, type: str) -> SimulatedResource:
        resource = self.make(type)
        # No incident deletes a remote host, so their number is tied to the fleet's size and not to its age.
        wanted = len(self._members[HOST]) // _HOSTS_PER_REMOTE_HOST
        if type == HOST and self._remote_hosts < wanted and not self.remote_reporter_is_silent:
            resource.reporter = REMOTE_REPORTER
            self._remote_hosts += 1
        self.add(resource)
        return resource

    def _drift(self, resource: SimulatedResource) -> None:
        if resource.type == HOST:
            resource.data["pending_updates"] = (resource.data["pending_updates"] + 1) % 40
        elif field := _WORKSPACE_LISTS.get(resource.type):
            picked = {self.workspaces.pick(self.random) for _ in range(self.random.randrange(4))}
            resource.data[field] = sorted(picked)

    def _skewed_index(self, length: int) -> int:
        """Pick an index so that the first tenth comes up nearly half of the time."""
        return int(length * self.random.random() ** 3)

"""A principal's grants, and the workspace tree through which they are inherited."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import blake2b

import msgspec
from msgspec import Struct

from tailwatch.pipeline.access.places import place_key, workspace_key
from tailwatch.pipeline.basics.errors import TailwatchError


class Grants(Struct, frozen=True, dict=True, omit_defaults=True):
    """What one principal may see, with the workspace tree already resolved."""

    everything: bool = False
    workspaces: dict[str, frozenset[str] | None] = {}
    """The visible resource types in each workspace. None means every type."""
    namespaces: frozenset[str] = frozenset()
    """The namespaces whose insights it may read. "*" means all."""

    def allow(self, workspace: str | None, resource_type: str | None) -> bool:
        if self.everything:
            return True
        if workspace is None or workspace not in self.workspaces:
            return False
        types = self.workspaces[workspace]
        return types is None or resource_type in types

    def covers(self, other: "Grants") -> bool:
        """Whether these grants allow everything that the others allow."""
        if self.everything or other.everything:
            return self.everything
        if not (other.namespaces <= self.namespaces or "*" in self.namespaces):
            return False
        for workspace, types in other.workspaces.items():
            held = self.workspaces.get(workspace, frozenset())
            if held is not None and (types is None or not types <= held):
                return False
        return True

    @cached_property
    def places(self) -> frozenset[bytes]:
        """The prefixes of the place keys that these grants allow. The empty prefix matches every place."""
        if self.everything:
            return frozenset({b""})
        listed = self.workspaces.items()
        whole = {workspace_key(workspace) for workspace, types in listed if types is None}
        return frozenset(
            whole | {place_key(workspace, each) for workspace, types in listed for each in types or ()}
        )

    def digest(self) -> bytes:
        return self._digest

    @cached_property
    def _digest(self) -> bytes:
        return blake2b(msgspec.json.encode(self, order="deterministic"), digest_size=16).digest()


EVERYTHING = Grants(everything=True)
NOTHING = Grants()


def union(all_grants: Iterable[Grants]) -> Grants:
    workspaces: dict[str, frozenset[str] | None] = {}
    namespaces: frozenset[str] = frozenset()
    for grants in all_grants:
        if grants.everything:
            return EVERYTHING
        namespaces |= grants.namespaces
        for workspace, types in grants.workspaces.items():
            _widen(workspaces, workspace, types)
    return Grants(False, workspaces, namespaces)


def _widen(visible: dict[str, frozenset[str] | None], workspace: str, types: frozenset[str] | None) -> None:
    held = visible.get(workspace, frozenset())
    visible[workspace] = None if types is None or held is None else held | types


class WorkspaceTree:
    """The hierarchy of workspaces. A grant on a workspace also applies to all below it."""

    def __init__(self, parents: Mapping[str, str]) -> None:
        _refuse_cycles(parents)
        self._children: dict[str, list[str]] = {}
        for child, parent in parents.items():
            self._children.setdefault(parent, []).append(child)

    def resolve(self, grants: Iterable[tuple[str, Iterable[str] | None]]) -> Grants:
        """Carry each (workspace, types) grant down to the workspaces below it."""
        visible: dict[str, frozenset[str] | None] = {}
        for root, listed in grants:
            types = None if listed is None else frozenset(listed)
            pending = [root]
            while pending:
                workspace = pending.pop()
                _widen(visible, workspace, types)
                pending += self._children.get(workspace, ())
        return Grants(workspaces=visible)


def _refuse_cycles(parents: Mapping[str, str]) -> None:
    rooted: set[str] = set()
    for workspace in parents:
        path: dict[str, None] = {}
        while workspace in parents and workspace not in rooted:
            if workspace in path:
                walked = list(path)
                cycle = " -> ".join([*walked[walked.index(workspace) :], workspace])
                raise TailwatchError("invalid_parameter", f"the workspaces form a cycle: {cycle}")
            path[workspace] = None
            workspace = parents[workspace]
        rooted.update(path)

"""What a fleet's own reporters add to Kessel's sample schemas, and the incidents that need it.

Kessel has no table of relations, so a link is a value in a resource's data. Here a host names its cluster, a
second reporter knows some hosts under ids of its own, and a directory reports each workspace as a resource.
"""

from collections.abc import Iterator

from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.ids import timed_uuid
from tailwatch.tools.traffic.incidents import Incident, Script, involving, update
from tailwatch.tools.traffic.resources import CLUSTER, HOST, REMOTE_REPORTER, Reporter, SimulatedResource

_DIRECTORY = Reporter("directory", "directory-1", "1.0.0")
_NODE_AGENT = Reporter("node_agent", "node-agent-1", "0.9.3")
_REMOTE_HOSTS_KNOWN_TWICE = 0.7
_RECORDS_PER_WORKSPACE = 5
_ABANDONED_HOSTS = 2


class LinkedFleet(Fleet):
    """A fleet whose resources refer to each other."""

    def make(self, type: str, workspace: str | None = None) -> SimulatedResource:
        resource = super().make(type, workspace)
        if type == HOST:
            resource.data["disk_percent"] = self.random.randint(20, 75)
            if cluster := self.find_idle(CLUSTER, lambda each: each.workspace == resource.workspace):
                resource.data["cluster_id"] = cluster.data["external_cluster_id"]
        elif type == CLUSTER:
            for node in resource.data["nodes"]:
                node["ready"] = True
        return resource

    def _grow(self, type: str) -> SimulatedResource:
        resource = super()._grow(type)
        is_copy = resource.reporter is REMOTE_REPORTER and self.random.random() < _REMOTE_HOSTS_KNOWN_TWICE
        if is_copy and (original := self.find_idle(HOST)):
            resource.local_id, resource.workspace = original.local_id, original.workspace
            resource.data = dict(original.data)
        return resource


def background(fleet: Fleet, record_interval: float) -> Iterator[Script]:
    """Yield the scripts that run once, at the start."""
    yield _workspaces_are_described(fleet, int(_RECORDS_PER_WORKSPACE * record_interval))
    for workspace in fleet.workspaces.showcase[:_ABANDONED_HOSTS]:
        yield _host_is_abandoned(fleet, workspace)


def _workspaces_are_described(fleet: Fleet, pause: int) -> Script:
    for workspace in fleet.workspaces.names:
        data = fleet.workspaces.describe(workspace)
        yield "created", _resource(fleet, "workspace", workspace, workspace, _DIRECTORY, data)
        yield pause


def _host_is_abandoned(fleet: Fleet, workspace: str) -> Script:
    """The host is not added to the fleet, so it never reports again."""
    yield "created", fleet.make(HOST, workspace)


def _disk_fills(fleet: Fleet) -> Script:
    if host := fleet.find_idle(HOST):
        with involving(host):
            for percent in (91, 88, 93, 89, 96, 84, fleet.random.randint(40, 75)):
                yield update(host, disk_percent=percent)
                yield fleet.random.randint(5 * SECOND, 40 * SECOND)


def _node_is_not_ready(fleet: Fleet) -> Script:
    if cluster := fleet.find_idle(CLUSTER):
        with involving(cluster):
            *others, last = nodes = cluster.data["nodes"]
            yield update(cluster, nodes=[*others, last | {"ready": False}])
            yield fleet.random.randint(30 * SECOND, 3 * MINUTE)
            yield update(cluster, nodes=nodes)


def _spare_node_comes_and_goes(fleet: Fleet) -> Script:
    if cluster := fleet.find_idle(CLUSTER):
        name = f"{cluster.local_id}-spare-{fleet.random.randrange(1000):03}"
        data = {"cluster_id": cluster.data["external_cluster_id"], "node_status": "READY"}
        node = _resource(fleet, "k8s_node", name, cluster.workspace, _NODE_AGENT, data)
        yield "created", node
        for status in fleet.random.choice((("DRAINED", "OFFLINE"), ("OFFLINE",))):
            yield fleet.random.randint(5 * SECOND, 30 * SECOND)
            yield update(node, node_status=status)
        yield fleet.random.randint(SECOND, 10 * SECOND)
        yield "deleted", node


def _resource(
    fleet: Fleet, type: str, local_id: str, workspace: str | None, reporter: Reporter, data: JsonObject
) -> SimulatedResource:
    return SimulatedResource(timed_uuid(fleet.random, fleet.now), type, local_id, workspace, reporter, data)


LINKED_INCIDENTS = (
    Incident(_disk_fills, every=300, at_once=0.015),
    Incident(_node_is_not_ready, every=300, at_once=0.01),
    Incident(_spare_node_comes_and_goes, every=150, at_once=0.01),
)

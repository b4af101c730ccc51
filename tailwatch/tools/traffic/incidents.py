"""What goes wrong in the simulated inventory: the things that an operator would write a subscription for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tailwatch.pipeline.basics.times import MINUTE, SECOND
from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.resources import (
    CLUSTER,
    HEALTHY,
    HOST,
    INTEGRATION,
    POLICY,
    RELEASES,
    Change,
    SimulatedResource,
)

Script = Iterator[Change | int]
"""The course of one incident: changes, and between them pauses in milliseconds."""

_VERSIONS = list(RELEASES)
_REASONS = {
    "FAILED": ("etcd has no quorum", "operator degraded", "API server down", "certificate expired"),
    "OFFLINE": ("lease expired", "agent unreachable"),
}


class Incident(NamedTuple):
    """A kind of incident, and how often it happens."""

    script: Callable[[Fleet], Script]
    every: int
    """One begins in about this many records."""
    at_once: float = 0.0
    """The most that may run at once, per resource, but at least one. It protects the fleet at high rates."""


def opening_failure(fleet: Fleet, workspace: str, pause: int) -> Script:
    cluster = fleet.make(CLUSTER, workspace)
    with involving(cluster):
        fleet.add(cluster)
        yield "created", cluster
        yield pause
        yield from _outage(fleet, [cluster], "FAILED", fleet.random.randint(5 * SECOND, 40 * SECOND))


def short_lived_host(fleet: Fleet, workspace: str | None = None, pause: int | None = None) -> Script:
    host = fleet.make(HOST, workspace)
    yield "created", host
    yield fleet.random.randint(20 * SECOND, 8 * MINUTE) if pause is None else pause
    yield "deleted", host


def _cluster_down(status: str, shortest: int, longest: int) -> Callable[[Fleet], Script]:
    def script(fleet: Fleet) -> Script:
        if cluster := fleet.find_idle(CLUSTER):
            with involving(cluster):
                yield from _outage(fleet, [cluster], status, fleet.random.randint(shortest, longest))

    return script


def _cluster_flaps(fleet: Fleet) -> Script:
    if cluster := fleet.find_idle(CLUSTER):
        with involving(cluster):
            for _ in range(fleet.random.randint(2, 5)):
                status = fleet.random.choice(("FAILED", "OFFLINE"))
                yield from _outage(fleet, [cluster], status, fleet.random.randint(5 * SECOND, MINUTE))
                yield fleet.random.randint(5 * SECOND, MINUTE)


def _workspace_fails(fleet: Fleet) -> Script:
    if first := fleet.find_idle(CLUSTER):
        found = [fleet.find_idle(CLUSTER, lambda other: other.workspace == first.workspace) for _ in range(8)]
        clusters = list({cluster.id: cluster for cluster in (first, *found) if cluster}.values())
        with involving(*clusters):
            yield from _outage(fleet, clusters, "FAILED", fleet.random.randint(2 * MINUTE, 8 * MINUTE))


def _cluster_is_replaced(fleet: Fleet) -> Script:
    if old := fleet.find_idle(CLUSTER):
        new = fleet.make(CLUSTER)
        new.data.update(cluster_status="OFFLINE", cluster_reason="installing")
        with involving(old, new):
            fleet.add(new)
            yield "created", new
            fleet.remove(old)
            yield "deleted", old
            is_stuck = fleet.random.random() < 0.25
            shortest, longest = (35 * MINUTE, 50 * MINUTE) if is_stuck else (MINUTE, 6 * MINUTE)
            yield fleet.random.randint(shortest, longest)
            yield update(new, **HEALTHY)


def _version_moves(step: int) -> Callable[[Fleet], Script]:
    following = {
        old: _VERSIONS[n + step] for n, old in enumerate(_VERSIONS) if 0 <= n + step < len(_VERSIONS)
    }

    def script(fleet: Fleet) -> Script:
        if cluster := fleet.find_idle(CLUSTER, lambda each: each.data["kube_version"] in following):
            version = following[cluster.data["kube_version"]]
            yield update(cluster, kube_version=version, vendor_version=RELEASES[version])

    return script


def _cluster_loses_nodes(fleet: Fleet) -> Script:
    if cluster := fleet.find_idle(CLUSTER):
        with involving(cluster):
            nodes = cluster.data["nodes"]
            yield update(cluster, nodes=nodes[: fleet.random.randrange(len(nodes))])
            yield fleet.random.randint(30 * SECOND, 4 * MINUTE)
            yield update(cluster, nodes=nodes)


def _policy_is_disabled(fleet: Fleet) -> Script:
    if policy := fleet.find_idle(POLICY):
        with involving(policy):
            yield update(policy, disabled=True)
            yield fleet.random.randint(MINUTE, 10 * MINUTE)
            yield update(policy, disabled=False)


def _resource_moves(fleet: Fleet) -> Script:
    workspace = fleet.workspaces.pick(fleet.random)
    type = fleet.random.choice((HOST, HOST, HOST, CLUSTER, POLICY))
    if resource := fleet.find_idle(type, lambda each: each.workspace != workspace):
        resource.workspace = workspace
        yield "updated", resource


def _retirement(type: str) -> Callable[[Fleet], Script]:
    def script(fleet: Fleet) -> Script:
        if resource := fleet.find_idle(type):
            fleet.remove(resource)
            yield "deleted", resource

    return script


def _host_comes_back(fleet: Fleet) -> Script:
    if host := fleet.find_idle(HOST):
        fleet.remove(host)
        yield "deleted", host
        yield fleet.random.randint(30 * SECOND, 40 * MINUTE)
        fleet.add(host)
        # Kessel reports a re-creation in either way.
        yield ("created", host) if fleet.random.random() < 0.3 else ("updated", host)


def _batch_of_hosts_is_torn_down(fleet: Fleet) -> Script:
    workspace = fleet.workspaces.pick(fleet.random)
    hosts = [fleet.make(HOST, workspace) for _ in range(min(fleet.random.randint(55, 75), fleet.size // 4))]
    for host in hosts:
        yield "created", host
        yield fleet.random.randrange(500)
    yield fleet.random.randint(11 * MINUTE, 14 * MINUTE)
    for host in hosts:
        yield "deleted", host
        yield fleet.random.randrange(500)
    yield 20 * MINUTE  # without this pause, a small fleet would hold a batch half of the time


def _reporter_goes_silent(fleet: Fleet) -> Script:
    fleet.remote_reporter_is_silent = True
    yield fleet.random.randint(65 * MINUTE, 80 * MINUTE)
    fleet.remote_reporter_is_silent = False
    yield 30 * MINUTE  # the next silence cannot begin until this script ends


def _outage(fleet: Fleet, clusters: list[SimulatedResource], status: str, duration: int) -> Script:
    reason = fleet.random.choice(_REASONS[status])
    for cluster in clusters:
        yield update(cluster, cluster_status=status, cluster_reason=reason)
    yield duration
    for cluster in clusters:
        yield update(cluster, **HEALTHY)


def update(resource: SimulatedResource, **fields: object) -> Change:
    resource.data.update(fields)
    return "updated", resource


@contextmanager
def involving(*resources: SimulatedResource) -> Iterator[None]:
    """Keeps other incidents off these resources."""
    for resource in resources:
        resource.in_incident = True
    yield
    for resource in resources:
        resource.in_incident = False


INCIDENTS = (
    Incident(_cluster_down("FAILED", 5 * SECOND, 40 * SECOND), every=250, at_once=0.015),
    Incident(_cluster_down("FAILED", 5 * MINUTE, 30 * MINUTE), every=15_000, at_once=0.007),
    Incident(_cluster_down("OFFLINE", 10 * SECOND, 2 * MINUTE), every=1_500, at_once=0.007),
    Incident(_cluster_down("OFFLINE", 11 * MINUTE, 30 * MINUTE), every=12_000, at_once=0.007),
    Incident(_cluster_flaps, every=6_000, at_once=0.007),
    Incident(_workspace_fails, every=25_000, at_once=0.001),
    Incident(_cluster_is_replaced, every=6_000, at_once=0.015),
    Incident(_version_moves(+1), every=3_000),
    Incident(_version_moves(-1), every=20_000),
    Incident(_cluster_loses_nodes, every=4_000, at_once=0.007),
    Incident(_policy_is_disabled, every=2_000, at_once=0.015),
    Incident(_resource_moves, every=600),
    Incident(_retirement(HOST), every=200),
    Incident(_retirement(POLICY), every=10_000),
    Incident(_retirement(INTEGRATION), every=6_000),
    Incident(short_lived_host, every=1_000, at_once=0.03),
    Incident(_host_comes_back, every=3_000, at_once=0.03),
    Incident(_batch_of_hosts_is_torn_down, every=20_000, at_once=0.0005),
    Incident(_reporter_goes_silent, every=10_000),
)

"""The types of resource: who reports each, and what a new one looks like.

`name` and `pending_updates` are not in Kessel's sample schemas. The benchmarks use them, and the demo's rules
must not, so that they work on a live Kessel too. `links` adds further fields, for the recipes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from tailwatch.pipeline.log.entries import JsonObject, Operation
from tailwatch.tools.traffic.ids import random_uuid

HOST = "host"
CLUSTER = "k8s_cluster"
POLICY = "k8s_policy"
INTEGRATION = "notifications_integration"
SERVICE = "service"
BILLING_ACCOUNT = "billing_account"

RELEASES = {
    "1.26.15": "4.13.52",
    "1.27.16": "4.14.41",
    "1.28.15": "4.15.39",
    "1.29.10": "4.16.24",
    "1.30.6": "4.17.12",
    "1.31.4": "4.18.3",
    "1.32.5": "4.19.1",
}
"""Kubernetes version to vendor version, oldest first."""

HEALTHY = {"cluster_status": "READY", "cluster_reason": None}


class Reporter(NamedTuple):
    """A system that reports resources to Kessel."""

    type: str
    instance_id: str
    version: str


REMOTE_REPORTER = Reporter("satellite", "satellite-1", "6.16.0")
"""The reporter that goes silent. Other incidents avoid its hosts, or they would break the silence."""


@dataclass(slots=True)
class SimulatedResource:
    """The present state of one resource in the fleet."""

    id: str
    type: str
    local_id: str
    workspace: str | None
    reporter: Reporter
    data: JsonObject
    in_incident: bool = False


Change = tuple[Operation, SimulatedResource]
"""It refers to the live resource, so it must be encoded before the resource changes again."""


class ResourceType(NamedTuple):
    """A type's share of the fleet, its reporters, and how to make its data."""

    share: float
    reporters: tuple[Reporter, ...]
    make_data: Callable[[Random, int], JsonObject]
    has_workspace: bool = True


def _host(random: Random, serial: int) -> JsonObject:
    name = f"{random.choice(('web', 'api', 'db', 'cache', 'worker', 'build'))}-{serial:03}"
    return {
        "name": name,
        "ansible_host": f"{name}.example.test",
        "insights_id": random_uuid(random),
        "subscription_manager_id": random_uuid(random),
        "satellite_id": random_uuid(random) if random.random() < 0.3 else None,
        "pending_updates": random.randrange(10),
    }


def _cluster(random: Random, serial: int) -> JsonObject:
    version = random.choice(list(RELEASES)[:-1])
    cpus = random.choice((4, 8, 16))
    return {
        "name": f"{random.choice(('shop', 'pay', 'search', 'ml', 'edge', 'data'))}-{serial:03}",
        "external_cluster_id": random_uuid(random),
        "cloud_platform": random.choice(("AWS_IPI", "AZURE_IPI", "GCP_IPI", "BAREMETAL_IPI")),
        "kube_vendor": "OPENSHIFT",
        "kube_version": version,
        "vendor_version": RELEASES[version],
        "nodes": [
            {"cpu": str(cpus), "memory": f"{cpus * 4}Gi", "name": f"node-{n}"}
            for n in range(random.randint(3, 6))
        ],
        **HEALTHY,
    }


def _policy(random: Random, serial: int) -> JsonObject:
    return {"disabled": False, "severity": random.choice(("LOW", "MEDIUM", "HIGH", "HIGH", "CRITICAL"))}


def _integration(random: Random, serial: int) -> JsonObject:
    return {
        "local_resource_id": f"hook-{random.choice(('pager', 'chat', 'mail'))}-{serial:03}",
        "reporter_instance_id": "notifications-1",
        "reporter_type": "NOTIFICATIONS",
    }


def _service(random: Random, serial: int) -> JsonObject:
    return {"allowed_workspaces": [], "billing_account": [random_uuid(random)], "parent": random_uuid(random)}


def _billing_account(random: Random, serial: int) -> JsonObject:
    return {"workspaces": []}


def _reporters(type: str, count: int, version: str) -> tuple[Reporter, ...]:
    return tuple(Reporter(type, f"{type}-{n + 1}", version) for n in range(count))


_FEATURES = _reporters("features", 1, "1.4.0")

TYPES = {
    HOST: ResourceType(0.68, _reporters("hbi", 6, "2.8.1"), _host),
    CLUSTER: ResourceType(0.16, _reporters("acm", 3, "2.12.0"), _cluster),
    POLICY: ResourceType(0.09, _reporters("acm", 2, "2.12.0"), _policy),
    INTEGRATION: ResourceType(0.04, _reporters("notifications", 1, "1.9.2"), _integration),
    SERVICE: ResourceType(0.02, _FEATURES, _service, has_workspace=False),
    BILLING_ACCOUNT: ResourceType(0.01, _FEATURES, _billing_account, has_workspace=False),
}

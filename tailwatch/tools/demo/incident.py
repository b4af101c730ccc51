"""The incident that is open whenever the demo starts. docs/guides/incident.md walks through it.

An upgrade goes through three clusters. It leaves the first FAILED, which pages. It leaves the second OFFLINE,
which the rule overlooks. The third has not had it yet.
"""

from collections.abc import Iterator
from random import Random

from tailwatch.pipeline.basics.times import DAY, MINUTE, SECOND
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import JsonObject, Operation
from tailwatch.tools.traffic.resources import CLUSTER, HEALTHY, RELEASES, Reporter, SimulatedResource
from tailwatch.tools.traffic.wire import Outbox

_REPORTER = Reporter("acm", "acm-1", "2.12.0")
_WORKSPACES = {"checkout-1": "prod-eu", "checkout-2": "prod-us", "checkout-3": "prod"}
_OLD, _NEW = ({"kube_version": each, "vendor_version": RELEASES[each]} for each in ("1.30.6", "1.31.4"))
_REPORTS: tuple[tuple[int, str, JsonObject], ...] = (
    *((3 * DAY, name, _OLD | HEALTHY) for name in _WORKSPACES),
    (14 * MINUTE, "checkout-1", _NEW),
    (13 * MINUTE, "checkout-2", _NEW),
    (11 * MINUTE, "checkout-2", {"cluster_status": "OFFLINE", "cluster_reason": "no heartbeat"}),
    (10 * MINUTE + 5 * SECOND, "checkout-1", {"cluster_status": "FAILED", "cluster_reason": "etcd is down"}),
)
"""How long before the demo starts each report comes, of which cluster, and what it changes."""


def incident_records(now: int) -> Iterator[PlainRecord]:
    """Yield the clusters' reports in order. They are not in the fleet, so no seed changes or mends them."""
    outbox = Outbox(Random(0))
    clusters = {
        name: SimulatedResource(name, CLUSTER, name, workspace, _REPORTER, {"external_cluster_id": name})
        for name, workspace in _WORKSPACES.items()
    }
    for ago, name, changes in _REPORTS:
        operation: Operation = "updated" if "cluster_status" in clusters[name].data else "created"
        clusters[name].data |= changes
        message = outbox.write((operation, clusters[name]), now - ago)
        yield PlainRecord(message.value, message.key, message.headers, now - ago)

"""Hosts on clusters: their records, the subscriptions that read them, and the right answers."""

from collections import defaultdict
from random import Random
from typing import NamedTuple

from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tools.traffic.fleet import Fleet
from tailwatch.tools.traffic.resources import CLUSTER, HOST
from tailwatch.tools.traffic.wire import Outbox
from tailwatch.tools.traffic.workspaces import Workspaces
from tests.benchmarks.work.base import Due, Rule, Subscription

HOSTS_PER_CLUSTER = 100
_START, _GAP = 1_735_689_600_000, 5
_RECORDS_PER_HOST = 2.5
_RECORDS_PER_STATUS_CHANGE = 500
_MOST_FAILED = 10
_CLUSTER_REPORTS, _REDELIVERIES = 0.05, 0.01
_RULES_EACH = 5

_LOOKUP = 'lookup cluster where cluster.type = "k8s_cluster" and cluster.data.name = resource.data.cluster'


class HostReport(NamedTuple):
    position: int
    id: str
    cluster: str
    before: int
    """`before` and `after` are its pending updates."""
    after: int


class Placement:
    """Each cluster has a workspace of its own. `records` notes what happens, for the answers."""

    def __init__(self, hosts):
        self.hosts, self.count = hosts, round(hosts * _RECORDS_PER_HOST)
        self.workspaces = [f"ws-{n:04}" for n in range(hosts // HOSTS_PER_CLUSTER)]
        self.reports, self.status_changes, self.hosts_on = defaultdict(list), [], defaultdict(list)
        self._random, self._position = Random(0), 0

    def records(self):
        outbox = Outbox(self._random)
        for change in self._changes():
            time = _START + self._position * _GAP
            record = PlainRecord(*outbox.write(change, time), time)
            for _ in range(1 + (self._random.random() < _REDELIVERIES)):
                self._position += 1
                yield record
        self.count = self._position

    def _changes(self):
        random = self._random
        fleet = Fleet(random, self.hosts, Workspaces(None), _START)
        clusters, hosts, failed = [fleet.make(CLUSTER, each) for each in self.workspaces], [], []
        yield from (("created", cluster) for cluster in clusters)
        for number in range(self.hosts):
            cluster = clusters[number % len(clusters)]
            hosts.append(host := fleet.make(HOST, cluster.workspace))
            host.data["cluster"] = cluster.local_id
            self.hosts_on[cluster.local_id].append(host.id)
            yield "created", host
        next_status_change = self.count // 2
        while self._position < self.count:
            if self._position >= next_status_change:
                next_status_change += _RECORDS_PER_STATUS_CHANGE
                if len(failed) == min(_MOST_FAILED, len(clusters)):
                    yield self._set_status(failed.pop(0), "READY")
                else:
                    failed.append(random.choice([each for each in clusters if each not in failed]))
                    yield self._set_status(failed[-1], "FAILED")
            elif random.random() < _CLUSTER_REPORTS:
                yield "updated", random.choice(clusters)
            else:
                yield self._report(hosts[int(len(hosts) * random.random() ** 3)])
        yield self._set_status(failed[0], "READY")  # so that the last record causes alerts

    def _set_status(self, cluster, status):
        cluster.data["cluster_status"] = status
        self.status_changes.append((self._position + 1, cluster.local_id, status))
        return "updated", cluster

    def _report(self, host):
        before = host.data["pending_updates"]
        after = host.data["pending_updates"] = (before + (self._random.random() < 0.6)) % 40
        report = HostReport(self._position + 1, host.id, host.data["cluster"], before, after)
        self.reports[host.workspace].append(report)
        return "updated", host


def _hosts_on_failed_clusters(placement, workspaces):
    for position, cluster, status in placement.status_changes:
        for host in placement.hosts_on[cluster]:
            yield Due(position, "enter" if status == "FAILED" else "leave", {"id": host, "detail": cluster})


JOIN = Subscription(
    "join",
    Rule(
        "view",
        f'from resources | where resource.type = "host" | {_LOOKUP}'
        ' | where cluster.data.cluster_status = "FAILED"'
        " | project resource.id as id, cluster.data.name as detail",
        _hosts_on_failed_clusters,
    ),
)


def teams(placement, with_lookups):
    """One subscription for each cluster. The rows are the same with lookups and without."""
    random, subscriptions = Random(0), []
    while len(subscriptions) < len(placement.workspaces):
        workspaces = frozenset(random.sample(placement.workspaces, random.randint(2, 4)))
        for pending in range(10, 10 + _RULES_EACH):  # a new host has fewer than ten
            rule = _falling_behind(pending, len(subscriptions) % 2 == 0, with_lookups)
            subscriptions.append(Subscription(f"s{len(subscriptions)}", rule, workspaces))
    return subscriptions


def _falling_behind(pending, is_view, with_lookup):
    def answer(placement, workspaces):
        for report in (each for workspace in workspaces for each in placement.reports[workspace]):
            row = {"id": report.id, "detail": report.cluster}
            if report.before < pending <= report.after:
                yield Due(report.position, "enter" if is_view else "row", row)
            elif is_view and report.after < pending <= report.before:
                yield Due(report.position, "leave", row)

    source = (
        "resources | where" if is_view else f"events | where previous.data.pending_updates < {pending} and"
    )
    lookup, name = (f" | {_LOOKUP}", "cluster.data.name") if with_lookup else ("", "resource.data.cluster")
    query = (
        f'from {source} resource.type = "host" and resource.data.pending_updates >= {pending}{lookup}'
        f" | project resource.id as id, {name} as detail"
    )
    return Rule("view" if is_view else "filter", query, answer)

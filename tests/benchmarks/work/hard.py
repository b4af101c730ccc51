"""Filters that see everything and have no equality term, so neither workspace nor value can pick them."""

import re
from itertools import cycle
from random import Random

from tests.benchmarks.records import WORKSPACES
from tests.benchmarks.work import shapes
from tests.benchmarks.work.base import Rule, Subscription
from tests.benchmarks.work.mixed import PLATFORMS, minor, status_changed
from tests.benchmarks.work.single import reaches

_PENDING, _NAME = "resource.data.pending_updates", "resource.data.name"
_HOST_ROLES = ("web", "api", "db", "cache", "worker", "build")
_CLUSTER_ROLES = ("shop", "pay", "search", "ml", "edge", "data")


def hard(number):
    """Each family gives a condition, a rough test that many share, and the rest of the test."""
    random, rules, families = Random(0), {}, cycle(_FAMILIES)
    while len(rules) < number:
        text, rough, test = next(families)(random)
        rules[text] = Rule(
            "filter", f"from events | where {text} | {shapes.EVENT_COLUMNS}", _answer(rough, test)
        )
    return [Subscription(f"h{number}", rule) for number, rule in enumerate(rules.values())]


def _answer(rough, test):
    return lambda history, workspaces: shapes.event_rows(filter(test, history.narrowed(*rough)))


def _is_behind(change, pending):
    return (change.after.pending or 0) >= pending


def _changed(change, field):
    return change.before.type is not None and getattr(change.before, field) != getattr(change.after, field)


def _named(random, roles, digits):
    pattern = f"^({'|'.join(random.sample(roles, 2))})-[0-9]*{random.randrange(10**digits):0{digits}}$"
    search = re.compile(pattern).search
    return f'{_NAME} matches "{pattern}"', lambda change: search(change.after.name or "")


def _threshold_and_name(random):
    n, (named, is_named) = random.randint(10, 39), _named(random, _HOST_ROLES, 1)
    return f"previous.data.pending_updates < {n} and {_PENDING} >= {n} and {named}", (reaches, n), is_named


def _ranges_alone(random):
    low, first = random.randint(20, 37), random.randrange(WORKSPACES - 20)
    high, start, end = low + random.randint(1, 3), f"ws-{first:04}", f"ws-{first + random.randint(5, 20):04}"
    return (
        f'{_PENDING} between {low} and {high} and resource.workspace_id between "{start}" and "{end}"',
        (_is_behind, low),
        lambda change: change.after.pending < high and start <= change.after.workspace < end,
    )


def _substring_and_threshold(random):
    n, part = random.randint(15, 39), f"{random.choice(_HOST_ROLES)}-{random.randint(10, 99)}"
    return (
        f'contains(resource.data.ansible_host, "{part}") and {_PENDING} >= {n}',
        (_is_behind, n),
        lambda change: part in (change.after.name or ""),
    )


def _status_and_either(random):
    (named, is_named), n = _named(random, _CLUSTER_ROLES, 1), random.randint(5, 6)
    word, platform = random.choice(("etcd", "certificate", "lease", "API")), random.choice(PLATFORMS)

    def test(change):
        state = change.after
        serious = word in (state.reason or "") and (state.nodes or 0) >= n and state.platform != platform
        return state.status != "READY" and (is_named(change) or serious)

    text = (
        f'changed(resource.data.cluster_status) and resource.data.cluster_status != "READY" and ({named} or'
        f' contains(resource.data.cluster_reason, "{word}") and length(resource.data.nodes) >= {n}'
        f' and resource.data.cloud_platform != "{platform}")'
    )
    return text, (status_changed,), test


def _version_and_size(random):
    below, n, role = random.randint(27, 32), random.randint(3, 6), random.choice(_CLUSTER_ROLES)
    patch = random.randrange(4)  # under every patch release in the traffic
    return (
        f'version(resource.data.kube_version) < version("1.{below}.{patch}")'
        f" and version(resource.data.kube_version) != version(previous.data.kube_version)"
        f' and length(resource.data.nodes) >= {n} and not contains({_NAME}, "{role}")',
        (_changed, "version"),
        lambda c: minor(c.after.version) < below and (c.after.nodes or 0) >= n and role not in c.after.name,
    )


def _arithmetic(random):
    share, n, platform = random.randint(3, 9), random.randint(3, 6), random.choice(PLATFORMS)
    since = random.randint(26, 30)
    return (
        f"coalesce(length(resource.data.nodes), 0) * 10 < length(previous.data.nodes) * {share}"
        f' and length(previous.data.nodes) >= {n} and resource.data.cloud_platform != "{platform}"'
        f' and version(resource.data.kube_version) >= version("1.{since}")',
        (_changed, "nodes"),
        lambda c: (
            (c.before.nodes or 0) >= n
            and (c.after.nodes or 0) * 10 < c.before.nodes * share
            and c.after.platform != platform
            and minor(c.after.version) >= since
        ),
    )


def _move_and_name(random):
    named, is_named = _named(random, _HOST_ROLES + _CLUSTER_ROLES, 1)
    return f"changed(resource.workspace_id) and {named}", (_changed, "workspace"), is_named


def _either_of_two(random):
    n, (host, is_host) = random.randint(30, 39), _named(random, _HOST_ROLES, 2)
    cluster, is_cluster = _named(random, _CLUSTER_ROLES, 2)
    return (
        f'{host} and {_PENDING} >= {n} or {cluster} and resource.data.cluster_status != "READY"',
        (_is_behind_or_down, n),
        lambda change: is_host(change) or is_cluster(change),
    )


def _is_behind_or_down(change, pending):
    return _is_behind(change, pending) or change.after.status not in (None, "READY")


_FAMILIES = (
    _threshold_and_name,
    _ranges_alone,
    _substring_and_threshold,
    _status_and_either,
    _version_and_size,
    _arithmetic,
    _move_and_name,
    _either_of_two,
)

"""Alerts that teams would keep on their own workspaces: docs/guides/recipes.md, with varied constants."""

from itertools import count, islice
from random import Random

from tests.benchmarks.records import WORKSPACES
from tests.benchmarks.work import shapes
from tests.benchmarks.work.base import Subscription, listed
from tests.benchmarks.work.shapes import Condition
from tests.benchmarks.work.single import reaches

_CLUSTER, _STATUS = "k8s_cluster", "resource.data.cluster_status"
PLATFORMS = ["AWS_IPI", "AZURE_IPI", "GCP_IPI", "BAREMETAL_IPI"]
_RULES_EACH = 5


def mixed(number):
    """A smaller number gives a prefix of a larger one."""
    return list(islice(_subscriptions(Random(0)), number))


def minor(version):
    return int(version.split(".")[1])


def status_changed(change):
    return change.before.type is not None and change.before.status != change.after.status


def _subscriptions(random):
    numbers, teams = count(), set()
    recipes, weights = zip(*_RECIPES.items(), strict=True)
    while True:
        workspaces = frozenset(f"ws-{n:04}" for n in random.sample(range(WORKSPACES), random.randint(2, 4)))
        rules = {}
        while workspaces not in teams and len(rules) < _RULES_EACH:
            rule = random.choices(recipes, weights)[0](random)
            rules[rule.query] = rule
        teams.add(workspaces)
        yield from (Subscription(f"s{next(numbers)}", rule, workspaces) for rule in rules.values())


def _bad_status(random):
    return random.choice((["FAILED"], ["FAILED"], ["OFFLINE"], ["FAILED", "OFFLINE"]))


def _one_of(field, values):
    return f'{field} = "{values[0]}"' if len(values) == 1 else f"{field} in [{listed(values)}]"


def _sql_in(column, values):
    return f"{column} IN ({listed(values, quote=chr(39))})"


def _operation(type, operation):
    text, sql = f'event.operation = "{operation}"', f"operation = '{operation}'"
    return Condition(type, text, sql, lambda change: change.operation == operation)


def _going_down(random):
    bad, platforms = _bad_status(random), sorted(random.sample(PLATFORMS, random.randint(1, 4)))
    text = f'previous.data.cluster_status = "READY" and {_one_of(_STATUS, bad)}'
    sql = f"{{was_seen}} AND old_status = 'READY' AND {_sql_in('status', bad)}"
    if len(platforms) < len(PLATFORMS):
        text += f" and {_one_of('resource.data.cloud_platform', platforms)}"
        sql += f" AND {_sql_in('platform', platforms)}"
    return Condition(
        _CLUSTER,
        text,
        sql,
        lambda c: c.before.status == "READY" and c.after.status in bad and c.after.platform in platforms,
    )


def _being_down(random):
    bad = _bad_status(random)
    return Condition(_CLUSTER, _one_of(_STATUS, bad), _sql_in("{at}status", bad), lambda s: s.status in bad)


def _cluster_goes_down(random):
    return shapes.event_filter(_going_down(random))


def _host_falls_behind(random):
    n = random.randint(10, 39)
    text = f"previous.data.pending_updates < {n} and resource.data.pending_updates >= {n}"
    sql = f"{{was_seen}} AND old_pending < {n} AND pending >= {n}"
    return shapes.event_filter(Condition("host", text, sql, lambda change: reaches(change, n)))


def _policy_is_disabled(random):
    severities = ["CRITICAL", "HIGH", "MEDIUM"][: random.randint(1, 3)]
    condition = Condition(
        "k8s_policy",
        f"{_one_of('resource.data.severity', severities)}"
        " and resource.data.disabled and not coalesce(previous.data.disabled, false)",
        f"{_sql_in('severity', severities)} AND disabled AND ({{was_seen}} AND old_disabled) IS NOT TRUE",
        lambda c: c.after.severity in severities and c.after.disabled and not c.before.disabled,
    )
    return shapes.event_filter(condition)


def _cluster_loses_nodes(random):
    n = random.randint(1, 4)
    condition = Condition(
        _CLUSTER,
        f"coalesce(length(resource.data.nodes), 0) + {n} <= length(previous.data.nodes)",
        f"{{was_seen}} AND COALESCE(nodes, 0) + {n} <= old_nodes",
        lambda change: (change.after.nodes or 0) + n <= (change.before.nodes or 0),
    )
    return shapes.event_filter(condition)


def _resource_is_deleted(random):
    type = random.choice(("notifications_integration", "k8s_policy", _CLUSTER))
    return shapes.event_filter(_operation(type, "deleted"))


def _many_hosts_are_deleted(random):
    return shapes.window_count(
        _operation("host", "deleted"), random.choice((1, 5, 10)), random.randint(2, 50)
    )


def _many_clusters_go_down(random):
    return shapes.window_count(_going_down(random), random.choice((5, 10, 15)), random.randint(1, 5))


def _workspace_is_noisy(random):
    """This and the next count every report of a host, so most events reach their state."""
    condition, minutes = Condition("host", "", "", lambda change: True), random.choice((1, 5, 10))
    return shapes.window_count(condition, minutes, minutes * 10 * random.randint(5, 100))


def _noisiest_hosts(random):
    return shapes.window_top(
        _operation("host", "updated"), random.choice((10, 15, 30)), random.randint(3, 10)
    )


def _workspaces_most_down(random):
    return shapes.ranked_view(_being_down(random), random.randint(1, 3))


def _clusters_that_are_down(random):
    return shapes.view(_being_down(random))


def _clusters_that_are_old(random):
    n = random.randint(27, 29)
    condition = Condition(
        _CLUSTER,
        f'version(resource.data.kube_version) < version("1.{n}.0-0")',
        f"{{at}}version < '1.{n}'",  # cheaper than parsing, and right for these versions
        lambda state: minor(state.version) < n,
    )
    return shapes.view(condition)


def _cluster_stays_down(random):
    return shapes.lasting_view(_being_down(random), random.randint(1, 15))


def _host_stays_behind(random):
    n = random.randint(25, 39)
    text, sql = f"resource.data.pending_updates >= {n}", f"{{at}}pending >= {n}"
    condition = Condition("host", text, sql, lambda state: state.pending >= n)
    return shapes.lasting_view(condition, random.randint(5, 30))


def _cluster_flaps(random):
    return shapes.pattern(
        Condition(_CLUSTER, f"changed({_STATUS})", "", status_changed),
        "first: true then true then true",
        random.randint(5, 30),
        lambda first, later: next(islice(later, 1, None), None),
        stand_in=_going_down(Random(0)),
    )


def _host_is_short_lived(random):
    return shapes.pattern(
        Condition("host", "", "", lambda change: True),
        'first: event.operation = "created" then event.operation = "deleted"',
        random.randint(2, 15),
        lambda first, later: (
            first.operation == "created" and next((c for c in later if c.operation == "deleted"), None)
        ),
        stand_in=_operation("host", "deleted"),
    )


def _cluster_never_gets_ready(random):
    def ending(first, later):
        born = first.operation == "created" and first.after.status != "READY"
        return born and not any(c.after.status == "READY" or c.operation == "deleted" for c in later)

    sql = "operation = 'created' AND status <> 'READY'"
    return shapes.pattern(
        Condition(_CLUSTER, "", "", lambda change: True),
        f'first: event.operation = "created" and coalesce({_STATUS}, "") != "READY"'
        f' then not {_STATUS} = "READY" or event.operation = "deleted"',
        random.randint(5, 30),
        ending,
        stand_in=Condition(
            _CLUSTER, "", sql, lambda c: c.operation == "created" and c.after.status != "READY"
        ),
    )


_RECIPES = {
    _cluster_goes_down: 14,
    _host_falls_behind: 10,
    _policy_is_disabled: 6,
    _cluster_loses_nodes: 5,
    _resource_is_deleted: 5,
    _many_hosts_are_deleted: 7,
    _many_clusters_go_down: 5,
    _workspace_is_noisy: 3,
    _noisiest_hosts: 4,
    _workspaces_most_down: 4,
    _clusters_that_are_down: 7,
    _clusters_that_are_old: 4,
    _cluster_stays_down: 10,
    _host_stays_behind: 4,
    _cluster_flaps: 5,
    _host_is_short_lived: 3,
    _cluster_never_gets_ready: 4,
}
"""Each with its share, in percent."""

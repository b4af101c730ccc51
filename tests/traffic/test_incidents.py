"""Three hours of default traffic hold an answer to each question that an operator asks."""

from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE
from tailwatch.tools.traffic.generator import Traffic
from tests.traffic.history import START, changed, replay


@pytest.fixture(scope="module")
def steps():
    return list(replay(Traffic(start=START), 3 * 3600 * 20))


def grouped(steps, key=lambda step: step.resource.id):
    groups = defaultdict(list)
    for step in steps:
        groups[key(step)].append(step)
    return list(groups.values())


def changes(steps, field):
    return [change for step in steps if (change := changed(step, field))]


def deletes(steps, resource_type):
    return [step for step in steps if (step.operation, step.resource.type) == ("deleted", resource_type)]


def has_burst(steps, size, within):
    return any(
        last.time - first.time <= within for first, last in zip(steps, steps[size - 1 :], strict=False)
    )


def status(step):
    return step.resource.data.get("cluster_status")


def status_histories(steps):
    return grouped(s for s in steps if changed(s, "cluster_status") or (status(s) and s.before is None))


def version(text):
    return tuple(map(int, text.split(".")))


def test_the_population_settles_and_is_mostly_hosts(steps):
    populations = sorted(step.population for step in steps[2000:])
    assert populations[0] >= 280
    assert populations[len(populations) // 2] <= 330
    assert populations[-1] <= 400
    types = Counter(step.resource.type for step in steps)
    assert len(types) == 8
    assert types["host"] > len(steps) / 2


def test_some_resources_and_reporters_are_much_noisier(steps):
    resources = sorted(map(len, grouped(steps)))
    assert resources[-1] > 10 * resources[len(resources) // 2]
    reporters = sorted(map(len, grouped(steps, lambda step: step.resource.reporter.instance_id)))
    assert reporters[-1] > 2 * reporters[-6]


def test_some_updates_change_nothing(steps):
    updates = [step for step in steps if step.operation == "updated" and step.before]
    assert 0.2 < sum(step.before.data == step.resource.data for step in updates) / len(updates) < 0.8


@pytest.mark.parametrize("down", ["FAILED", "OFFLINE"])
def test_clusters_recover_after_short_and_long_outages(steps, down):
    lengths = [
        end.time - begin.time
        for history in status_histories(steps)
        for begin, end in pairwise(history)
        if changed(begin, "cluster_status") == ("READY", down) and status(end) == "READY"
    ]
    assert min(lengths) < MINUTE
    assert max(lengths) > 10 * MINUTE


def test_a_cluster_flaps(steps):
    assert any(has_burst(history[1:], 6, 5 * MINUTE) for history in status_histories(steps))


def test_a_new_cluster_is_slow_to_become_ready(steps):
    waits = [h[1].time - h[0].time for h in status_histories(steps) if len(h) > 1 and status(h[0]) != "READY"]
    assert min(waits) < 30 * MINUTE < max(waits)


def test_over_a_fifth_of_a_workspace_fails_but_most_clusters_are_ready(steps):
    clusters, worst = {}, 0
    cluster_steps = [step for step in steps if status(step)]
    for step in cluster_steps:
        clusters[step.resource.id] = (step.resource.workspace_id, status(step))
        if step.operation == "deleted":
            del clusters[step.resource.id]
        elif changed(step, "cluster_status"):
            peers = [state for place, state in clusters.values() if place == step.resource.workspace_id]
            if len(peers) >= 5:
                worst = max(worst, peers.count("FAILED") / len(peers))
    assert worst > 0.4
    assert sum(status(step) == "READY" for step in cluster_steps) > 0.7 * len(cluster_steps)


def test_versions_mostly_rise_and_some_cross_1_28(steps):
    moves = [(version(old), version(new)) for old, new in changes(steps, "kube_version")]
    assert 0 < sum(new < old for old, new in moves) < len(moves) / 3
    assert any(old < (1, 28) <= new for old, new in moves)


def test_clusters_lose_most_or_all_of_their_nodes(steps):
    losses = changes(steps, "nodes")
    assert any(old and new and len(new) < len(old) / 2 for old, new in losses)
    assert any(new is None for _, new in losses)


def test_a_high_severity_policy_is_disabled(steps):
    assert any(
        changed(s, "disabled") == (False, True) and s.resource.data["severity"] == "HIGH" for s in steps
    )


def test_a_resource_moves(steps):
    assert any(step.before and step.before.workspace_id != step.resource.workspace_id for step in steps)


def test_over_50_hosts_of_a_workspace_are_deleted_at_once(steps):
    by_workspace = grouped(deletes(steps, "host"), lambda step: step.resource.workspace_id)
    assert any(has_burst(each, 51, MINUTE) for each in by_workspace)


def test_a_resource_is_short_lived(steps):
    lives = grouped(step for step in steps[1000:] if step.operation != "updated")
    assert any(
        (first.operation, second.operation) == ("created", "deleted")
        and second.time - first.time < 10 * MINUTE
        for life in lives
        for first, second in pairwise(life)
    )


def test_a_deleted_host_comes_back_as_a_create_or_an_update(steps):
    returns = {
        second.operation
        for life in grouped(steps)
        for first, second in pairwise(life)
        if first.operation == "deleted" and second.time - first.time < DAY
    }
    assert returns == {"created", "updated"}


def test_a_reporter_is_silent_for_an_hour(steps):
    by_reporter = grouped(steps, lambda step: step.resource.reporter.instance_id)
    assert any(later.time - earlier.time > HOUR for each in by_reporter for earlier, later in pairwise(each))


def test_an_integration_is_deleted(steps):
    assert deletes(steps, "notifications_integration")

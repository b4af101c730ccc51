"""A short run of the fault harness, and proof that its checker can fail. The long run is in __main__.py."""

from collections import Counter
from contextlib import closing
from copy import deepcopy
from random import Random

import pytest
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.log.entries import Event
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.log.batches import Append, decode_batch
from tests.faults.checker import check
from tests.faults.cluster import Cluster
from tests.faults.rig import Rig
from tests.faults.schedule import KINDS, play
from tests.faults.workload import PAGED

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(900)]

ROUNDS = [
    [
        "kill -9, sequencer: after the commit",
        "kill -9, shard: before the commit",
        "source gains a partition",
        "rules are edited",
    ],
    [
        "SIGSTOP past the session timeout",
        "clock jumps ahead",
        "kill -9, reader: after it has sent",
        "source replayed from an old offset",
        "grants change",
    ],
    ["data directory corrupt", "disk full", "network cut, connections closed"],
    ["the number of shards changes"],
    ["source records lost to retention"],
    ["shards overtaken by the log's retention"],
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    counts, random = Counter(), Random(1)
    with closing(Cluster(1, workers=3)) as cluster:
        cluster.start()
        with Rig(tmp_path_factory.mktemp("faults"), cluster, seed=1) as rig:
            rig.recover()
            for names in ROUNDS:
                for _ in range(4):  # a duty may have moved away before its fault came
                    if left := [KINDS[name] for name in names if not counts[name]]:
                        counts += play(rig, left, random)
            rig.finish()
            return counts, rig.history(), rig.mishaps


def test_faults_lose_alter_and_leak_nothing(run):
    counts, history, mishaps = run
    violations = [*mishaps, *check(history, wall_clock())]
    assert not violations, "\n".join(map(str, violations))
    assert set(counts) == {name for names in ROUNDS for name in names}
    assert history.rejected and history.gaps and history.pages


def alter_batch(history, alter):
    """The first with an event."""
    for at, packed in enumerate(history.log):
        batch = decode_batch(packed)
        if events := [n for n, entry in enumerate(batch.entries) if type(entry) is Event]:
            batch.entries[events[0]] = alter(batch.entries[events[0]])
            return at, Append.of(batch).packed
    raise AssertionError("the log has no event")


def fork(history):
    at, other = alter_batch(history, lambda event: replace(event, id="other"))
    history.log.insert(at + 1, other)


def change_event(**changes):
    def tamper(history):
        at, history.log[at] = alter_batch(history, lambda event: replace(event, **changes))

    return tamper


def reverse_source(history):
    history.source.reverse()


def of(history, subscription, **wanted):
    deliveries = (each for each in history.deliveries if each["subscription"] == subscription)
    return [each for each in deliveries if wanted.items() <= each.items()]


def drop_deliveries(choose):
    def tamper(history):
        unwanted = choose(history)["deliveryId"]
        history.deliveries = [each for each in history.deliveries if each["deliveryId"] != unwanted]

    return tamper


def leave_an_alert_firing(history):
    history.pages = [each for each in history.pages if each["kind"] != "leave"]


def page_again(*changes):
    """More webhooks about an alert that was true throughout."""

    def tamper(history):
        page = next(each for each in history.pages if each.get("key") == "standing-prod-80")
        for number, change in enumerate(changes):
            history.pages.append(page | {"deliveryId": f"again-{number}"} | change)

    return tamper


TAMPERINGS = [
    ("log gap", lambda history: history.log.pop(3)),
    ("log repeat", lambda history: history.log.insert(3, history.log[3])),
    ("log fork", fork),
    ("record lost", lambda history: history.gaps.clear()),
    ("record invented", change_event(id="never sent")),
    ("record altered", change_event(operation="deleted")),
    ("record order", reverse_source),
    ("clock", change_event(stamp=wall_clock() + DAY)),
    ("dead letters", lambda history: history.rejected.pop()),
    ("dead letters", lambda history: history.rejected.append(history.rejected[0])),
    ("dead letters", lambda history: history.removed.clear()),
    ("deliveries differ", lambda history: of(history, "census")[0]["row"].update(n=99)),
    ("deliveries differ", drop_deliveries(lambda history: max(of(history, "fleet"), key=lambda d: d["seq"]))),
    ("gap notices", drop_deliveries(lambda history: of(history, PAGED, code="gap")[0])),
    ("two bodies", lambda history: history.deliveries.append(history.deliveries[0] | {"row": {}})),
    ("leak", lambda history: of(history, "fleet")[0]["row"].update(mark="at:staging:k8s_cluster:1")),
    ("alert left firing", leave_an_alert_firing),
    ("sink differs from view", page_again({"key": "never in the view"})),
    ("true alert resolved", page_again({"kind": "leave"}, {"kind": "enter"})),
    ("true alert changed", page_again({"alert": {"key": "another", "since": "later"}})),
]


@pytest.mark.parametrize(("rule", "tamper"), TAMPERINGS, ids=[rule for rule, _ in TAMPERINGS])
def test_the_checker_finds(run, rule, tamper):
    history = deepcopy(run[1])
    tamper(history)
    assert rule in {violation.rule for violation in check(history, wall_clock())}

"""A worker words and sends the alerts of a view that has a lookup, an age and `until`."""

import json

import pytest

from tailwatch.pipeline.basics.times import HOUR
from tailwatch.runtime.clock import wall_clock
from tests.support.records import change

pytestmark = pytest.mark.kafka

SILENT_ON_A_FAILED_CLUSTER = """from resources | where resource.type = "host" and age(resource) > 1m
| lookup cluster where cluster.type = "k8s_cluster" and cluster.id = resource.data.on
| where cluster.data.status = "FAILED" | until cluster.data.status = "READY" """
WORDING = """
alert.summary = "{resource.id} is silent on {cluster.data.name}"
alert.labels.team = "{cluster.data.owner}"
"""


def cluster(name, status, **options):
    data = {"name": name.title(), "status": status, "owner": "sre"}
    return change(name, data, kind="k8s_cluster", **options)


def test_an_alert_names_the_partner_and_outlasts_a_restart(deployment):
    def told():
        events = (
            json.loads(record.value)["data"] for record in deployment.topics.read(deployment.alert_topic)
        )
        return [(each["kind"], each["alert"]["summary"], each["alert"]["labels"]) for each in events]

    past = wall_clock() - HOUR
    deployment.topics.create(deployment.source)
    deployment.send(
        cluster("shop", "FAILED", time=past),
        cluster("hidden", "FAILED", time=past, workspace="staging"),
        change("web-1", {"on": "shop"}, time=past),
        change("web-2", {"on": "hidden"}, time=past),
    )
    deployment.configure({"silent": ("alice", SILENT_ON_A_FAILED_CLUSTER)})
    deployment.config.write_text(deployment.config.read_text() + WORDING)
    worker = deployment.start()
    worker.until(told)
    assert worker.stop() == 0

    deployment.send(cluster("shop", "OFFLINE"), cluster("shop", "READY"))
    deployment.start().until(lambda: told()[-1][0] == "leave")
    said = "web-1 is silent on Shop", {"team": "sre"}
    assert told() == [(kind, *said) for kind in ("enter", "update", "leave")]

"""The recipes and the demo's rules, on what a live Kessel does and the manual's sample does not."""

import json
import re
import tomllib

import pytest

from tailwatch.console.site import RECIPES
from tailwatch.pipeline.basics.times import MINUTE, format_time
from tests.language.running import ROOT, backtest
from tests.support.records import change, delete

QUERIES = {each["title"]: each["query"] for each in tomllib.loads(RECIPES.read_text())["recipes"]}
START = 1_780_000_000_000
# What inventory-api's sample schemas declare for hosts, clusters and policies.
REAL_FIELDS = {
    *("satellite_id", "subscription_manager_id", "insights_id", "ansible_host", "disabled", "severity"),
    *("external_cluster_id", "cluster_status", "cluster_reason", "cloud_platform", "nodes"),
    *("kube_version", "kube_vendor", "vendor_version"),
}
# What the recipes page tells readers that their own reporters must send.
DECLARED_FIELDS = {"cluster_id", "disk_percent", "node_status"}


def report(minute, resource, status, operation="updated"):
    """Every resource here is some reporter's copy of one cluster."""
    data = {"external_cluster_id": "ext-1", "cluster_status": status}
    return change(resource, data, kind="k8s_cluster", operation=operation, time=START + minute * MINUTE)


def deletion(minute, resource):
    return delete(resource, time=START + minute * MINUTE)


@pytest.fixture
def run(tmp_path):
    def deliveries(title, *records):
        dump = tmp_path / "dump.jsonl"
        lines = [
            {"topic": "resources", "partition": 0, "offset": offset, "ts": record.timestamp}
            | {"key": record.key.decode(), "payload": record.value.decode()}
            | {"headers": [text for name, value in record.headers for text in (name, value.decode())]}
            for offset, record in enumerate(records)
        ]
        dump.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return backtest(QUERIES[title], dump, until=format_time(START + 600 * MINUTE)).deliveries

    return deliveries


def test_a_cluster_with_two_reporters_alerts_once_and_counts_once(run):
    failing = [report(0, "of-acm", "FAILED", "created"), report(1, "of-acs", "FAILED", "created")]
    one_alert = "A cluster is FAILED, with one alert however many report it"
    assert [each["kind"] for each in run(one_alert, *failing, report(2, "of-acm", "READY"))] == ["enter"]
    assert run("How many clusters there are, by workspace and status", *failing)[-1]["row"] == {"clusters": 1}
    ranking = run("The ten workspaces with the most failed clusters", *failing)[-1]["rows"]
    assert ranking == [{"workspace": "prod", "failed": 1}]


@pytest.mark.parametrize(
    ("title", "ending"),
    [
        ("A resource appeared and was deleted within ten minutes", [deletion(65, "c")]),
        ("A new cluster was not READY within 30 minutes", []),
    ],
)
def test_a_resource_that_is_created_again_is_new(run, title, ending):
    lives = [report(0, "c", "READY", "created"), deletion(50, "c"), report(60, "c", "OFFLINE"), *ending]
    assert [each["row"]["appeared"] for each in run(title, *lives)] == [format_time(START + 60 * MINUTE)]


@pytest.mark.parametrize(
    ("file", "declared"),
    [
        ("console/recipes.toml", DECLARED_FIELDS),
        ("tools/demo/tailwatch.toml", set()),
        ("tools/demo/tour.toml", set()),
        ("cli/support/starter.py", set()),
    ],
)
def test_the_rules_that_we_ship_use_only_fields_that_kessel_sends(file, declared):
    text = (ROOT / "tailwatch" / file).read_text()
    assert set(re.findall(r"(?:resource|previous)\.data\.(\w+)", text)) <= REAL_FIELDS | declared
    assert not re.search(r"(?:resource|previous)\.(?:labels|org_id)", text)

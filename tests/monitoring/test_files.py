"""The rules, the dashboard and the docs agree with the catalogue."""

import json
import re
import subprocess
from pathlib import Path

import yaml

from tailwatch.monitoring.catalogue import CATALOGUE, as_markdown
from tests.support.programs import program

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/monitoring"


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_docs_have_the_catalogue():
    assert as_markdown() in (ROOT / "docs/operations/monitoring.md").read_text()


def test_the_rules_pass_their_tests_in_which_each_fires():
    promtool("check", "rules", "--lint-fatal", FOLDER / "rules.yml")
    promtool("test", "rules", FOLDER / "rules.test.yml")
    (group,) = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]
    fired = re.findall(r'alertname="(\w+)"', (FOLDER / "rules.test.yml").read_text())
    assert set(fired) == {rule["alert"] for rule in group["rules"]}


def test_only_metrics_of_the_catalogue_are_named():
    for name in ("rules.yml", "rules.test.yml", "dashboard.json"):
        named = set(re.findall(r"tailwatch_\w+", (FOLDER / name).read_text()))
        assert named and named <= {metric.name for metric in CATALOGUE}, name


def test_every_query_of_the_dashboard_parses(tmp_path):
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels if panel["type"] != "row" for target in panel["targets"]]
    rules = [
        {"record": f"query_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    assert rules
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml")

"""The model-labelled cases in tests/data."""

import json
from collections import Counter

import pytest

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.sequencing.sequencer import Counts
from tests.language.running import ROOT, answers, backtest, warnings

WIRE_QUERY = """
from events
| project event.operation as operation, event.time as time, resource.id as resource_id,
    resource.type as resource_type, resource.workspace_id as workspace_id, resource.data as data
"""


def load(name):
    return list(map(json.loads, (ROOT / "tests/data" / name).read_bytes().splitlines()))


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["case"] for case in cases])


def run(case, query, folder):
    events, policy = folder / "events.jsonl", folder / "policy.toml"
    events.write_text("".join(json.dumps(record) + "\n" for record in case["records"]))
    policy.write_text(case.get("policy") or "", encoding="utf-8")
    params = [f"{name}={value}" for name, value in case.get("params", {}).items()]
    principal = case.get("as")
    return backtest(query, events, params, policy if principal else None, principal, case.get("until"))


LANGUAGE = load("language.jsonl") + load("additions.jsonl") + load("corrections.jsonl")


@each([case for case in LANGUAGE if "error" not in case])
def test_a_query_gives_its_deliveries(case, tmp_path):
    deliveries, counts = run(case, case["query"], tmp_path)

    assert answers(deliveries) == answers(case["expect"])
    assert [delivery["seq"] for delivery in deliveries] == list(range(1, len(deliveries) + 1))
    assert len({delivery["deliveryId"] for delivery in deliveries}) == len(deliveries)
    for name, count in ({"rejected": 0} | case.get("counts", {})).items():
        assert getattr(counts, name) == count, name
    if "warns" in case:
        assert [each.code for each in warnings(case["query"], tmp_path / "events.jsonl")] == case["warns"]


@each([case for case in LANGUAGE if "error" in case])
def test_a_query_is_refused(case, tmp_path):
    with pytest.raises(TailwatchError) as refusal:
        run(case, case["query"], tmp_path)

    assert refusal.value.code == case["error"]


@each(load("kessel-wire.jsonl"))
def test_each_record_has_its_outcome(case, tmp_path):
    deliveries, counts = run(case, WIRE_QUERY, tmp_path)

    events = [expected for expected in case["expect"] if expected["outcome"] == "event"]
    rows = [{key: value for key, value in event.items() if key != "outcome"} for event in events]
    assert answers(deliveries) == answers([{"kind": "row", "row": row} for row in rows])
    outcomes = Counter(expected["outcome"] for expected in case["expect"])
    assert counts == Counts(
        len(case["records"]), outcomes["event"], outcomes["duplicate"], outcomes["skip"], outcomes["reject"]
    )

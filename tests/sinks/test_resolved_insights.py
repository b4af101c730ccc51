"""An insight that a sink made from an alert is marked when that alert resolves."""

import asyncio

import pytest

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.sequencing.insights import Author, Transition
from tests.isolation.storing import until
from tests.sinks.rules import FAILED, failed, ready, rule
from tests.sinks.scene import hurry, scene

SINK = """
[sinks.s]
type = "insight"
namespace = "fleet"
kind = "down"
statement = "{id} {n}"
on = ["enter", "update"]
"""
RULE = rule("v", FAILED, ["s"])
REVIEWER = Author({"type": "user", "id": "ops"}, EVERYTHING, frozenset(), frozenset({"*"}))


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    hurry(monkeypatch)


def latest(now):
    return {each.insight["statement"]: each for each in now.host.node.replica.insights.after(0)}


def statuses(now):
    return {said: (each.status, each.number) for said, each in latest(now).items()}


def test_only_the_insights_of_the_alert_that_resolved_are_marked_and_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr("tailwatch.pipeline.sequencing.insights._RESOLVED_AT_ONCE", 2)

    async def story():
        async with scene(tmp_path, SINK + RULE) as now:
            sink, sent = now.host.node.sinks["s"], []
            really_send = sink.send
            monkeypatch.setattr(sink, "send", lambda outgoing: sent.extend(outgoing) or really_send(outgoing))
            await now.send(*(failed("a", n) for n in range(4)), failed("b"))
            for said, status in (("a 0", "confirmed"), ("a 1", "rejected")):
                await now.host.execute(Transition(said, REVIEWER, latest(now)[said].id, status, 1, None))

            await now.send(ready("a"), failed("a", 9), failed("brief"), ready("brief"))
            await really_send(sent)  # as after a crash

            assert statuses(now) == {
                "a 0": ("resolved", 3),
                "a 1": ("rejected", 2),
                **dict.fromkeys(["a 2", "a 3", "brief 0"], ("resolved", 2)),
                **dict.fromkeys(["a 9", "b 0"], ("proposed", 1)),
            }
            marked, leave = latest(now)["a 0"].insight, (await now.deliveries(key="a"))[4]
            assert marked["actor"] == {"type": "system", "id": "subscription:v"}
            assert leave.kind == "leave" and leave.delivery_id in marked["reason"]

    asyncio.run(story())


@pytest.mark.parametrize("change", ["edit", "removal", "grants"])
def test_an_alert_that_ends_without_an_event_marks_its_insight(tmp_path, change):
    async def story():
        wide = {"alice": 'grants = [{ workspace = "prod" }, { workspace = "lab" }]'}
        async with scene(tmp_path, SINK + RULE, **wide) as now:
            await now.send(failed("gone", workspace="lab"), failed("kept"))
        narrower = rule("v", FAILED.replace("| project", '| where resource.id = "kept" | project'), ["s"])
        rules = {"edit": narrower, "removal": "", "grants": RULE}[change]
        async with scene(tmp_path, SINK + rules, **({} if change == "grants" else wide)) as now:
            await until(lambda: latest(now)["gone 0"].status == "resolved")
            if rules:
                await now.send()
                assert latest(now)["kept 0"].status == "proposed"
                await now.send(ready("kept"))
            await until(lambda: latest(now)["kept 0"].status == "resolved")

    asyncio.run(story())


def test_a_delivery_that_makes_no_insight_is_not_called_sent(tmp_path):
    async def story():
        async with scene(tmp_path, SINK.replace(', "update"', "") + RULE) as now:
            await now.send(failed("a"), failed("a", 1), ready("a"))
            assert await now.fates() == ["enter a sent", "update a skipped not_taken", "leave a sent"]

    asyncio.run(story())

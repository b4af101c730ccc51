"""A busy source with no heartbeat topic stalls, on both hosts. The stall began before the test did."""

import asyncio
from contextlib import closing

import pytest

from tailwatch.agents.embedded.host import EmbeddedHost
from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.times import SECOND
from tailwatch.runtime.clock import wall_clock
from tests.support.processes import tailwatch
from tests.support.records import change
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics
from tests.upstream.records import sent

QUERIES = {
    "counts": "from events | window 10s grace 0s | summarize count() as n",
    "silent": "from events | match partition by resource.id a: true then not true within 5s grace 0s"
    " | project a.resource.id as id",
    "failed": "from resources | where resource.data.failed | for 5s | project resource.id as id",
}


class Stall:
    """Two hosts report each second up to `zero`. A third, `dies`, reports for the last time just before."""

    def __init__(self, site, receiver):
        self.site, self.receiver, self.zero = site, receiver, (wall_clock() // 10_000 - 3) * 10_000
        site.source_wait = "15m"
        site.configure(
            f'[sinks.pulse]\ntype = "heartbeat"\nurl = "{receiver.url}"\nevery = "1s"\n'
            + "".join(
                f"[subscriptions.{name}]\nprincipal = 'alice'\nquery = '{query}'\nstart = 'earliest'\n"
                "sinks = ['file']\n"
                for name, query in QUERIES.items()
            )
        )
        dies = change("dies", {"failed": True}, time=self.zero - 1)
        self.before = [*self.reports(-60, 0), dies]

    def reports(self, start, end):
        """The host `a` is failed for a moment, as the stall begins."""
        return [
            change(name, {"failed": name == "a" and -2 <= second <= 1}, time=self.zero + second * SECOND)
            for second in range(start, end)
            for name in "ab"
        ]

    def rows(self, name):
        alerts = (each.get("data", each) for each in self.site.alerts())
        return [each["row"] for each in alerts if each["subscription"] == name and "row" in each]

    def until_waiting(self):
        def says_so():
            status = self.site.api("ops").ok("GET", "/v1/status")
            return any("was busy, and has sent" in each for each in status["problems"] + status["warnings"])

        self.site.until(says_so)
        self.site.until_logged("the heartbeat 'pulse' is withheld")

    def catch_up(self, send):
        """In two pieces, and then as the events happen."""
        assert self.rows("silent") == self.rows("failed") == []
        send([*self.before[-3:], *self.reports(0, 12)])
        self.site.until(lambda: len(self.rows("counts")) == 7)
        self.receiver.requests.clear()
        reached = 12

        def report_until_well():
            nonlocal reached
            start, reached = reached, (wall_clock() - self.zero) // SECOND + 1
            if start < reached:
                send(self.reports(start, reached))
            return self.receiver.requests and len(self.rows("counts")) >= 9

        self.site.until(report_until_well)
        assert [row["n"] for row in self.rows("counts")[:9]] == [20] * 5 + [21] + [20] * 3
        assert self.rows("silent") == self.rows("failed") == [{"id": "dies"}]
        assert "Traceback" not in self.site.services[0].log


def test_serve_waits_through_a_restore_and_a_restart(tmp_path, receiver, monkeypatch):
    async def post_in_the_past(records):
        settings = Settings.load(site.config).model_copy(update={"data_dir": tmp_path / "var-0"})
        host = EmbeddedHost(settings, {})
        with monkeypatch.context() as patch:
            patch.setattr("tailwatch.agents.host.sequencing.writer.wall_clock", lambda: now)
            now = records[0].timestamp
            async with host.running([]):
                for record in records:
                    now = record.timestamp
                    await host.ingest([record], live=True)

    def run(command):
        done = tailwatch(
            command, "--config", site.config, tmp_path / "backup.tar", TAILWATCH_DATA_DIR="var-0"
        )
        assert done.returncode == 0, done.stderr

    with closing(Site(tmp_path)) as site:
        stall = Stall(site, receiver)
        asyncio.run(post_in_the_past(stall.before))
        run("backup")
        (tmp_path / "var-0").rename(tmp_path / "lost")
        run("restore")
        site.start()
        stall.until_waiting()
        site.restart()
        stall.until_waiting()
        stall.catch_up(lambda records: site.send(*records))


@pytest.mark.kafka
def test_a_worker_waits_through_a_restart(broker, tmp_path, receiver):
    with closing(Topics(broker.address)) as topics, closing(KafkaSite(tmp_path, topics)) as site:
        stall = Stall(site, receiver)
        topics.send(site.source, stall.before)
        Site.start(site)
        stall.until_waiting()

        query = "from events | where resource.data.failed | project resource.id as id"
        site.api("ops").put("added", query, sinks=["file"])

        assert site.services[0].stop() == 0
        Site.start(site)
        stall.until_waiting()
        stall.catch_up(lambda records: topics.send(site.source, [sent(r, wall_clock()) for r in records]))
        site.until(lambda: stall.rows("added")[-2:] == [{"id": "a"}] * 2)  # from the start of the backlog

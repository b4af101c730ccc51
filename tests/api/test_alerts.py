"""`GET /v1/alerts` on both hosts, with the client and the command."""

from tailwatch.client import Client
from tests.support.processes import json_lines, tailwatch
from tests.support.records import change

DOWN = "from resources | where resource.data.test = $test and resource.data.down = true"
COLUMNS = "project resource.id as id, resource.data.level as level"


def test_the_alerts_of_all_shards_come_in_one_order_from_any_worker(site, mine):
    levels = {"a": "info", "b": "critical", "c": "warning"}
    site.send(
        *(
            change(f"{mine}-{name}", {"test": mine, "down": True, "level": level})
            for name, level in levels.items()
        )
    )
    alice, names = site.api("alice"), [f"{mine}-{number}" for number in range(0, 8, 2)]
    alert = {"severity": "{level}", "summary": "{id} is down", "labels": {"test": mine}}
    for name in names:
        wait = "| for 1h" if name == names[0] else ""
        query = f"{DOWN} {wait} | {COLUMNS}"
        assert alice.put(name, query, parameters={"test": mine}, alert=alert).status == 201
    try:
        site.until(
            lambda: all(alice.ok("GET", f"/v1/alerts?subscription={name}")["complete"] for name in names)
        )
        for url in site.urls:
            client, found, cursor = Client(url, "alice-token"), [], None
            while cursor or not found:
                page = client.alerts.page(limit=5, cursor=cursor)
                found, cursor = found + page.alerts, page.next_cursor
            assert len(found) == page.counts.firing + page.counts.pending
            found = [each for each in found if each.labels.get("test") == mine]
            assert [(each.severity, each.state, each.summary) for each in found] == [
                (levels[name], state, f"{mine}-{name} is down")
                for name in "bca"
                for state in ["firing"] * 3 + ["pending"]
            ]
            assert len({each.alert_key for each in found}) == 12

        pause = f"/v1/subscriptions/{names[1]}/pause?principal=alice"
        assert site.api("bob").request("PUT", pause, {}).error == (403, "permission_denied")
        paused = site.api("ops").ok("PUT", pause, {"for": "1h"})
        assert (paused["principal"], paused["paused"], paused["parameters"]) == ("alice", True, {})
        seen = site.api("ops", 1).ok("GET", f"/v1/alerts?subscription={names[1]}&severity=critical")
        assert [(each["principal"], each["paused"], each["pausedUntil"]) for each in seen["alerts"]] == [
            ("alice", True, paused["pausedUntil"])
        ]
        assert site.api("bob").request("GET", f"/v1/alerts?subscription={names[1]}").error == (
            404,
            "not_found",
        )
        with site.api("ops").deliveries(names[1], "?principal=alice") as stream:
            assert len(stream.replay()) == len(levels)
        client = Client(site.urls[-1], "alice-token")
        timed = [
            (each.seq, each.time) for each in client.deliveries(names[1], follow=False, include_time=True)
        ]
        assert timed[::-1] == [(each.seq, each.time) for each in client.fates.list(names[1])] != []
        for method, body in (("PUT", {"query": "from events"}), ("DELETE", None)):
            answer = site.api("ops").request(method, f"/v1/subscriptions/{names[1]}?principal=alice", body)
            assert answer.error == (403, "permission_denied")

        site.api("ops").ok("POST", "/v1/admin/subscriptions/stop", {"name": names[2]})
        site.until(lambda: not alice.ok("GET", f"/v1/alerts?subscription={names[2]}")["complete"])
        done = tailwatch("alerts", "--url", site.urls[-1], "--token", "alice-token", "--severity", "critical")
        printed = [
            each["subscription"] for each in json_lines(done.stdout) if each["labels"].get("test") == mine
        ]
        assert (done.returncode, sorted(printed)) == (3, [names[0], names[1], names[3]])
        assert f"more may be firing in {names[2]} of alice: an operator has stopped" in done.stderr.decode()
        shown = tailwatch(
            "alerts",
            "--url",
            site.urls[0],
            "--token",
            "ops-token",
            "--subscription",
            names[1],
            "--format",
            "table",
        )
        assert (shown.returncode, shown.stderr) == (0, b"3 firing, 0 pending\n")
        assert f"{mine}-b is down" in shown.stdout.decode() and "paused until" in shown.stdout.decode()
    finally:
        for name in names:
            alice.ok("DELETE", f"/v1/subscriptions/{name}")

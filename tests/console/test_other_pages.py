"""Subscriptions, a resource's history, insights and sessions."""

import re

from playwright.sync_api import expect

from tests.resume import layouts
from tests.support.insight_site import new_event, proposal
from tests.support.records import change, delete


def test_a_subscription_shows_its_health_and_resends_what_is_parked(console, site, hook, answer_with, mine):
    page = console.page
    query = f'from resources | where resource.id = "{mine}" | summarize sum(resource.data.n) as n'
    site.api("alice").put(mine, query, sinks=["hook"])
    answer_with(503)
    site.send(change(mine, {"n": 1}))

    console.follow("Subscriptions")
    listed = console.rows("Subscriptions").filter(has_text=mine).get_by_role("cell")
    lag = re.compile(r"^(none|\d+ s)$")
    expect(listed).to_have_text([re.compile(mine), "live", lag, "2", "1", "hook: failing"])
    console.follow(mine)
    expect(console.rows("Sinks")).to_contain_text([re.compile("failing since .*503")])
    expect(console.column("Present rows", 1)).to_have_text(["1"])

    answer_with(400)
    expect(console.column("Parked deliveries", 5)).to_contain_text(["400"])
    console.press("Resend all")
    expect(page.get_by_role("alert")).to_have_text(re.compile(r"^Refused, and parked again: .*400[^:]*$"))
    expect(page.get_by_text("Sent:")).to_be_hidden()
    answer_with(200)
    console.press("Resend all")

    expect(page.get_by_text(re.compile(r"^Sent: \d deliver"))).to_be_visible()
    expect(console.region("Parked deliveries")).to_be_hidden()
    site.until(lambda: [each["row"] for each in hook.taken() if each["subscription"] == mine] == [{"n": 1}])
    expect(console.rows("Sinks")).to_contain_text(["hookhealthy"])

    console.press("Pause alerts…")
    console.press("Pause", console.dialog)
    expect(console.figure("State")).to_have_text("livepaused")
    console.press("Edit")
    console.editor.fill(f'from events | where resource.id = "{mine}"')
    console.press("Save…")
    console.press("Replace")
    expect(console.region("Definition")).to_contain_text("from events")
    console.press("Delete…")
    console.tolerated.append("status of 404 .*/v1/(subscriptions/|alerts)")
    console.press("Delete", console.dialog)
    expect(page.get_by_role("heading", level=1)).to_have_text("Subscriptions")
    assert site.api("alice").request("GET", f"/v1/subscriptions/{mine}").status == 404


def test_a_resources_history_says_what_changed_while_it_was_in_sight(console, site, mine):
    site.send(
        change(mine, {"name": "ledger", "os": "secret"}, workspace="vault", operation="created"),
        change(mine, {"name": "ledger", "os": "8"}),
        change(mine, {"name": "ledger", "os": "9", "disks": [1]}),
        change(mine, {"name": "ledger", "os": "9", "disks": [1]}),
    )

    console.follow("Resources")
    console.page.get_by_role("searchbox").fill("LEDG")
    expect(console.column("Resources", 1)).to_have_text(["ledger"])
    console.follow("ledger")

    history = console.region("History")
    expect(history.locator(".changes li")).to_have_text(["data.os 8 → 9", "data.disks null → [1]"])
    expect(history).to_contain_text("No earlier state is known")
    expect(history.get_by_text("Nothing changed")).to_be_hidden()
    history.get_by_label("Show 1 report that changed nothing").check()
    expect(history.get_by_text("Nothing changed")).to_be_visible()
    expect(console.region("Now")).to_contain_text('"os": "9"')
    expect(console.page.locator("body")).not_to_contain_text(re.compile("secret|vault"))

    site.send(delete(mine))
    console.page.reload()
    expect(console.region("As last seen")).to_be_visible()
    expect(history.get_by_role("listitem").first).to_contain_text("deleted")

    console.follow("Resources")
    console.page.get_by_role("searchbox").fill("ledg")
    expect(console.column("Deleted resources", 1)).to_have_text(["ledger"])
    console.follow("ledger")
    expect(console.region("As last seen")).to_be_visible()


def test_a_history_opens_at_its_latest_change_and_matches_list_elements_by_what_they_are(console, site, mine):
    a, b, c = ({"name": name, "ready": True} for name in "abc")
    before = {"nodes": [a, b, c], "tags": ["x", "y", "z"], "order": [1, 2]}
    after = {"nodes": [b, c | {"ready": False}], "tags": ["w", "x", "y", "z"], "order": [2, 1]}
    site.send(change(mine, before), *(change(mine, after) for _ in range(151)))

    console.page.goto(f"{site.urls[0]}/console/#/resource?id={mine}")

    history = console.region("History")
    expect(history.locator(".changes li")).to_have_text(
        [
            'data.nodes removed {"name":"a","ready":true}',
            'data.nodes[name="c"].ready true → false',
            "data.tags added w",
            "data.order reordered",
        ]
    )
    expect(history.get_by_label("Show 150 reports that changed nothing")).to_be_visible()


def test_insights_are_confirmed_and_rejected(console, new_console, site, mine):
    site.send(change(mine, {"port": 22}))
    site.send(change(mine, {"port": 23}, id=f"{mine}-event"))
    claims = {
        word: site.api("agent").ok("POST", "/v1/insights", proposal(word, event, statement=f"It is {word}."))
        for word, event in (("wrong", new_event(site)), ("right", f"{mine}-event"))
    }
    statement = console.region("Statement")

    def latest(word):
        revision = site.api("alice").ok("GET", f"/v1/insights/{claims[word]['insightId']}")["revisions"][-1]
        return revision["status"], revision["actor"]["id"], revision.get("reason")

    reader = new_console().sign_in(f"{site.urls[0]}/console/#/insights", "agent")
    expect(reader.region("Statement")).to_contain_text("but not review them")

    console.follow("Insights")
    expect(statement).to_contain_text("It is right.")
    expect(console.region("Evidence")).to_contain_text("data.port 22 → 23")
    expect(console.region("Provenance")).to_contain_text(re.compile(r"agent \(agent\).*triage 1"))
    for decision in ("Confirm", "Reject"):
        expect(statement.get_by_role("button", name=decision)).to_have_accessible_description(
            re.compile("final")
        )
    console.page.get_by_label("Reason").fill("Telnet is open")
    console.press("Confirm")
    expect(console.region("Revisions")).to_contain_text(re.compile("confirmed.*by alice.*Telnet is open"))

    console.page.get_by_role("link", name="It is wrong.").click()
    expect(statement).to_contain_text("It is wrong.")
    console.press("Reject")
    expect(statement).to_contain_text("rejected")

    assert latest("right") == ("confirmed", "alice", "Telnet is open")
    assert latest("wrong") == ("rejected", "alice", None)


def test_a_sessions_event_says_what_can_be_resumed(console, site, mine):
    site.send(layouts.session_event(mine, f"{mine}-1", native=layouts.UUID))
    layouts.codex(site.folder / "codex")
    command = f"cd -- '/srv/my app' && codex resume {layouts.UUID}"

    console.run(f'from events | where sessionId = "{mine}"')
    console.press("Details")

    expect(console.dialog).to_contain_text(command)
    expect(console.dialog.get_by_role("listitem").filter(has_text="historical-fork")).to_be_visible()
    console.press("Close")
    console.rows("Deliveries").get_by_role("link").click()
    expect(console.region("What can be resumed")).to_contain_text(command)

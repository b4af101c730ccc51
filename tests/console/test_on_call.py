"""What is firing, why, the past, pauses, fates, teams, and what Save would do."""

import re
from urllib.parse import parse_qs, urlencode

import pytest
from playwright.sync_api import expect

from tailwatch.pipeline.basics.times import DAY, HOUR, MINUTE, format_time, parse_time
from tailwatch.runtime.clock import wall_clock
from tests.console.driving import DESKTOP, PHONE, Console, unanswered
from tests.support.records import change

HOT = "from resources | where resource.data.test = $test and resource.data.heat > 90"
CRITICAL = {"severity": "critical", "summary": "{key} is hot", "labels": {"team": "db"}}


@pytest.fixture(scope="module")
def carols_tab(browser, site):
    console = Console(browser).sign_in(site.urls[0], "carol")
    yield console
    console.page.close()


@pytest.fixture
def carol(carols_tab, site):
    """She is in the team `db`, which sees another workspace than she does. Each test begins with no rule."""
    carols_tab.page.set_viewport_size(DESKTOP)
    yield carols_tab
    visit(carols_tab, site, "resources")
    carols_tab.page.get_by_label("Act as").select_option(label="carol")
    for api in map(site.api, ("carol", "db")):
        for each in api.ok("GET", "/v1/subscriptions")["subscriptions"]:
            api.ok("DELETE", f"/v1/subscriptions/{each['name']}")
    carols_tab.check_for_trouble()


@pytest.fixture
def rule(site, mine):
    def rule(name, rest="", owner="carol", **more):
        assert site.api(owner).put(name, HOT + rest, parameters={"test": mine}, **more).status < 300

    return rule


@pytest.fixture
def heat(site, mine):
    def heat(workspace="lab", **heats):
        site.send(
            *(change(name, {"test": mine, "heat": n}, workspace=workspace) for name, n in heats.items())
        )

    return heat


def visit(console, site, page, **params):
    console.page.goto(f"{site.urls[0]}/console/#/{page}?{urlencode(params)}")
    expect(console.page.get_by_role("heading", level=1)).to_be_attached()


def poll_now(console):
    """Returning to the tab fetches everything again, which saves waiting for the next poll."""
    console.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def until_listed(site, principal, amount):
    def is_listed():
        answer = site.api(principal).ok("GET", "/v1/alerts?limit=0")
        return answer["complete"] and answer["counts"]["firing"] + answer["counts"]["pending"] == amount

    site.until(is_listed)


def test_alerts_come_first_with_the_worst_on_top_and_can_be_filtered_and_paged(carol, site, rule, heat):
    heat(**{f"h{n}": 95 for n in range(51)})
    heat("depot", ledger=99)
    rule("mild", alert={"severity": "info"})
    rule("urgent", owner="db", alert=CRITICAL | {"runbook": "https://wiki.example.test/{key}"})
    rule("slow", " | for 1h", owner="db")
    until_listed(site, "carol", 53)
    page, alerts = carol.page, carol.alerts

    page.goto(f"{site.urls[0]}/console/#")
    poll_now(carol)

    expect(carol.firing).to_have_text("1 critical, 51 more firing")
    expect(carol.firing).to_have_class("firing danger")
    expect(carol.region("Alerts")).to_contain_text("52 firing, 1 pending")
    expect(alerts).to_have_count(50)
    expect(alerts.first).to_contain_text(re.compile(r"^criticalledger is hot.*firing since \d.*urgent of db"))
    expect(alerts.first.get_by_text("Runbook")).to_have_attribute("href", "https://wiki.example.test/ledger")
    expect(alerts.nth(1)).to_contain_text(re.compile(r"pending since .*, fires at \S"))
    carol.follow("Next page")
    expect(alerts).to_have_count(3)
    page.get_by_label("Owner").select_option("db")
    expect(alerts).to_have_count(2)
    page.get_by_label("State").select_option("pending")
    expect(alerts).to_contain_text(["slow: ledger"])
    page.get_by_label("Severity").select_option("critical")
    expect(carol.region("Alerts")).to_contain_text("No alert matches these filters")
    expect(carol.firing).to_have_class("firing danger")


def test_only_a_fresh_and_complete_answer_says_that_nothing_is_firing(carol, site, rule):
    page, listed = carol.page, carol.region("Alerts")
    rule("quiet")
    until_listed(site, "carol", 0)
    visit(carol, site, "alerts")
    poll_now(carol)
    expect(listed).to_contain_text("Nothing is firing")
    expect(carol.firing).to_have_class("firing good")

    carol.tolerated.append("net::ERR_FAILED")
    page.route("**/v1/alerts?*", lambda route: route.abort())
    poll_now(carol)
    expect(listed).to_contain_text("It is not known what is firing")
    expect(carol.firing).to_have_text("Alerts unknown")
    page.unroute("**/v1/alerts?*")

    site.api("ops").ok("POST", "/v1/admin/subscriptions/stop", {"name": "quiet", "principal": "carol"})
    site.until(lambda: not site.api("carol").ok("GET", "/v1/alerts")["complete"])
    poll_now(carol)
    expect(listed).to_contain_text("It is not known whether anything is firing")
    expect(page.get_by_role("status").filter(has_text="More may be firing")).to_contain_text("quiet of carol")
    expect(carol.firing).to_have_text("Alerts incomplete")
    expect(carol.firing).to_have_class("firing warning")


def test_a_member_manages_its_teams_subscription_and_sees_what_save_would_do(carol, site, rule, heat):
    heat("depot", cooling=95, steady=97, warming=50)
    rule("shared", owner="db", sinks=["desk"], alert=CRITICAL)
    until_listed(site, "carol", 2)
    page, outcome = carol.page, carol.dialog.locator(".outcome")

    visit(carol, site, "subscriptions")
    expect(page.get_by_text("No subscriptions yet")).to_be_visible()
    page.get_by_label("Act as").select_option("db")
    carol.rows("Subscriptions").get_by_role("link", name="shared").click()
    carol.press("Edit")
    carol.editor.fill(HOT.replace("> 90", "in [50, 97]"))
    with unanswered(page, "**/diff?*"):
        carol.press("Save…")
        page.get_by_label("Name", exact=True).press("Enter")
        expect(carol.dialog.get_by_role("alert")).to_contain_text("Nothing was saved yet")

    expect(carol.dialog).to_contain_text("for the team db")
    expect(outcome).to_contain_text("It would fire 1, resolve 1 and keep 1.")
    for title, name in (("fire", "warming"), ("resolve", "cooling"), ("keep", "steady")):
        expect(page.get_by_role("list", name=f"Would {title}")).to_contain_text(f"{name} is hot")
    page.get_by_label("Name", exact=True).fill("renamed")
    expect(outcome).to_contain_text("It would fire 2, resolve 2 and keep 0.")
    page.get_by_label("Name", exact=True).fill("shared")
    carol.press("Replace")

    expect(carol.region("Definition")).to_contain_text("in [50, 97]")
    assert "[50, 97]" in site.api("db").ok("GET", "/v1/subscriptions/shared")["query"]["sessionql"]
    assert site.api("carol").ok("GET", "/v1/subscriptions")["subscriptions"] == []


def test_an_operator_pauses_anothers_alert_and_its_delivery_is_held(carol, new_console, site, rule, heat):
    heat(first=95)
    rule("watched", sinks=["desk"], alert=CRITICAL)
    until_listed(site, "carol", 1)
    ops = new_console().sign_in(f"{site.urls[0]}/console/#/alerts?owner=carol", "ops")
    page = ops.page

    ops.press("Pause: first is hot")
    page.get_by_label("Comment").fill("CHG-1")
    ops.press("Pause", ops.dialog)
    expect(ops.alerts).to_contain_text(["paused until"])

    ops.follow("See its pauses")
    for labels, refusal in (
        ("team", "NAME=VALUE"),
        ("tema=db", "did you mean"),
        ("key=second\nteam=db", None),
    ):
        ops.press("Pause alerts…")
        page.get_by_label("Which alerts").select_option("some")
        page.get_by_label("Labels").fill(labels)
        ops.press("Pause", ops.dialog)
        if refusal:
            expect(ops.dialog.get_by_role("alert")).to_contain_text(refusal)
            ops.press("Cancel", ops.dialog)
    ops.tolerated.append("status of 400 .*/pauses")
    ops.press("Pause alerts…")
    page.get_by_label("Starts").fill("2100-01-09T22:00:00Z")
    page.get_by_label("For", exact=True).select_option("time")
    page.get_by_label("Ends").fill("4h")
    ops.press("Pause", ops.dialog)

    covered = ["active key=first", "active key=second, team=db", "scheduled all alerts"]
    expect(ops.column("Pauses", 1)).to_have_text(covered)
    expect(ops.rows("Pauses").first).to_contain_text("opsCHG-1")
    expect(page.get_by_role("button", name=re.compile("Edit|Delete"))).to_have_count(0)
    later = site.api("carol").ok("GET", "/v1/subscriptions/watched/pauses")["pauses"][-1]
    assert (later["startsAt"], later["until"]) == ("2100-01-09T22:00:00.000Z", "2100-01-10T02:00:00.000Z")

    def until_fates(*wanted):
        def fates():
            listed = site.api("carol").ok("GET", "/v1/subscriptions/watched/fates")["deliveries"]
            return tuple(each["sinks"][0]["fate"] for each in listed)

        site.until(lambda: fates() == wanted)
        poll_now(ops)
        expect(ops.column("Fates", 3).locator(".badge")).to_have_text(list(wanted))

    heat(second=95)
    until_fates("held", "sent")
    expect(ops.rows("Fates").first).to_contain_text(re.compile(r"\d\d:\d\d:\d\denter second is hot.*pause"))
    ops.press("End the pause of key=second, team=db")
    expect(ops.rows("Pauses")).to_have_count(2)
    until_fates("sent", "sent")
    page.close()


def test_why_is_reached_from_an_alert_and_answers_for_any_resource(carol, site, rule, heat):
    heat("depot", boiler=95, fridge=4)
    rule("boiling", " | project resource.data.heat as heat", owner="db", sinks=["desk"], alert=CRITICAL)
    rule("many", " | group by resource.workspace_id as place | summarize count() as n", owner="db")
    until_listed(site, "carol", 2)
    page, verdict = carol.page, carol.region("Verdict")
    page.set_viewport_size(PHONE)
    visit(carol, site, "alerts")
    expect(carol.alerts.first).to_be_in_viewport(ratio=1)

    carol.follow("Why: boiler is hot")

    expect(verdict).to_contain_text("It has been firing since")
    expect(carol.region("Conditions")).to_contain_text("trueresource.data.heat > 90resource.data.heat is 95")
    expect(carol.rows("Fates")).to_contain_text(["boiler is hot"])
    assert carol.overflow() == 0
    page.get_by_label("Resource").fill("fridge")
    carol.press("Explain")
    expect(carol.region("Conditions")).to_contain_text("falseresource.data.heat > 90resource.data.heat is 4")

    carol.follow("What changed")
    carol.follow("Why did a rule fire, or not?")
    page.get_by_label("Subscription").select_option(label="many")
    carol.press("Explain")
    expect(carol.region("Group")).to_contain_text("does not count in it")
    carol.tolerated.append("status of 404 .*/why")
    page.get_by_label("Resource").fill("nothing-like-it")
    carol.press("Explain")
    expect(page.get_by_text("There is no such resource")).to_be_visible()

    visit(carol, site, "alerts")
    carol.follow("Why: many: depot")
    expect(carol.region("Resources in this group").get_by_role("link")).to_have_count(1)
    expect(verdict).to_contain_text("firingboiler")


def test_why_shows_an_earlier_time_and_finds_a_resource_by_its_name(console, site, mine):
    query = 'from resources | where resource.data.cluster_status = "FAILED" | for 10m'
    site.api("alice").put(mine, query, start="earliest")
    site.send(change(f"{mine}-id", {"name": "Old Faithful"}))
    (failed,) = site.api("alice").query(
        'from events | where resource.id = "eu-2" | project event.time as time | limit 1'
    )["rows"]
    page = console.page

    visit(console, site, "why", name=mine, id="eu-2", asOf=format_time(parse_time(failed["time"]) + MINUTE))

    expect(console.region("Verdict")).to_contain_text("pendingeu-2")
    expect(console.rows("Timers")).to_contain_text(["running"])
    console.follow("Explain the present")
    expect(console.region("Verdict")).to_contain_text("inactiveeu-2")
    console.tolerated.append("status of 404 .*/why")
    page.get_by_label("Resource").fill("faithful")
    console.press("Explain")
    console.region("No resource has that id, but these have it in their name").get_by_role("link").click()
    expect(console.region("Verdict")).to_contain_text(f"{mine}-id")
    console.follow("Query")
    site.api("alice").ok("DELETE", f"/v1/subscriptions/{mine}")


def test_a_users_text_in_a_verdict_stays_as_it_is(console):
    value = '"a`b`c at 2026-05-14T09:10:00.000Z"'
    parts = console.page.evaluate(
        """async (text) => (await import("./widgets/format.js"))
            .prose(text).map((each) => each.textContent ?? each)""",
        f'`note = "`"` is false (note is {value}).',
    )
    assert "".join(parts) == f'note = "`" is false (note is {value}).'


def test_why_shows_the_attempts_of_a_pattern(carol, site, mine):
    steps = "match resource.data.heat = 1 then resource.data.heat = 2 within 1h"
    site.api("carol").put("rising", f'from events | where resource.id = "{mine}" | {steps}')
    site.send(change(mine, {"heat": 1}, workspace="lab"))

    visit(carol, site, "why", name="rising", id=mine)

    expect(carol.column("Attempts", 1)).to_have_text(["waiting"])
    expect(carol.region("Conditions")).to_contain_text("not triedresource.data.heat = 2")


def test_a_query_runs_as_of_a_time_which_its_address_keeps(console):
    page, as_of = console.page, console.page.get_by_label("As of")
    console.editor.fill('from events | where resource.id = "eu-2" | summarize count() as n')
    console.press("Run once")
    expect(console.column("Rows", 1)).to_have_text(["2"])

    as_of.fill("2026-02-31 03:00")
    as_of.press("Enter")
    expect(console.results).to_contain_text("is not a time")
    console.editor.fill('from resources | where resource.id = "eu-1" | project resource.data.cluster_status')
    as_of.fill(f"{5 * 24 * 60 - 15}m")
    as_of.press("Enter")
    expect(console.column("Rows", 1)).to_have_text(["FAILED"])

    address = page.url
    (time,) = parse_qs(address.partition("?")[2])["asOf"]
    assert 5 * DAY - HOUR < wall_clock() - parse_time(time) < 5 * DAY
    console.follow("Resources")
    page.goto(address)
    expect(console.column("Rows", 1)).to_have_text(["FAILED"])
    expect(page).to_have_url(address)


def test_an_insight_says_that_its_alert_has_resolved(carol, site, rule, heat):
    rule("noted", " | project resource.id as host", sinks=["notes"])
    heat(kiln=95)
    site.until(lambda: site.api("carol").ok("GET", "/v1/context?status=proposed")["insights"])
    heat(kiln=20)
    site.until(lambda: site.api("carol").ok("GET", "/v1/context?status=resolved")["insights"])

    visit(carol, site, "insights")
    carol.page.get_by_label("Status").select_option(label="Resolved")

    expect(carol.region("Statement")).to_contain_text(re.compile("kiln is hot.*Its alert resolved at"))
    expect(carol.page.get_by_role("button", name="Confirm")).to_have_count(0)

"""What must hold all over the console: text stays text, a phone is wide enough, and keys are enough."""

import json
import re
from urllib.parse import quote

from playwright.sync_api import expect

from tests.console.driving import PHONE
from tests.support.insight_site import proposal
from tests.support.records import change, event_id

HTML = "<img src=x onerror=alert(1)><blink>&amp;/#?"


def visit_everything(console, site, answer_with, name):
    """Puts `name` wherever users' text can go, and stops at each place that shows it."""
    page = console.page
    own = f"where resource.id = {json.dumps(name)}"
    view = f"from resources | {own} | project resource.data.name as name"
    answer_with(400)
    site.api("alice").put(quote(name, safe=""), view, sinks=["hook"], alert={"summary": "{name}"})
    records = site.send_window(name, {"name": name, "was": name}, {"name": name, "alias": name, name: 1})
    claim = proposal("odd", event_id(records[1]), statement=name, subject={"type": "host", "id": name})
    site.api("agent").ok("POST", "/v1/insights", claim)

    console.run(f"from events | {own}")
    yield console.rows("Deliveries")
    console.rows("Deliveries").get_by_role("button", name="Details").first.click()
    yield console.dialog
    console.press("Close")
    console.run(f"{view} | sort by name | limit 1")
    yield console.rows("Ranking")
    console.run(
        f"from events | {own} | window 1s grace 0s | group by resource.data.was | summarize count() as n"
    )
    yield console.rows("Deliveries")
    expect(console.results.locator(".legend li")).to_have_count(2)
    console.results.get_by_role("img").press("ArrowLeft")
    yield console.results.locator(".legend li")
    console.run(view)
    yield console.rows("Present rows")
    page.get_by_role("tab", name="Plan").click()
    yield console.rows("Stages")
    console.press("Backtest")
    expect(console.results).to_contain_text("would have fired once")
    yield console.rows("Firings")
    yield page.locator(".editor")
    console.press("Run once")
    yield console.rows("Rows")
    console.press("Save…")
    page.get_by_label("Name", exact=True).fill("another")
    yield console.region("What it would do")
    console.press("Cancel")
    console.editor.fill("from events | where resource.data.alias = ")
    console.editor.press("Control+Space")
    yield page.get_by_role("listbox", name="Suggestions")

    console.follow("Alerts")
    yield console.alerts
    console.press(f"Pause: {name}")
    page.get_by_label("Comment").fill(name)
    yield console.dialog
    console.press("Pause", console.dialog)
    console.follow(f"Why: {name}")
    yield console.region("Verdict")
    yield console.region("Conditions")

    console.follow("Subscriptions")
    yield console.rows("Subscriptions")
    yield console.rows("Parked deliveries")
    console.follow(name)
    yield console.region("Definition")
    yield console.rows("Pauses")
    yield console.rows("Fates")
    yield console.rows("Present rows")
    console.press("Delete…")
    yield console.dialog
    console.tolerated.append("status of 404 .*/v1/(subscriptions/|alerts)")
    console.press("Delete", console.dialog)

    console.follow("Insights")
    yield page.get_by_role("list", name="Insights")
    yield console.region("Statement")
    yield console.region("Evidence")
    console.follow("Resources")
    page.get_by_role("searchbox").fill(name)
    expect(console.rows("Resources")).to_have_count(1)
    yield console.rows("Resources")
    console.follow(name)
    yield page.get_by_role("heading", level=1)
    yield console.region("History")
    yield console.region("Now")
    assert page.title() == f"{name} · Tailwatch"


def test_a_resource_named_with_html_shows_as_text(console, site, answer_with):
    for place in visit_everything(console, site, answer_with, HTML):
        expect(place.filter(has_text=HTML[:30]).first).to_be_visible()
        assert console.page.locator("blink, img:not(.brand img)").count() == 0


def test_nothing_scrolls_sideways_on_a_phone(console, site, answer_with):
    name = "a_long_name_with_nowhere_to_break_" * 3
    console.page.set_viewport_size(PHONE)

    for place in visit_everything(console, site, answer_with, name):
        expect(place.filter(has_text=name[:30]).first).to_be_visible()
        assert console.overflow() == 0, place

    console.follow("Query")
    console.page.get_by_text("Recipes", exact=True).click()
    console.press("The five noisiest reporters of the last hour")
    expect(console.page.get_by_role("textbox", name="$step")).to_be_visible()
    assert console.overflow() == 0


def test_a_long_name_leaves_the_status_in_sight(console, site, mine):
    name = mine.ljust(128, "W")
    site.api("alice").put(name, f'from events | where resource.id = "{name}"', sinks=["file"])
    console.follow("Subscriptions")
    listed = console.page.get_by_role("group", name="Subscriptions")
    expect(listed).to_contain_text(name)

    for width in (1360, 700, 360):
        console.page.set_viewport_size({"width": width, "height": 800})
        assert listed.evaluate("each => each.scrollWidth - each.clientWidth") == 0, width

    site.api("alice").ok("DELETE", f"/v1/subscriptions/{name}")


def test_on_a_phone_a_run_brings_its_results_into_sight(console, site, mine):
    site.send(change(mine))
    console.page.set_viewport_size(PHONE)

    console.run("from events" + f'\n| where resource.id = "{mine}"' * 8)

    expect(console.rows("Deliveries").last).to_be_in_viewport()


def test_the_keyboard_alone_goes_from_signing_in_to_a_subscription_and_a_review(new_console, site, mine):
    site.send(change(mine, id=mine))
    site.api("agent").ok("POST", "/v1/insights", proposal("keys", mine, statement="By the keys."))
    console = new_console()
    page, keys = console.page, console.page.keyboard

    def use(role, name, key="Enter", going="Tab"):
        target = page.get_by_role(role, name=name, exact=True)
        console.tab_to(target, going)
        expect(target).not_to_have_css("outline-style", "none")
        keys.press(key)

    page.goto(site.urls[0])
    expect(page.get_by_label("Token")).to_be_focused()
    keys.type("alice-token\n")
    use("link", "Query", going="Shift+Tab")
    use("button", "A cluster went from READY to FAILED", "ArrowDown")
    keys.press("Enter")
    expect(console.editor).to_have_value(re.compile("k8s_policy"))
    expect(console.state).to_have_text("Live")

    console.tab_to(console.editor)
    keys.press("Control+A")
    keys.insert_text(f'from events | where resource.id = "{mine}"')
    keys.press("Control+Enter")
    use("button", "Details")
    expect(console.dialog).to_contain_text(mine)
    keys.press("Escape")
    expect(page.get_by_role("button", name="Details")).to_be_focused()
    use("tab", "Live", "ArrowLeft", going="Shift+Tab")
    expect(console.results).to_contain_text("State bound")
    console.tab_to(console.editor, "Shift+Tab")
    keys.press("Control+Shift+Enter")
    expect(console.results).to_contain_text("would have fired once")

    use("button", "Save as a subscription…")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    keys.type("by-keys")
    use("checkbox", "file", "Space")
    expect(console.dialog).to_contain_text("it would have made 1 delivery")
    use("button", "Save")
    expect(console.rows("Sinks")).to_contain_text(["file"])

    use("link", "Insights", going="Shift+Tab")
    expect(console.region("Statement")).to_contain_text("By the keys.")
    use("button", "Confirm")
    expect(console.region("Statement")).to_contain_text("confirmed")
    use("link", mine)
    expect(console.region("History")).to_contain_text("updated")

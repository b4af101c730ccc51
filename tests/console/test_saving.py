"""Edit, replace and rename a subscription, without ever changing one by accident."""

import pytest
from playwright.sync_api import expect

from tests.support.records import change

WORDING = {
    "severity": "critical",
    "summary": "{id} is down",
    "description": "Look at {id}",
    "labels": {"team": "sre"},
    "throttle": {"messages": 5, "per": "1h"},
}


def query_of(name, source="resources"):
    return f'from {source} | where resource.id = "{name}" | project resource.id as id'


@pytest.fixture
def saved(site, mine):
    """Gives the test's own subscriptions, by the rest of their names. At first there is one, with none."""
    api = site.api("alice")
    api.put(mine, query_of(mine), sinks=["file"], alert=WORDING, start="earliest")

    def saved():
        listed = api.ok("GET", "/v1/subscriptions")["subscriptions"]
        return {each["name"].removeprefix(mine): each for each in listed if each["name"].startswith(mine)}

    yield saved
    for rest in saved():
        api.ok("DELETE", f"/v1/subscriptions/{mine}{rest}")


def open_subscription(console, site, name):
    console.page.goto(f"{site.urls[0]}/console/#/subscription?name={name}")


def save_as(console, name):
    console.press("Save…")
    console.page.get_by_label("Name", exact=True).fill(name)


def finish(console, verb):
    """Leaves the subscription's page too, so that it can be deleted."""
    console.press(verb, console.dialog)
    expect(console.region("Definition")).to_be_visible()
    console.follow("Query")
    expect(console.editor).to_be_visible()


def test_an_edit_is_shown_and_ends_when_its_page_is_left(console, site, saved, mine):
    page, before = console.page, saved()[""]
    editing = page.get_by_text(f"Editing {mine}")
    open_subscription(console, site, mine)
    console.press("Edit")
    expect(editing).to_be_visible()

    console.follow("Resources")
    page.go_back()
    expect(editing).to_be_visible()
    console.follow("Resources")
    console.follow("Query")
    console.editor.fill("from events")
    expect(editing).to_be_hidden()
    console.press("Save…")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    expect(console.dialog).to_contain_text("nobody is told", use_inner_text=True)
    page.keyboard.type(f"\n{mine}-new")
    finish(console, "Save")

    assert saved()[""] == before
    assert (saved()["-new"]["sinks"], saved()["-new"]["alert"]) == ([], None)

    open_subscription(console, site, mine)
    console.press("Edit")
    console.press("Stop editing")
    console.press("Save…")
    expect(page.get_by_label("Name", exact=True)).to_have_value("")
    console.press("Cancel")


def test_saving_under_an_existing_name_keeps_its_sinks_and_wording(console, saved, mine):
    before = saved()[""]
    console.editor.fill(query_of(mine, "events"))
    save_as(console, mine)
    expect(console.page.get_by_label("Summary")).to_have_value("{id} is down")
    expect(console.dialog).not_to_contain_text("nobody is told", use_inner_text=True)

    finish(console, "Replace")

    after = saved()[""]
    assert (after["sinks"], after["alert"]) == (["file"], before["alert"])
    assert after["query"]["sessionql"].startswith("from events")


def test_a_name_that_is_taken_while_the_dialog_is_open_is_not_replaced_unseen(console, site, saved, mine):
    console.editor.fill("from events")
    save_as(console, f"{mine}-late")
    site.api("alice").put(f"{mine}-late", query_of(mine), sinks=["file"])

    console.press("Save")

    expect(console.dialog.get_by_role("alert")).to_contain_text("nothing was saved")
    assert saved()["-late"]["sinks"] == ["file"]
    console.press("Cancel")


def test_another_name_in_an_edit_renames_and_keeps_the_pauses(console, site, saved, mine):
    site.api("alice").ok("PUT", f"/v1/subscriptions/{mine}/pause", {"for": "1h"})
    window = {"from": "2100-01-01T00:00:00Z", "for": "2h", "labels": {"team": "sre"}}
    site.api("alice").ok("POST", f"/v1/subscriptions/{mine}/pauses", window)

    def pauses_of(name):
        listed = site.api("alice").ok("GET", f"/v1/subscriptions/{name}/pauses")["pauses"]
        return [(each["startsAt"], each["until"], each["labels"]) for each in listed]

    pauses = pauses_of(mine)
    before = saved()[""]
    open_subscription(console, site, mine)
    console.press("Edit")
    save_as(console, f"{mine}-renamed")

    finish(console, "Rename")

    ((rest, after),) = saved().items()
    assert (rest, after["sinks"], after["alert"]) == ("-renamed", ["file"], before["alert"])
    assert (after["paused"], after["start"]) == (True, "now")
    assert pauses_of(f"{mine}-renamed") == pauses


def test_starting_afresh_follows_a_subscription_that_has_another_shape_now(console, site, saved, mine):
    site.send(change(mine))
    open_subscription(console, site, mine)
    expect(console.column("Present rows", 1)).to_have_text([mine])

    site.api("alice").put(mine, query_of(mine, "events"), start="earliest")
    console.press("Start afresh")

    expect(console.rows("Deliveries").get_by_role("link")).to_have_text([mine])
    expect(console.state).to_have_text("Live")
    console.follow("Query")
    expect(console.editor).to_be_visible()

"""The query page's address holds its query, and Back returns to the query before."""

import re

from playwright.sync_api import expect

QUERY = "from resources | where resource.data.cluster_status = $status and resource.id != $hidden | for 10m"


def test_the_address_holds_the_query_with_its_range_and_mode_but_no_secret(console):
    page = console.page
    console.editor.fill(QUERY)
    page.get_by_role("textbox", name="$status").fill("FAILED")
    page.get_by_role("textbox", name="$hidden").fill("s3cret")
    page.get_by_role("checkbox", name="Keep hidden secret").check()
    console.press("Run")
    assert "secret=hidden" in page.url and "s3cret" not in page.url
    page.get_by_role("checkbox", name="Keep hidden secret").uncheck()
    page.get_by_role("combobox", name="Over").select_option(label="the last 24 hours")
    console.press("Backtest")
    address = page.url
    console.press("A cluster went from READY to FAILED")

    page.goto(address)

    expect(console.editor).to_have_value(QUERY)
    expect(console.results).to_contain_text("would have fired once in the last 24 hours")


def test_back_returns_to_the_query_before_a_link_or_a_recipe(console, site):
    page = console.page
    console.run("from events | project eventId", replay="5 minutes")

    page.goto(f"{site.urls[0]}/console/#/query?q=from+resources")
    expect(console.editor).to_have_value("from resources")
    console.editor.fill("from resources | where half-written")
    console.press("A cluster went from READY to FAILED")
    expect(console.editor).to_have_value(re.compile("READY"))

    page.go_back()
    expect(console.editor).to_have_value("from resources | where half-written")
    page.go_back()
    expect(console.editor).to_have_value("from events | project eventId")
    expect(page.get_by_role("combobox", name="Replay")).to_have_value("5m")
    expect(console.state).to_have_text("Live")

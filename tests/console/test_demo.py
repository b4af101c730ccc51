"""The demo's console, which needs no token."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.console.driving import PHONE, Console, running_demo, unanswered
from tests.support.api import Api, free_port
from tests.support.processes import TAILWATCH

WORKSPACES = """from resources | where resource.workspace_id in ["prod", "prod-eu", "staging"]
| group by resource.workspace_id as workspace | summarize count() as n | sort by workspace | limit 5"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    address = f"127.0.0.1:{free_port()}"
    with running_demo(tmp_path_factory.mktemp("demo"), flags=["--listen", address]) as url:
        assert url == f"http://{address}/console/"
        yield url


@pytest.fixture(scope="module")
def tab(browser, url):
    console = Console(browser)
    console.page.goto(url)
    yield console
    console.page.close()


@pytest.fixture
def console(tab):
    yield tab
    tab.check_for_trouble()


def test_the_same_query_gives_each_principal_its_own_answer(console):
    switch = console.page.get_by_role("radiogroup", name="View as")
    console.run(WORKSPACES, replay="nothing")

    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu"])
    with unanswered(console.page, "**/v1/**"):
        switch.get_by_text("bob").click()
        expect(console.page.get_by_role("banner")).to_contain_text("sees staging")
        expect(console.page.get_by_role("main")).to_have_text("Loading…")
    expect(console.column("Ranking", 2)).to_have_text(["staging"])
    console.page.keyboard.press("ArrowRight")
    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu", "staging"])
    expect(console.page.get_by_role("banner")).to_contain_text("sees everything")
    switch.get_by_text("alice").click()
    expect(console.column("Ranking", 2)).to_have_text(["prod", "prod-eu"])


def test_every_stop_of_the_tour_has_something_to_show(console):
    stops = console.page.get_by_role("group", name="Tour of the demo").get_by_role("button")
    expect(stops).to_have_count(6)

    for stop in stops.all():
        with console.page.expect_request("**/v1/subscribe"):
            stop.click()
        expect(console.results).to_contain_text(re.compile(r"[1-9][\d,]* (replayed up|times in)"))

    console.rows("Deliveries").get_by_role("button", name="Details").first.click()
    expect(console.dialog).to_contain_text("claude --resume")
    console.press("Close")
    console.follow("Subscriptions")
    expect(console.rows("Parked deliveries").first).to_contain_text("pager")
    console.follow("Query")


@pytest.mark.parametrize(
    "group", ["Related resources", "Ages, thresholds and baselines", "Lists, working hours and missing steps"]
)
def test_the_fleet_has_rows_for_the_recipes_that_need_links(console, group):
    recipes = console.page.get_by_role("group", name=group).get_by_role("button")
    expect(recipes.first).to_be_visible()

    for recipe in recipes.all():
        with console.page.expect_request("**/v1/subscribe"):
            recipe.click()
        expect(console.results).to_contain_text(re.compile(r"[1-9][\d,]* replayed up"))


def test_a_recipe_says_what_it_finds_and_shows_names_whatever_ran_before(console):
    console.press("The workspaces with the most hosts")
    expect(console.page.get_by_role("combobox", name="Replay")).to_have_value("now")

    for title, about, table in (
        ("A cluster went from READY to FAILED", "first seen FAILED", "Deliveries"),
        ("A cluster has been OFFLINE for ten minutes, and when that ends", "without a break", "Changes"),
    ):
        console.press(title)
        expect(console.region("Editor")).to_contain_text(about)
        expect(console.rows(table).get_by_role("link").first).to_be_visible()
        expect(console.results).not_to_contain_text(re.compile(r"[\da-f]{8}-[\da-f]{4}-"))


def test_a_link_opened_in_a_new_tab_shows_its_query_and_not_the_tour(console, new_console):
    console.run(WORKSPACES, replay="nothing")
    other = new_console()
    other.page.set_viewport_size(PHONE)

    other.page.goto(console.page.url)

    expect(other.editor).to_have_value(WORKSPACES)
    expect(other.rows("Ranking").last).to_be_in_viewport()


def test_an_address_that_cannot_be_listened_on_is_refused_by_the_name_of_the_flag():
    ended = subprocess.run(
        [TAILWATCH, "demo", "--listen", "8470"], capture_output=True, text=True, check=False
    )

    assert ended.returncode and "--listen takes HOST:PORT" in ended.stderr


@pytest.mark.parametrize(
    ("headers", "is_told"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Host": "localhost:9000"}, True),
        ({"Host": "[::1]:9000"}, True),
        ({"Host": "rebound.example:9000", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Host": "127.0.0.1.rebound.example"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
    ids=str,
)
def test_only_its_own_pages_are_told_the_tokens(url, headers, is_told):
    answer = Api(url).request(
        "GET", "/console/site.json", headers=headers | {"Origin": "http://other.example"}
    )

    assert (answer.body["demo"] is not None) == is_told
    assert "Access-Control-Allow-Origin" not in answer.headers
    assert answer.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert Api(url).request("GET", "/v1/capabilities", headers=headers).status == 401

"""Write a query, watch it, backtest it and save it."""

import re
import tomllib

from playwright.sync_api import expect

from tailwatch.console.site import RECIPES
from tests.console.driving import PHONE
from tests.support.records import change, delete

LONG_OUTAGE = """from resources
| where resource.data.cluster_status = "FAILED"
| for 10m
| project resource.id as cluster"""


def report(test, name, n):
    return change(f"{name}-{test}", {"test": test, "name": name, "n": n})


def test_the_editor_colours_completes_underlines_and_gives_the_bound(console):
    page, editor = console.page, console.editor
    options = page.get_by_role("listbox", name="Suggestions").get_by_role("option")

    with page.expect_response("**/v1/query") as sample:
        editor.fill("from events | ")
    sample.value.finished()
    editor.press_sequentially("wh")
    expect(options).to_have_text([re.compile("^where")])
    editor.press("Tab")
    editor.press_sequentially("resource.data.cluster_s")
    expect(options).to_have_text(["resource.data.cluster_statusstring"])
    editor.press("ArrowDown")
    editor.press("Enter")
    editor.press_sequentially(" = ")
    options.get_by_text('"READY"').click()
    expect(editor).to_have_value('from events | where resource.data.cluster_status = "READY"')

    expect(page.locator(".editor .t-keyword")).to_have_text(["from", "where"])
    colours = page.locator(".editor span:is(.t-keyword, .t-string, .t-name)").evaluate_all(
        "spans => spans.map((span) => getComputedStyle(span).color)"
    )
    assert len(set(colours)) == 3
    expect(console.verdict).to_have_text("filterKeeps no state")

    editor.fill('from events\n| where "😀" = resorce.id')
    fault = page.locator(".editor .fault")
    expect(fault).to_have_text(re.compile("^resorce"))
    expect(fault).to_have_css("text-decoration-line", "underline")
    expect(console.verdict).to_contain_text("did you mean")
    console.press("Line 2, column 15")
    assert editor.evaluate("e => e.value.slice(e.selectionStart, e.selectionEnd)") == fault.text_content()

    editor.fill(LONG_OUTAGE)
    expect(console.verdict).to_have_text("viewState grows with the data, to at most 1,000,000 entries")
    expect(fault).to_have_count(0)
    page.get_by_role("tab", name="Plan").click()
    expect(console.column("Stages", 1)).to_have_count(4)


def test_the_editor_knows_a_lookup_with_its_fields_and_every_stage_and_function(console):
    page, editor = console.page, console.editor
    options = page.get_by_role("listbox", name="Suggestions").get_by_role("option")
    with page.expect_response("**/v1/query") as sample:
        editor.fill("from resources ")
    sample.value.finished()

    for typed, offered in (
        ("| loo", "lookup"),
        ("home ", "where"),
        ("home.work", "home.workspace_id"),
        (" = resource.workspace_id | where home.data.cluster_s", "home.data.cluster_status"),
        (" = ", '"READY"'),
        (" and ag", "age("),
        ("home) > 1h and an", "any("),
        ("item ", "in"),
        ("home.data.nodes where ite", "item"),
        (" = 1) | summarize perc", "percentile("),
        ("home.data.nodes, 90) as n | where n > 1 | unt", "until"),
        ("n < 1 | ke", "keep"),
    ):
        editor.press_sequentially(typed)
        options.filter(has_text=re.compile(f"^{re.escape(offered)}")).first.click()
    editor.press_sequentially("5m")

    expect(console.verdict).to_contain_text("grouped-view")
    expect(page.locator(".editor .t-function")).to_have_text(["age", "any", "percentile"])
    expect(page.locator(".editor .t-keyword")).to_contain_text(["lookup", "until", "keep"])


def test_enter_is_a_new_line_unless_a_suggestion_is_picked(console):
    for typed in (
        "summarize count() as n\n",
        "where resource.data.cluster\n| where n\n",
        "where resource.type = \n",
    ):
        console.editor.fill("from resources | ")
        console.editor.press_sequentially(typed)
        expect(console.editor).to_have_value(f"from resources | {typed}")

    # Only Enter can take a suggestion, so the end of each line stands for typing all of it.
    queries = [each["query"] for each in tomllib.loads(RECIPES.read_text())["recipes"]]
    changed = console.editor.evaluate(
        """(input, lines) => lines.filter((line) => {
            input.value = line;
            input.dispatchEvent(new InputEvent("input", { inputType: "insertText", data: line.at(-1) }));
            const isNewLine = input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", cancelable:
            true })); return !isNewLine || input.value !== line;
        })""",
        [query[: end.start()] for query in queries for end in re.finditer("\n", query)],
    )
    assert changed == []


def test_a_recipe_runs_with_its_parameters_and_a_link_only_shows_its_query(console, site):
    site.send(*(record for name in "abc" for record in (change(f"gone-{name}"), delete(f"gone-{name}"))))

    console.press("Many hosts were deleted in one workspace within five minutes")

    expect(console.editor).to_have_value(re.compile(r"where deletions > \$threshold"))
    expect(console.page.get_by_role("textbox", name="$threshold")).to_have_value("2")
    expect(console.state).to_have_text("Live")

    console.page.goto(f"{site.urls[0]}/console/#/query?q=from+events+|+where+resource.id+=+$id&$id=gone-a")
    expect(console.verdict).to_contain_text("filter")
    expect(console.results).to_contain_text("Run a query to watch it")
    console.press("Run")
    expect(console.column("Deliveries", 2)).to_have_text(["deleted", "updated"])


def test_a_feed_shows_where_the_replay_ended(console, site, mine):
    site.send(change(mine, {"n": 1}), change(mine, {"n": 2}))
    console.run(f'from events | where resource.id = "{mine}" | project resource.data.n as n')

    site.send(change(mine, {"n": 3}))

    ends = [r"\d3$", "Replay ended here", r"\d2$", r"\d1$"]
    expect(console.rows("Deliveries")).to_have_text(list(map(re.compile, ends)))
    expect(console.results).to_contain_text(re.compile(r"2 replayed up to .* · 1 live"))

    console.press("Pause")
    site.send(change(mine, {"n": 4}))
    expect(console.state).to_have_text("Paused")
    console.press("Resume")
    expect(console.column("Deliveries", 2)).to_have_text(["4", "3", "2", "1"])


def test_windows_are_a_chart(console, site, mine):
    def send_window(**counts):
        site.send_window(mine, *({"team": team, "n": n} for team, n in counts.items()))

    query = f"""from events | where resource.id = "{mine}" | window 1s grace 0s
        | group by resource.data.team as team | summarize sum(resource.data.n) as total"""
    send_window(red=2, blue=6)

    def is_closed():
        with site.api("alice").subscribe(query) as events:
            return events.replay()

    site.until(is_closed)
    console.run(query)
    chart = console.results.get_by_role("img", name="A chart of the windows")

    expect(console.results.locator(".legend li")).to_have_text(["blue", "red"])
    blue, red = chart.locator("rect.bar").evaluate_all("bars => bars.map((bar) => bar.getBBox().height)")
    assert round(blue / red, 2) == 3

    send_window(red=5)
    expect(chart.locator("rect.bar")).to_have_count(3)
    *replayed, live, seam = chart.evaluate(
        """(chart) => [...chart.querySelectorAll("rect.bar, line.seam")].map((each) => each.getBBox().x)"""
    )
    assert max(replayed) < seam <= live
    chart.press("ArrowLeft")
    expect(console.results.locator(".reading")).to_contain_text("red5")

    headings = console.results.locator("th:visible")
    expect(headings).to_have_text(["Time", "window.start", "window.end", "team", "total", "Details"])
    console.page.set_viewport_size(PHONE)
    expect(headings).to_have_text(["window.start", "team", "total", "Details"])


def test_a_windows_ranking_is_listed_first_place_first(console, site, mine):
    console.run(
        f"""from events | where resource.id = "{mine}" | window 1s grace 0s
        | group by resource.data.team as team | summarize sum(resource.data.n) as total
        | project team, total | sort by total desc | limit 3"""
    )

    site.send_window(mine, *({"team": team, "n": n} for team, n in (("b", 2), ("a", 3), ("c", 1))))
    expect(console.column("Deliveries", 2)).to_have_text(list("abc"))
    site.send_window(mine, {"team": "e", "n": 1}, {"team": "d", "n": 2})
    expect(console.column("Deliveries", 2)).to_have_text(list("deabc"))


def test_a_ranking_reorders(console, site, mine):
    def score(**scores):
        site.send(*(report(mine, name, n) for name, n in scores.items()))

    score(a=1, b=3, c=2)
    console.run(
        f"""from resources | where resource.data.test = "{mine}"
        | project resource.data.name as name, resource.data.n as n | sort by n desc | limit 2"""
    )
    expect(console.rows("Ranking")).to_have_text(["1b3", "2c2"])

    score(a=9)

    expect(console.rows("Ranking")).to_have_text(["1a9", "2b3"])


def test_a_view_changes_in_place(console, site, mine):
    site.send(*(report(mine, name, 1) for name in "abc"))
    console.run(
        f"""from resources | where resource.data.test = "{mine}"
        | project resource.data.name as name, resource.data.n as n"""
    )
    expect(console.column("Present rows", 1)).to_have_text(["a", "b", "c"])
    first = console.rows("Present rows").first.element_handle()

    site.send(report(mine, "a", 7), delete(f"b-{mine}"), report(mine, "d", 2))

    expect(console.column("Present rows", 1)).to_have_text(["a", "c", "d"])
    expect(console.column("Present rows", 2)).to_have_text(["7", "1", "2"])
    assert first.evaluate("row => row.isConnected && row.cells[1].textContent") == "7"
    expect(console.results).to_contain_text("3 rows now")
    expect(console.column("Changes", 2)).to_have_text(["enter", "leave", "update", *["enter"] * 3])
    expect(console.column("Changes", 5)).to_have_text([f"{name}-{mine}" for name in "dbacba"])

    console.run(
        f"""from resources | where resource.data.test = "{mine}" and resource.data.n = 7
        | group by resource.data.name as name | summarize count() as n | project n"""
    )
    expect(console.column("Changes", 3)).to_have_text(["a"])


def test_a_backtest_counts_the_firings_and_is_saved_with_a_sink(console, site, hook, mine):
    page = console.page
    console.editor.fill(LONG_OUTAGE)

    console.press("Backtest")

    expect(console.results).to_contain_text("This would have fired 3 times in the last week")
    expect(console.column("Firings", 3)).to_have_text(["eu-1", "eu-2", "eu-1"])
    expect(console.results.get_by_role("img", name="A timeline").locator("rect.bar")).to_have_count(3)
    page.get_by_role("combobox", name="Over").select_option(label="the last 30 days")
    expect(console.results).to_contain_text("This would have fired 4 times in the 9 days that the log covers")
    timeline = console.results.get_by_role("img", name="A timeline")
    assert timeline.evaluate("each => each.querySelector('rect.bar').getBBox().x / each.clientWidth") < 0.1
    page.get_by_role("combobox", name="Over").select_option(label="the last 24 hours")
    expect(console.results).to_contain_text("This would have fired once in the last 24 hours")

    console.press("Save as a subscription…")
    page.get_by_label("Name", exact=True).fill(mine)
    page.get_by_role("checkbox", name="hook").check()
    page.get_by_label("Summary").fill("{clustr} is down")
    console.tolerated.append("status of 400 .*/v1/subscriptions/")
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("clustr")
    page.get_by_label("Summary").fill("{cluster} is down")
    page.get_by_label("Start", exact=True).select_option("earliest")
    console.press("Save")

    expect(page.get_by_role("heading", level=1)).to_have_text(mine)
    expect(console.rows("Sinks")).to_contain_text(["hookhealthy"])

    def fired():
        ours = [each for each in hook.taken() if each["subscription"] == mine and each["kind"] == "enter"]
        return [each["alert"]["summary"] for each in ours]

    site.until(lambda: fired() == [f"{name} is down" for name in ("too-old", "eu-1", "eu-2", "eu-1")])

"""Alerts in the console: their links, their templates, and partial rows."""

from playwright.sync_api import expect

from tests.support.records import change


def subscribe(site, name, source):
    query = f'from {source} | where resource.data.test = "{name}" | project resource.data.n as n'
    body = {"query": {"sessionql": query}, "sinks": ["hook"]}
    site.api("alice").ok("PUT", f"/v1/subscriptions/{name}", body)


def link(site, hook, name, n):
    def links():
        ours = (each.delivery for each in hook.requests if each.delivery["subscription"] == name)
        return [each["alert"]["url"] for each in ours if each.get("row") == {"n": n}]

    return site.until(links)[0]


def test_a_views_alert_is_shown_after_signing_in_and_follows_its_row(new_console, site, hook, mine):
    odd = f'{mine} &#?/"ü+%'
    subscribe(site, mine, "resources")
    site.send(change(odd, {"test": mine, "n": 41}), change(f"{mine}-other", {"test": mine, "n": 7}))
    url = link(site, hook, mine, 41)

    console = new_console().sign_in(url, "alice")

    expect(console.region("This alert").locator("dd").first).to_have_text("firing")
    expect(console.figure("Key")).to_have_text(odd)
    expect(console.figure("n")).to_have_text("41")
    site.send(change(odd, {"test": "over"}))
    expect(console.figure("Status")).to_have_text("resolved")
    console.page.goto(url.replace("owner=alice", "owner=bob"))
    expect(console.page.get_by_text("Only its owner, the members of that team")).to_be_visible()


def test_an_events_alert_is_shown(console, site, hook, mine):
    subscribe(site, mine, "events")
    site.send(*(change(mine, {"test": mine, "n": n}) for n in (1, 2, 3)))
    url = link(site, hook, mine, 2)

    console.page.goto(url)

    expect(console.figure("n")).to_have_text("2")
    console.page.goto(url + "0")
    expect(console.region("This alert")).to_contain_text("not among the deliveries")


def test_the_save_dialog_takes_templates_and_fires_for_what_is_wrong_now(console, site, hook, mine):
    site.send(change(mine, {"test": mine, "level": "critical"}))
    page = console.page
    console.run(
        f'from resources | where resource.data.test = "{mine}" | project resource.data.level as level'
    )

    console.press("Save…")
    expect(page.get_by_role("checkbox", name="already in the view")).to_be_checked()
    page.get_by_label("Name", exact=True).fill(mine)
    page.get_by_role("checkbox", name="hook").check()
    page.get_by_label("Severity").fill("{level}")
    page.get_by_label("Runbook").fill("https://{level}.example.test/{key}")
    console.press("Save")

    (alert,) = site.until(lambda: [each["alert"] for each in hook.taken() if each["subscription"] == mine])
    assert (alert["severity"], alert["runbook"]) == ("critical", f"https://critical.example.test/{mine}")


def test_a_partial_row_is_marked_until_it_is_whole(console, site):
    query = {"sessionql": "from resources | project resource.id as id"}
    plan = site.api("alice").ok("POST", "/v1/explain", {"query": query})["plan"]

    marks = console.page.evaluate(
        """async (plan) => {
            const view = new (await import("./results/view.js")).View(null, plan);
            return [true, false].map((partial, seq) => {
                view.take({ kind: seq ? "update" : "enter", seq, key: "a", row: { id: "a" }, partial }, true);
                view.draw();
                const lines = [".present", ".feed"].map((x) => view.element.querySelector(`${x} tbody tr`));
                return lines.map((line) => line.textContent.includes("partial"));
            });
        }""",
        plan,
    )

    assert marks == [[True, True], [False, False]]

from tests.support.records import change

SETTINGS = """
[limits]
query_bytes = 100
[sinks.findings]
type = "insight"
namespace = "fleet"
kind = "finding"
statement = "{subscription}"
principals = ["alice"]
"""


def statements(site):
    rows = site.api("ops").query("from insights | project insight.statement as said")["rows"]
    return sorted(row["said"] for row in rows)


def test_a_query_whose_canonical_text_is_past_the_limit_makes_insights(serve):
    site = serve(more=SETTINGS).start()
    terse = f"from events|where 1 in[{','.join('1' * 35)}]"
    assert site.api("alice").put("terse", terse, sinks=["findings"]).status == 201

    site.send(change("a"))

    site.until(lambda: statements(site) == ["terse"])


def test_a_subscription_that_new_limits_have_stopped_does_not_hold_up_the_others(serve):
    site = serve(more=SETTINGS + "paused = true").start()
    for name, count in (("small", 1), ("large", 10)):
        query = f"from events | sort by eventId | limit {count}"
        site.api("alice").put(name, query, sinks=["findings", "file"])
    site.send(change("a"))
    site.until(lambda: len(site.alerts()) == 2)

    site.configure(SETTINGS.replace("query_bytes = 100", "rows = 5") + 'on = ["ranking"]')
    site.restart()

    site.until_logged("sink 'findings' proposes nothing for a delivery of 'large': limit may be at most 5")
    site.until(lambda: statements(site) == ["small"])

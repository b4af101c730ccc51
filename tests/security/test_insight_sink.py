"""A subscription that sees everything must not write into a statement what a reader of it may not see."""

from tests.security.plot import proposal
from tests.support.records import change
from tests.support.site import GRANTS

QUERIES = {
    "whole": 'from insights | where insight.namespace = "shared"',
    "old-id": 'from insights | where insight.namespace = "shared" | project insight.supersedes as old',
    "place": "from events | project globalSeq as place",
    "plain": "from events | project resource.id",
}
SINK = """
[sinks.insight]
type = "insight"
namespace = "sunk"
kind = "alert"
allow_insight_dependencies = true
"""


def test_a_statement_neither_names_a_hidden_insight_nor_counts_hidden_events(serve):
    subscriptions = (
        f"[subscriptions.{name}]\nquery = '{query}'\n"
        "sinks = ['insight']\nstart = 'earliest'\nprincipal = 'ops'\n"
        for name, query in QUERIES.items()
    )
    site = serve(more=SINK + "".join(subscriptions))
    site.set_grants(
        alice=f'{GRANTS["alice"]}\ninsights.read = ["shared", "sunk"]',
        ops=f'{GRANTS["ops"]}\ninsights.write = ["*"]',
    )
    site.start().send(change("h1", id="seen"))
    hidden = site.api("ops").ok("POST", "/v1/insights", proposal(namespace="private"))["insightId"]
    site.api("ops").ok("POST", "/v1/insights", proposal(supersedes=hidden))

    def statements(principal):
        found = site.api(principal).ok("GET", "/v1/context?namespace=sunk&status=all")["insights"]
        return {each["subject"]["id"]: each["statement"] for each in found}

    site.until(lambda: statements("ops").keys() == QUERIES.keys())
    seen = statements("alice")
    assert hidden not in str(seen)
    assert seen.keys() == {"whole", "plain"}
    assert '"globalSeq":null' in seen["whole"]

"""A looked-up resource is checked against grants like any other, and so is what a view holds over time."""

import pytest

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.subscriptions.recheck import is_visible
from tailwatch.pipeline.subscriptions.subscription import Subscription, as_partner
from tests.properties.in_memory import MemoryHost, define, entries_of
from tests.properties.naive.log import Change
from tests.properties.queries import Query
from tests.properties.streams import START
from tests.security import stage
from tests.security.test_noninterference import first_leak, mutate, probe_only_queries
from tests.support.records import change
from tests.support.site import GRANTS

ALIKE = "lookup c where c.data.status = resource.data.status"
HIGH = "from resources | where resource.data.n > 1"
GROUPS = "from resources | group by resource.data.status | summarize count() as n | where n > 0"
OF_A_PARTNER = (as_partner, " or not grants.allow(resource.workspace_id, resource.type)", "")
OF_A_CHANGE = (Subscription.on_change, "self._member(event.after(), self.grants)", "event.after()")
FORMS = {
    "lookup on events": (OF_A_PARTNER, f"from events | {ALIKE} | project eventId, c.id"),
    "lookup in a window": (
        OF_A_PARTNER,
        f"from events | {ALIKE} | window 4s grace 0s | group by c.id | summarize count() as n",
    ),
    "lookup in a view": (OF_A_CHANGE, f"from resources | {ALIKE} | lookup d where d.data.n = c.data.n + 1"),
    "age": (OF_A_CHANGE, f"from resources | {ALIKE} | where age(resource) > 3s or age(c) < 2s"),
    "for": (OF_A_CHANGE, f"{GROUPS} | for 2s"),
    "until": (OF_A_CHANGE, f"{HIGH} | until resource.data.n = 0"),
    "keep": (OF_A_CHANGE, f"{GROUPS} | keep 5s"),
}


def probing(monkeypatch, *operations):
    stage.take_control(monkeypatch)
    probe_only_queries(monkeypatch, *operations)


@pytest.mark.parametrize("state_entries", [7, 10_000], ids=["some stop at their limit", "none stops"])
def test_hidden_things_change_nothing_that_these_forms_give(tmp_path, monkeypatch, state_entries):
    probing(monkeypatch, "subscribe", "explain")
    queries = [Query(text) for _, text in FORMS.values()]
    if leak := first_leak(tmp_path, queries, count=1, state_entries=state_entries):
        pytest.fail(leak, pytrace=False)


@pytest.mark.parametrize("form", FORMS)
def test_it_notices_when_their_check_is_removed(form, tmp_path, monkeypatch):
    probing(monkeypatch)  # a stream that leaks can make its probe wait for deliveries that never come
    mutation, text = FORMS[form]
    mutate(monkeypatch, *mutation)
    assert first_leak(tmp_path, [Query(text)], state_entries=10_000)


@pytest.mark.parametrize(
    "shape",
    [
        "from events | {} | project resource.id",
        "from events | {} | match true within 1s | project resource.id",
        "from events | {} | window 1s | group by resource.data.on | summarize count() as n",
        "from resources | {} | project resource.id",
    ],
)
def test_a_backlog_withholds_the_rows_whose_partner_has_been_revoked_and_no_others(shape):
    reported = [
        ("near", "prod", None),
        ("far", "vault", None),
        *((f"h{number}", "prod", on) for number, on in enumerate(["far", "near", "none"])),
    ]
    stream = [
        Change(
            name,
            "updated",
            START,
            START,
            {"id": name, "type": "host", "workspace_id": at, "data": {"on": on}},
        )
        for name, at, on in reported
    ]
    query = Query(shape.format("where resource.data.on is not null | lookup c where c.id = resource.data.on"))
    host = MemoryHost([definition := define(query, {"prod": None, "vault": None})])
    origins = host.subscriptions["s"].channel.origins = []
    host.apply(entries_of([*stream, START + 60_000]))
    narrower = Grants(workspaces={"prod": None})
    assert [is_visible(shown, definition.grants, narrower, None) for _, shown, *_ in origins] == [
        False,
        True,
        True,
    ]


def test_an_insight_needs_the_partner_that_it_rests_on_and_all_grants_if_there_is_none(serve):
    site = serve(
        more="""
        [sinks.insight]
        type = "insight"
        namespace = "sunk"
        kind = "alert"
        statement = "{host}"
        [subscriptions.placed]
        query = '''from resources | where resource.data.on is not null
            | lookup c where c.id = resource.data.on | project resource.id as host'''
        sinks = ["insight"]
        start = "earliest"
        principal = "ops"
        """
    )
    site.set_grants(
        alice=f'{GRANTS["alice"]}\ninsights.read = ["sunk"]', ops=f'{GRANTS["ops"]}\ninsights.write = ["*"]'
    )
    site.start().send(change("near"), change("far", workspace="vault"))
    site.send(*(change(f"on-{name}", {"on": name}) for name in ("near", "far", "none")))

    def statements(principal):
        found = site.api(principal).ok("GET", "/v1/context?namespace=sunk&status=all")["insights"]
        return {each["statement"] for each in found}

    site.until(lambda: len(statements("ops")) == 3)
    assert statements("alice") == {"on-near"}

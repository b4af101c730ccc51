"""A team is a principal for which its members may act."""

import pytest

from tailwatch.client import Client
from tailwatch.config.policy import Policy
from tailwatch.pipeline.basics.errors import TailwatchError
from tests.support.oidc import Issuer
from tests.support.records import change

TEAM = 'grants = [{ workspace = "prod" }]\ngroups = ["on-call"]\nmembers = '
VIEW = "from resources | project resource.id as id"
DENIED = 403, "permission_denied"
MISSING = 404, "not_found"


def test_members_manage_a_teams_subscriptions_until_they_leave(serve):
    with Issuer() as issuer:
        site = serve(more=issuer.toml() + 'groups_claim = "realm.roles"')
        site.set_grants(sre=TEAM + '["bob"]')
        site.start().send(change("web1"), change("test1", workspace="staging"))
        bob, for_sre = site.api("bob"), Client(site.urls[0], "bob-token", principal="sre")
        dana = site.api(None, token=issuer.token("dana", realm={"roles": ["on-call"]}))
        assert for_sre.put_subscription("hosts", VIEW).principal == "sre"
        assert bob.put("hosts", VIEW).status == 201

        def firing(api):
            return sorted((each["principal"], each["key"]) for each in api.ok("GET", "/v1/alerts")["alerts"])

        site.until(lambda: firing(bob) == [("bob", "test1"), ("sre", "web1")])
        assert firing(dana) == [("sre", "web1")]
        assert [each.key for each in for_sre.alerts.list()] == ["web1"]
        assert firing(site.api("alice")) == []
        assert dana.ok("GET", "/v1/capabilities")["teams"] == ["sre"]
        assert dana.ok("PUT", "/v1/subscriptions/hosts/pause?principal=sre", {})["paused"]
        # A name alone is enough on call, if the caller has none of its own and only one owner could be meant.
        assert not dana.ok("DELETE", "/v1/subscriptions/hosts/pause")["paused"]
        assert dana.ok("POST", "/v1/subscriptions/hosts/why", {"id": "web1"})["state"] == "firing"
        assert bob.request("POST", "/v1/subscriptions/hosts/why", {"id": "web1"}).error == MISSING
        assert site.api("alice").request("GET", "/v1/subscriptions/hosts/fates").error == MISSING
        unsure = site.api("ops").request("PUT", "/v1/subscriptions/hosts/pause", {})
        assert unsure.status == 400 and unsure.body["error"]["message"].endswith(": bob, sre")
        assert dana.put("her-own", VIEW).error == DENIED
        assert dana.query(VIEW)["rows"] == []

        refusals = [
            site.api("alice").request("GET", f"/v1/subscriptions?principal={name}") for name in ("sre", "x")
        ]
        assert refusals[0].error == DENIED and refusals[0].body == refusals[1].body
        assert bob.request("GET", "/v1/context?principal=sre").error == (400, "invalid_parameter")
        for token, status in ((issuer.token("sre"), 401), (issuer.token("eve", groups=["on-call"]), 403)):
            assert site.api(None, token=token).request("GET", "/v1/subscriptions").status == status

        with bob.deliveries("hosts", "?principal=sre") as stream:
            assert [each["key"] for each in stream.replay()] == ["web1"]
            site.set_grants(sre=TEAM + "[]")
            assert stream.until("error")[1].data["error"]["code"] == "permission_denied"
        assert firing(bob) == [("bob", "test1")]
        assert bob.request("DELETE", "/v1/subscriptions/hosts?principal=sre").error == DENIED
        assert dana.request("DELETE", "/v1/subscriptions/hosts?principal=sre").status == 204
        assert site.api("ops").ok("PUT", "/v1/subscriptions/hosts/pause", {})["principal"] == "bob"
        assert site.api("ops").ok("GET", "/v1/subscriptions/hosts/pauses")["pauses"][0]["setBy"] == "ops"
        assert site.api("ops").request("GET", "/v1/subscriptions/hosts").error == MISSING
    assert {each["operation"] for each in site.audit() if each["owner"] == "bob"} == {
        "subscriptions.pause",
        "pauses.list",
    }
    audited = {
        (each["operation"], each["actor"], each["outcome"]) for each in site.audit() if each["owner"] == "sre"
    }
    assert audited >= {
        ("subscriptions.put", "bob", "ok"),
        ("subscriptions.delete", "bob", "permission_denied"),
        ("subscriptions.delete", "dana", "ok"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sre = { members = ["ann"], all = true }', "the team sre has all = true"),
        ('sre = { members = ["dba"] }\ndba = { groups = ["x"] }', "has the team dba as a member"),
    ],
)
def test_a_team_is_no_operator_and_holds_no_team(tmp_path, text, cause):
    (tmp_path / "policy.toml").write_text(f"[principals]\n{text}")
    with pytest.raises(TailwatchError, match=cause):
        Policy.load(tmp_path / "policy.toml")

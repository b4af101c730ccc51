"""`tailwatch diff`, and the diff of one subscription, against real servers."""

import json

import msgspec

from tailwatch.client import Client
from tailwatch.client.rules import Rules
from tailwatch.models.diff import Diff, NotCompared, SubscriptionDiff
from tests.cli.conftest import examples, run  # noqa: F401
from tests.support.records import change

HELD = (
    "from resources | where resource.data.test = $test and resource.data.n >= {} | until resource.data.n < {}"
)


def counts(entry):
    return tuple(getattr(entry.alerts, outcome).count for outcome in ("fire", "resolve", "keep"))


def test_one_subscription_is_compared_through_either_worker(site, mine):
    def report(**loads):
        site.send(*(change(f"{mine}-{name}", {"test": mine, "n": n}) for name, n in loads.items()))

    def body(least, until, **more):
        return {"query": HELD.format(least, until), "secretParameters": {"test": mine}} | more

    names, alice = [f"diff-{suffix}" for suffix in "abcd"], site.api("alice")
    for name in names:
        alice.ok("PUT", f"/v1/subscriptions/{name}", body(8, 2))
    report(held=9, ends=9, rises=7)
    report(held=5, ends=3)

    for number, name in enumerate(names * 2):
        rules = Client(site.api("alice", number // 4).url, "alice-token").rules
        (entry,) = rules.diff_subscription(name, body(7, 4, sinks=["file"])).subscriptions
        assert (entry.changed, counts(entry)) == (["query", "sinks"], (1, 1, 1))
        assert entry.alerts.keep.sample[0].key == f"{mine}-held"
        assert [(each.name, each.change, each.fire) for each in entry.sinks] == [("file", "added", 2)]

    assert rules.diff_subscription(name, body(8, 2)) == Diff([], 1, [])
    (renamed,) = rules.diff_subscription("diff-new", body(8, 2), renames=name).subscriptions
    assert (renamed.change, renamed.changed, counts(renamed)) == ("renamed", [], (0, 2, 0))
    (absent,) = rules.diff_subscription(name, body(7, 4, secretParameters={})).not_compared
    assert absent.code == "secret_absent"
    (added,) = Client(site.urls[0], "bob-token").rules.diff_subscription(name, body(1, 1)).subscriptions
    assert (added.change, counts(added)) == ("added", (0, 0, 0))
    for name in names:
        alice.ok("DELETE", f"/v1/subscriptions/{name}")


def rule(name, principal, least, more=""):
    query = f"from resources | where resource.data.n >= {least} | project resource.data.n as n"
    return f'[subscriptions.{name}]\nprincipal = "{principal}"\nquery = "{query}"\nsinks = ["file"]\n{more}\n'


def test_a_configuration_is_compared_without_its_secrets_and_then_deployed(serve, tmp_path, run):  # noqa: F811
    window = "pauses = [{ until = 2020-01-01T00:00:00Z }]\nalert.throttle = { messages = 50, per = '1m' }"
    steady = rule("steady", "alice", 1, window)
    (rules := tmp_path / "rules").mkdir()
    (rules / "a.toml").write_text(steady + rule("edited", "alice", 5) + rule("old-name", "alice", 9))
    (rules / "b.toml").write_text(rule("removed", "bob", 1))
    site = serve(top='include = ["rules/*.toml"]').start()
    site.send(
        change("low", {"n": 3}), change("high", {"n": 9}), change("theirs", {"n": 7}, workspace="staging")
    )
    site.until(lambda: len(site.alerts()) == 5)

    (proposed := tmp_path / "ci/rules").mkdir(parents=True)
    (tmp_path / "ci/policy.toml").write_text(site.policy.read_text())
    (config := tmp_path / "ci/tailwatch.toml").write_text(
        site.config.read_text() + '[sinks.unused]\ntype = "webhook"\nurl = { env = "NOT_SET" }'
    )
    edited = rule("edited", "alice", 2, 'alert.severity = "critical"')
    (proposed / "a.toml").write_text(steady + edited + rule("new-name", "alice", 9) + rule("added", "ops", 7))

    def diff(principal, *flags):
        return run("diff", "-c", config, "--url", site.urls[0], "--token", f"{principal}-token", *flags)

    text = diff("ops")
    lines = text.out.splitlines()
    assert text.status == 1
    assert lines[-1] == (
        "1 added, 1 changed, 1 renamed, 1 removed, 1 subscription unchanged; "
        "would fire 4, resolve 2 and keep 1"
    )
    assert "~ edited, as alice: changed query, alert.severity" in lines
    assert "               severity: warning -> critical" in lines

    own = diff("alice", "--json")
    answer = msgspec.json.decode(own.out, type=Diff)
    assert own.status == 4 and "theirs" not in own.out
    assert [(each.name, counts(each)) for each in answer.subscriptions] == [
        ("edited", (1, 0, 1)),
        ("new-name", (1, 1, 0)),
    ]
    assert [(each.name, each.code) for each in answer.not_compared] == [("added", "permission_denied")]
    for caller in ("alice", "ops"):
        named = diff(caller, "--principal", "alice")
        assert named.status == 1
        assert named.out.splitlines()[-1].startswith("1 changed, 1 renamed, 1 subscription unchanged;")
    assert diff("ops", "--principal", "alcie").status == 2

    rules.rename(tmp_path / "lost")
    site.until_logged("there is no folder")
    assert len(site.api("alice").ok("GET", "/v1/subscriptions")["subscriptions"]) == 3
    rules.symlink_to(proposed)
    site.until(
        lambda: (
            sorted(each["kind"] for each in site.alerts()[5:] if each["kind"] != "update")
            == ["enter"] * 4 + ["leave"] * 2
        )
    )
    assert diff("ops").status == diff("alice", "--principal", "alice").status == 0

    config.write_text(config.read_text().replace('"alerts.jsonl"', '"alerts.jsonl"\nlabels.site = "eu"'))
    (tmp_path / "ci/policy.toml").write_text(
        site.policy.read_text().replace('workspace = "prod"', 'workspace = "x"')
    )
    answer = json.loads(diff("ops", "--json").out)
    assert {tuple(each["changed"]) for each in answer["subscriptions"]} == {("sinks.file.labels",)}
    assert [(each["principal"], each["code"]) for each in answer["notCompared"]] == [
        ("alice", "grants_changed")
    ]


def test_the_client_asks_again_for_what_ran_out_of_time_while_that_gets_further():
    class Server:
        """Has time for one subscription in each request, and never enough for `d`."""

        def call(self, request, _):
            names = json.loads(request.body).get("only") or list("abcd")
            late = [name for name in names if name != names[0] or name == "d"]
            entries = [
                SubscriptionDiff(name, None, "added", None, [], notes=[name] * (name not in late))
                for name in names
            ]
            return Diff(entries, 0, [NotCompared(name, None, "out_of_time", "") for name in late])

    diff = Rules(Server()).diff({})

    assert [each.notes for each in diff.subscriptions] == [["a"], ["b"], ["c"], []]
    assert [each.name for each in diff.not_compared] == ["d"]

import pytest


def test_the_example_configuration_is_valid(run):
    outcome = run("check", "--config", "tailwatch.toml")

    assert outcome.status == 0
    assert outcome.out.splitlines() == [
        "failed-clusters: view, as sam, to alerts",
        "host-deletes: window, as pat, to alerts, audit",
        "moves: filter, as ops, to audit",
        "tailwatch.toml is valid, with 3 subscriptions",
    ]


def test_the_example_configuration_gives_its_alerts(run):
    outcome = run("query", "events.jsonl", "--subscriptions", "tailwatch.toml", "--policy", "policy.toml")

    assert [(each["subscription"], each["kind"], each["row"]) for each in outcome.deliveries] == [
        ("failed-clusters", "enter", {"cluster": "us-1"}),
        ("failed-clusters", "enter", {"cluster": "dev-1"}),
        ("moves", "row", {"id": "db-1", "was": "staging", "now": "prod"}),
        ("failed-clusters", "leave", {"cluster": "us-1"}),
        ("host-deletes", "row", {"deleted": 3}),
    ]


def test_every_faulty_subscription_is_reported(run, examples):
    config = examples / "tailwatch.toml"
    config.write_text(config.read_text().replace('"sam"', '"eve"').replace("previous.", "before."))

    outcome = run("check", "-c", config)

    assert (outcome.status, outcome.out) == (2, "host-deletes: window, as pat, to alerts, audit\n")
    assert outcome.err.startswith("permission_denied: subscription failed-clusters: the policy has no ")
    assert outcome.last["error"]["message"].startswith("subscription moves: there is no field before.")


@pytest.mark.parametrize(
    ("line", "words"), [('policy = "policy.toml"', "there is no policy"), ('principal = "sam"', "needs a")]
)
def test_a_policy_and_principals_go_together(run, examples, line, words):
    config = examples / "tailwatch.toml"
    config.write_text(config.read_text().replace(line, ""))

    error = run("check", "-c", config).last["error"]

    assert error["code"] == "permission_denied" and words in error["message"]


def test_a_memory_budget_that_a_worker_would_refuse(run, monkeypatch):
    monkeypatch.setenv("TAILWATCH_MEMORY", "10MiB")
    outcome = run("check", "--config", "tailwatch.toml")
    assert outcome.status == 2
    assert "too little for shards = 4" in outcome.err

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


SECRETS = """
[kafka.sasl]
username = "u"
[kafka.tls]
cert_file = "tls/cert.pem"
key_file = "tls/key.pem"
[sinks.hook]
type = "webhook"
url = { env = "HOOK_URL" }
secret = { file = "secrets/hook" }
headers.Authorization = { env = "EMPTY_IN_CI" }
[sinks.chat]
type = "apprise"
urls = { env = "CHAT_URL" }
[[keyring.keys]]
id = "a"
secret = { env = "KEY" }
[sources.rows]
format = "debezium"
type = "row"
topic = "rows"
registry = { env = "REGISTRY" }
"""


def test_absent_secrets_are_listed_and_everything_else_is_checked(run, examples, monkeypatch):
    config = examples / "tailwatch.toml"
    config.write_text(text := config.read_text() + SECRETS)
    monkeypatch.setenv("EMPTY_IN_CI", "")

    outcome = run("check")

    lines = outcome.out.splitlines()
    assert outcome.status == 0
    assert lines[-1].endswith("3 subscriptions, apart from 9 secrets that a start will need")
    assert "not checked: sinks.hook.url: the variable HOOK_URL is not set" in lines
    assert "not checked: kafka.sasl.password: the variable TAILWATCH_KAFKA_SASL_PASSWORD is not set" in lines
    assert run("test", "tailwatch.test.toml").status == 0
    for strict in (run("check", "--require-secrets"), run("serve")):
        assert strict.status == 2 and "the variable HOOK_URL is not set" in strict.err

    config.write_text(text.replace('secret = { file = "secrets/hook" }', ""))
    left_out = run("check")
    assert left_out.status == 0
    assert "not checked: sinks.hook.secret: the variable TAILWATCH_SINKS_HOOK_SECRET is" in left_out.out

    for old, new in [("secret = { file", "secrte = { file"), ("previous.", "before."), ('u"', 'u"\nx=1')]:
        config.write_text(text.replace(old, new))
        assert run("check").status == 2
    config.write_text(text)
    monkeypatch.setenv("HOOK_URL", "no URL")
    assert "sinks.hook.url: write a URL" in run("check").err

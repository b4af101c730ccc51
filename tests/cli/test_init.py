import json
import re
import stat
import subprocess
import tomllib
from contextlib import closing
from uuid import uuid4

import pytest
from jsonschema import validate

from tests.cli.command_line import invocations, parse
from tests.support.api import Api
from tests.support.processes import Service, json_lines
from tests.support.programs import program
from tests.support.records import change
from tests.support.topics import Topics

FLAVOURS = {"serve": (), "worker": ("--brokers", "a.test:9092, b.test:9092")}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my alerts"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("host", FLAVOURS)
def test_what_it_writes_is_valid_and_the_next_steps_are_real(run, folder, monkeypatch, host):
    steps = run("init", folder, *FLAVOURS[host]).out.partition("Next:")[2]
    monkeypatch.chdir(folder)

    assert run("check").status == 0
    assert run("test", "tailwatch.test.toml").out.endswith("2 tests, 0 failed\n")
    assert f"cd '{folder}'" in steps and (host,) in [parse(each) for each in invocations(steps)]
    for name in ("tailwatch.toml", "policy.toml", "tailwatch.test.toml"):
        text = (folder / name).read_text()
        schema = folder / re.match(r"#:schema (\S+)\n", text)[1]
        validate(tomllib.loads(text), json.loads(schema.read_text()))


def test_the_settings_in_comments_are_valid_too(run, folder, monkeypatch):
    run("init", folder, *FLAVOURS["worker"])
    config = folder / "tailwatch.toml"
    text, count = re.subn(r"(?m)^# (\w+ = )", r"\1", config.read_text())
    config.write_text(text)
    monkeypatch.setenv("KAFKA_PASSWORD", "x")

    assert (count, run("check", "--config", config).status) == (3, 0)


def test_secrets_are_fresh_private_unprinted_and_kept_out_of_git(run, folder, tmp_path):
    printed = run("init", folder).out
    run("init", tmp_path / "other")
    subprocess.run([program("git"), "init", "--quiet", folder], check=True)

    paths = [path for each in (folder, tmp_path / "other") for path in each.glob("secrets/[!.]*")]
    secrets = {path.read_text().strip() for path in paths}
    assert len(secrets) == 6 and all(re.fullmatch("[0-9a-f]{64}", each) for each in secrets)
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    assert stat.S_IMODE((folder / "secrets").stat().st_mode) == 0o700
    added = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True)
    public = printed + "".join((folder / name).read_text() for name in added.split())
    assert "policy.toml" in added and not [each for each in secrets if each in public]


@pytest.mark.parametrize("name", ["tailwatch.toml", "policy.toml", "secrets/alice.token"])
def test_it_writes_nothing_if_one_file_is_there(run, folder, name):
    (folder / name).parent.mkdir(parents=True)
    (folder / name).write_text("mine")

    outcome = run("init", folder)

    assert (outcome.status, contents(folder)) == (2, {name: b"mine"})
    assert f"{name} exists" in outcome.err and "--force" in outcome.err


def test_force_renews_the_tokens_but_keeps_the_key_and_follows_no_link(run, folder, tmp_path):
    run("init", folder)
    (folder / ".gitignore").write_text("mine")
    (folder / "secrets/alice.token").chmod(0o666)
    (tmp_path / "elsewhere").write_text("not ours")
    (folder / "secrets/ops.token").unlink()
    (folder / "secrets/ops.token").symlink_to(tmp_path / "elsewhere")
    before = contents(folder)

    assert run("init", folder, "--force").status == 0

    changed = {name for name, text in contents(folder).items() if text != before.get(name)}
    assert changed == {"policy.toml", "secrets/alice.token", "secrets/ops.token"}
    assert (tmp_path / "elsewhere").read_text() == "not ours"
    assert stat.S_IMODE((folder / "secrets/alice.token").stat().st_mode) == 0o600


def test_a_failure_half_way_changes_nothing(run, folder):
    (folder / "schemas/test.schema.json").mkdir(parents=True)
    (folder / "tailwatch.toml").write_text("mine")

    assert run("init", folder, "--force").status == 2
    assert contents(folder) == {"tailwatch.toml": b"mine"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["new", "--brokers", "kafka://a:1"], 'write an address as "host:port"'),
        (["new", "--brokers", ""], "--brokers"),
        (["events.jsonl"], "Not a directory"),
    ],
)
def test_a_bad_argument_is_refused(run, examples, arguments, words):
    outcome = run("init", *arguments)

    assert (outcome.status, (examples / "new").exists()) == (2, False) and words in outcome.err


def test_without_a_configuration_a_command_points_to_init(run, examples):
    (examples / "tailwatch.toml").unlink()

    assert "`tailwatch init` writes one" in run("serve").err


@pytest.mark.kafka
def test_the_worker_that_it_configures_raises_the_alert(run, folder, broker):
    """The tutorial's test does the same for `serve`."""
    run("init", folder, "--brokers", broker.address)
    name, alerts = f"t{uuid4().hex[:12]}", folder / "alerts.jsonl"
    own = {"KAFKA_PREFIX": name, "KAFKA_SOURCE_TOPICS": f"{name}-outbox", "HTTP_LISTEN": "127.0.0.1:0"}
    with closing(Topics(broker.address)) as topics:
        topics.create(f"{name}-outbox")
        worker = Service(["worker"], folder / "log", **{f"TAILWATCH_{key}": own[key] for key in own})
        try:
            url = worker.until(lambda: re.search(r"listening on (\S+)", worker.log))[1]
            alice = Api(url, (folder / "secrets/alice.token").read_text().strip())
            worker.until(lambda: alice.request("GET", "/v1/subscriptions/failed-clusters").status == 200)
            topics.send(f"{name}-outbox", [change("eu-1", {"cluster_status": "FAILED"}, workspace="prod-eu")])
            worker.until(lambda: alerts.exists() and alerts.read_text().endswith("\n"))
        finally:
            worker.kill()

    assert [each["alert"]["summary"] for each in json_lines(alerts.read_text())] == ["eu-1 has failed"]

"""`tailwatch resume describe`, on event files."""

import json

import pytest

from tests.resume import layouts
from tests.resume.layouts import UUID, session_event
from tests.support.site import GRANTS, policy_text


@pytest.fixture
def describe(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CODEX_HOME", raising=False)
    events = [session_event("s1", "e1", native=UUID), session_event("s1", "e2", workspace=None, turn="t2")]
    (tmp_path / "sessions.jsonl").write_bytes(b"".join(each.value + b"\n" for each in events))
    (tmp_path / "grants.toml").write_text(policy_text(GRANTS))
    return lambda *flags: run("resume", "describe", "s1", "sessions.jsonl", *flags)


def test_it_looks_under_the_default_root_or_the_one_given(describe, tmp_path):
    layouts.codex(tmp_path / ".codex")
    outcome = describe("--event", "e2", "--format", "text")
    assert outcome.status == 0
    assert f"cd '/srv/my app' && codex resume {UUID}\n" in outcome.out
    assert json.loads(describe("--root", "codex=~/elsewhere").out)["commands"] == {}
    layouts.codex(tmp_path / "elsewhere")
    assert json.loads(describe("--root", "codex=~/elsewhere").out)["commands"]


def test_a_policy_applies(describe):
    assert describe("--event", "e2", "--policy", "grants.toml", "--as", "alice").status == 0
    outcome = describe("--policy", "grants.toml", "--as", "bob")
    assert (outcome.status, outcome.out, outcome.last["error"]["code"]) == (2, "", "not_found")


def test_a_rejected_record_is_reported_and_the_rest_is_used(describe, tmp_path):
    (tmp_path / "broken.jsonl").write_text("{nonsense\n")
    outcome = describe("broken.jsonl")
    assert (outcome.status, json.loads(outcome.out)["nativeSessionId"]) == (1, UUID)
    assert "rejected" in outcome.err


@pytest.mark.parametrize(
    "flags",
    [
        "--root codex",
        "--root pi=x",
        "--root codex=a --root codex-cli=b",
        "--url x",
        "--token x",
        "absent.jsonl",
    ],
)
def test_refused_flags(describe, flags):
    outcome = describe(*flags.split())
    assert (outcome.status, outcome.last["error"]["code"]) == (2, "invalid_parameter")

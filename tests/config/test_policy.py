import pytest

from tailwatch.config.policy import Policy
from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.basics.errors import TailwatchError


@pytest.fixture
def policy(tmp_path):
    def policy(text):
        (tmp_path / "policy.toml").write_text(text)
        return Policy.load(tmp_path / "policy.toml")

    return policy


def test_each_principal_gets_its_grants(policy):
    loaded = policy("""
        [workspaces]
        prod-eu = "prod"
        8 = 7
        [principals.alice]
        grants = [{ workspace = "prod", types = "host" }, { workspace = 7 }]
        insights = { read = ["security"], write = [], review = [] }
        [principals.ops]
        all = true
        [principals.nobody]
    """)

    assert loaded.grants("alice").workspaces == {"prod": {"host"}, "prod-eu": {"host"}, "7": None, "8": None}
    assert loaded.grants("ops") == EVERYTHING
    assert not loaded.grants("nobody").allow("prod", "host")


def test_an_unknown_principal_is_denied(policy):
    with pytest.raises(TailwatchError, match="did you mean alice") as refused:
        policy("[principals.alice]").grants("Alice")
    assert refused.value.code == "permission_denied"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('principals.a.grants = [{ workspace = "w", type = "host" }]', "grants[0].type; did you mean types?"),
        ('principals.a.grants = [{ types = ["host"] }]', "principals.a.grants[0].workspace is missing"),
        ('principals.a.grants = ["prod"]', "principals.a.grants[0]: input should be a table"),
        ('principals.a.all = "false"', "principals.a.all: input should be a valid boolean"),
        ("principal.a.all = true", "unknown key principal; did you mean principals?"),
        ('workspaces.a = "a"', "policy.toml: the workspaces form a cycle: a -> a"),
    ],
)
def test_a_slip_is_refused_and_never_widens_a_grant(policy, text, words):
    with pytest.raises(TailwatchError) as refused:
        policy(text)
    assert refused.value.code == "invalid_parameter" and words in refused.value.message

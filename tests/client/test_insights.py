"""`Client.insights` and `tailwatch insights`."""

import json
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from tailwatch.cli.flags.insights import app
from tailwatch.client import ApiError, Client, Producer, Proposal, Skill, SourceQuery, Subject, transport
from tailwatch.client.errors import unreachable
from tests.support.insight_site import RIGHTS, client_of, new_event, proposal
from tests.support.processes import json_lines, tailwatch
from tests.support.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site"))) as site:
        site.set_grants(**RIGHTS)
        yield site.start()


@pytest.fixture(scope="module")
def event(site):
    return new_event(site)


@pytest.fixture
def insights(site):
    return client_of(site, "alice").insights


@pytest.fixture
def run(site):
    def run(*flags, who="alice", stdin=b""):
        return tailwatch(
            "insights", *flags, "--url", site.urls[0], stdin=stdin, TAILWATCH_TOKEN=f"{who}-token"
        )

    return run


@pytest.fixture
def lose_an_answer(monkeypatch):
    """The next request takes effect, but its answer never arrives."""
    read = transport._read

    def lose(url, response):
        monkeypatch.setattr(transport, "_read", read)
        response.close()
        raise unreachable(url, "the answer was cut short")

    return lambda: monkeypatch.setattr(transport, "_read", lose)


def printed(done):
    assert (done.returncode, done.stderr) == (0, b"")
    return json_lines(done.stdout)


def refused(done):
    assert (done.returncode, done.stdout) == (2, b"")
    return json.loads(done.stderr.splitlines()[-1])["error"]["code"]


def test_a_typed_proposal_whose_answer_is_lost_is_made_once(insights, event, mine, lose_an_answer):
    typed = Proposal(
        namespace="security",
        kind=mine,
        subject=Subject("host", "a"),
        statement="It is gone.",
        confidence=1,
        evidence_event_ids=[event],
        source_query=SourceQuery("abc"),
        producer=Producer(Skill("triage", "1"), "none"),
    )
    lose_an_answer()
    made = insights.propose(typed)
    assert (made.subject, made.producer) == (typed.subject, typed.producer)
    assert list(insights.context(kind=mine, status="all")) == [made]


def test_a_transition_whose_answer_is_lost_is_not_sent_again(insights, event, mine, lose_an_answer):
    made = insights.propose(proposal(mine, event))
    lose_an_answer()
    with pytest.raises(ApiError, match="unavailable"):
        insights.transition(made.insight_id, "confirmed", expected_revision=1)
    assert [each.status for each in insights.history(made.insight_id)] == ["proposed", "confirmed"]


def test_context_follows_pages_and_filters(insights, event, mine):
    made = [
        insights.propose(proposal(mine, event, subject={"type": "a&b", "id": f"é {n}"})) for n in range(5)
    ]
    wanted = {"kind": mine, "status": ["proposed", "rejected"]}
    assert list(insights.context(page_size=2, evidence_event_id=event, **wanted)) == made[::-1]
    assert list(insights.context(subject_type="a&b", subject_id="é 3", **wanted)) == [made[3]]
    assert list(insights.context(kind=mine)) == []


def test_what_cannot_be_sent_is_refused(site):
    insights = Client(site.urls, "alice-token").insights
    for call in (
        lambda: insights.propose({}, idempotency_key="a\nb"),
        lambda: insights.correct("a", {"supersedes": "b"}),
        lambda: insights.history(""),
    ):
        with pytest.raises(ApiError, match="invalid_parameter"):
            call()


def test_the_commands_take_an_insight_through_its_life(run, event, mine, tmp_path):
    text, file = json.dumps(proposal(mine, event)).encode(), tmp_path / "proposal.json"
    file.write_bytes(text)
    [first] = printed(run("propose", "--idempotency-key", "k", who="agent", stdin=text))
    assert printed(run("propose", file, "--idempotency-key", "k", who="agent")) == [first]
    old = first["insightId"]
    assert refused(run("confirm", old, who="agent")) == "permission_denied"
    assert refused(run("confirm", old, "--expected-revision", 2)) == "invalid_transition"
    [confirmed] = printed(run("confirm", old, "--reason", "checked"))
    assert printed(run("context", "--kind", mine)) == [confirmed]
    [exhibit] = printed(run("evidence", old))
    assert (exhibit["status"], exhibit["event"]["eventId"]) == ("available", event)
    [new] = printed(run("correct", old, file))
    assert new["supersedes"] == old
    assert printed(run("reject", new["insightId"], "--expected-revision", 1))[0]["status"] == "rejected"
    assert printed(run("forget", old))[0]["statement"] is None
    statuses = [each["status"] for each in printed(run("history", old))]
    assert statuses == ["proposed", "confirmed", "superseded", "forgotten"]
    assert refused(run("history", old, who="bob")) == "not_found"


def test_a_faulty_proposal_is_refused(run, tmp_path):
    assert refused(run("propose", stdin=b"[1]")) == "invalid_parameter"
    assert refused(run("propose", tmp_path / "missing")) == "invalid_parameter"
    assert refused(run("propose", stdin=b"{}")) == "invalid_insight"
    assert b"larger than 64 MiB" in run("propose", stdin=b"{}" + b" " * 2**26).stderr


def test_text_stays_text_in_a_table(run, insights, event, mine):
    text = "\x1b[2J[bold]x[/bold] :smile: \u202e\nend"
    made = insights.propose(proposal(mine, event, statement=text, subject={"type": "t", "id": text}))
    table = run("supersede", made.insight_id, "--reason", text, "--format", "table").stdout.decode()
    assert table.count(r"\x1b[2J[bold]x[/bold] :smile: \u202e\nend") == 3
    assert "revision 2, superseded" in table
    assert event in run("evidence", made.insight_id, "--format", "table").stdout.decode()


@pytest.mark.parametrize("name", [each.name or each.callback.__name__ for each in app.registered_commands])
def test_help_has_an_example(name):
    assert f"Example: tailwatch insights {name} " in CliRunner().invoke(app, [name, "--help"]).output


def test_other_commands_do_not_pay_for_these():
    code = "import sys, tailwatch.cli.main; print({'tailwatch.client', 'mcp', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

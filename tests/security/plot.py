"""The insights and agent sessions of every history: some that alice sees, and some in one world alone.

She may read the namespaces `shared`, `read-only` and `sunk`, and see the hosts and sessions of `lab`.
"""

from dataclasses import dataclass, replace
from functools import partial

from tailwatch.pipeline.access.grants import EVERYTHING
from tailwatch.pipeline.sequencing.insights import Author, Propose
from tests.properties import streams
from tests.properties.naive.log import Change

_TIME = streams.START - 9000  # before all else, so that no secret moves the clock
# The last is also the id of an event that she sees.
HIDDEN_EVENTS = ["other-workspace", "other-type", "secret-1", "moved-1", "while-cleared", "open-0"]
SEEN_INSIGHTS = ["plain-0", "read-only-0", "correction-0", "corrected-0"]
_HIDDEN = {
    "by-namespace": {"namespace": "private"},
    "by-workspace": {"evidenceEventIds": ["seen", "other-workspace"]},
    "by-type": {"evidenceEventIds": ["other-type"]},
    "by-session": {"evidenceEventIds": ["secret-1"]},
}
HIDDEN_INSIGHTS = [f"{name}-0" for name in (*_HIDDEN, "by-dependency", "replaced", "forgotten")]


@dataclass(frozen=True)
class Secret:
    """A step that a disguise leaves out."""

    step: object


def proposal(**changed):
    return {
        "namespace": "shared",
        "kind": "finding",
        "subject": {"type": "workspace", "id": "lab"},
        "statement": "something happened",
        "confidence": 0.5,
        "evidenceEventIds": ["seen"],
        "sourceQuery": {"queryHash": "q"},
        "producer": {"skill": {"name": "s", "version": "1"}, "redactionPolicyHash": "r"},
        "allowInsightDependencies": True,
    } | changed


def move(status, revision=1, reason=None):
    return {"status": status, "expectedRevision": revision, "reason": reason}


def opening(act):
    """The steps with which an act begins."""
    insights = [Secret(partial(_hide, act)), partial(_publish, act)]
    if act:
        return insights + [Secret(_aggregate)] * (act == 1)
    return [
        _resource("seen", "lab", "host"),
        Secret(_resource("other-workspace", "vault", "host")),
        Secret(_resource("other-type", "lab", "k8s_cluster")),
        Secret(replace(_session("twin", 0, "vault"), event_id="open-0")),
        _session("open", 0, "lab"),
        Secret(_take_over),
        Secret(_session("secret", 1, "vault")),
        _session("moved", 0, None),
        Secret(_session("moved", 1, None)),
        _session("moved", 2, "lab"),
        _resource("cleared", "lab", "host"),
        replace(_resource("cleared", "", "host"), event_id="clearing"),
        Secret(replace(_resource("cleared", None, "host"), event_id="while-cleared")),
        Secret(replace(_session("secret", 2, "vault"), event_id="open-0")),
        *insights,
    ]


def _resource(name, workspace, kind):
    return Change(name, "updated", _TIME, _TIME, {"id": name, "type": kind, "workspace_id": workspace})


def _session(name, number, workspace):
    session = {"sessionId": name, "runId": "r", "turnId": f"t{number}", "toolCallId": None, "payload": {}}
    session["provenance"] = {"runtime": "codex"}
    reported = {"id": f"session:{name}", "type": "agent_session", "workspace_id": workspace}
    return Change(f"{name}-{number}", "updated", _TIME, _TIME, reported, session, "tool.started")


async def _take_over(world):
    """Another tenant uses the id of her session, once with the id of its event too."""
    records = [streams.record_of(_session("open", number, "vault")) for number in (0, 1)]
    assert len(await world.host.ingest(records)) == 2


async def _confirmed(world, key, **changed):
    ops = world.reader("ops")
    made = (await ops.ask("insights.append", proposal(**changed), key=key))["insightId"]
    assert (await ops.ask("insights.transition", move("confirmed"), made))["revision"] == 2
    return made


async def _hide(act, world):
    made = [await _confirmed(world, f"{name}-{act}", **changed) for name, changed in _HIDDEN.items()]
    await _confirmed(world, f"by-dependency-{act}", dependsOn=[made[act]])
    await _confirmed(world, f"replaced-{act}", namespace="private")
    forgotten = await _confirmed(world, f"forgotten-{act}", namespace="private")
    await world.reader("ops").ask("insights.forget", name=forgotten)


async def _publish(act, world):
    """Where there are secrets, one of these replaces a hidden insight, and a hidden one replaces another."""
    ops, replaced = world.reader("ops"), world.insight_id(f"replaced-{act}")
    has_secrets = "revisions" in await ops.ask("insights.history", name=replaced)
    await _confirmed(world, f"plain-{act}")
    await _confirmed(world, f"read-only-{act}", namespace="read-only")
    await _confirmed(world, f"correction-{act}", supersedes=replaced if has_secrets else None)
    corrected = await _confirmed(world, f"corrected-{act}")
    # Two corrections wait for her review. She may not see the rival of one, nor what the other corrects.
    await _waiting(world, f"contested-{act}", corrected)
    await _waiting(world, f"waiting-{act}", world.insight_id(f"by-namespace-{act}") if has_secrets else None)
    if has_secrets:
        await _confirmed(world, f"hidden-correction-{act}", namespace="private", supersedes=corrected)
    else:
        await ops.ask("insights.transition", move("superseded", 2, "corrected"), corrected)
    for key in (f"contested-{act}", f"waiting-{act}"):
        await world.reader("alice").ask("insights.transition", move("confirmed"), world.insight_id(key))


async def _waiting(world, key, supersedes):
    """A proposal by a writer who has no review right."""
    author = Author({"type": "agent", "id": "writer"}, EVERYTHING, frozenset("*"), frozenset())
    body = proposal(supersedes=supersedes, dependsOn=[])
    await world.host.execute(Propose(key, author, world.insight_id(key), body))


async def _aggregate(world):
    """Alice sees the evidence of these insights, but not all that the neighbour's queries read."""
    queries = [
        'from events | where eventId = "seen" | window 1s grace 0s | summarize count() as n',
        'from events | match eventId = "seen" then not eventId = "never" within 1s grace 0s',
    ]
    for number, query in enumerate(queries):
        await world.reader("neighbour").sink({"query": query}, f"sunk{number}")

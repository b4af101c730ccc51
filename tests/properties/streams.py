"""Random streams over a small world, so that keys collide and times fall right on the boundaries."""

import json

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.decoding.records import PlainRecord
from tests.properties.naive.log import Change
from tests.properties.naive.values import Time, written

START = 1_778_770_800_000
LONGER_THAN_ANY_QUERY_WAITS = 120_000
WORKSPACES = ["prod", "dev", "edge"]
TYPES = ["host", "k8s_cluster"]
IDS = ["h1", "h10", "h2", "é", "h1\0"]
# A Kessel resource may have the id of an agent session, and is still a different resource.
CLASHING_IDS = [*IDS[:-1], "session:s1"]
STATUSES = ["READY", "FAILED", "OFFLINE"]
SESSION_EVENT_TYPES = ["tool.started", "tool.completed"]

NUMBERS = [0, 1, 1.0, -1, 2.5, 0.1, -0.0, 1e16, 2**53 + 1, 2**64, -(10**30), 1.5e308, 5e-324]
STRINGS = ["", "a", "A", "ab", "a\0", "1", "-2.5e1", "01", "É", "\uffff", "\U0001f600", "READY"]
VERSIONS = ["1.2", "v1.2.0", "1.10.0+b", "1.2.0-rc.1", "1.2.0-rc.10", "1.2.0-2", "1.2.0.1", "1.x"]
VERSIONS += ["1.2+", "1.2.0-el9_0", "1.2.0-el9.0", "1.2.0-el10"]
TIMES = ["2026-05-14T15:00:05Z", "2026-05-14T17:00:05.0009+02:00", "2026-05-14T15:01:00.5Z", "2026-05-14"]
CONTAINERS = [[], [1], [1.0], [True], [None], ["a", 2], {}, {"x": 1}, {"x": True}, [[1], {"x": "a"}]]
ANYTHING = [None, True, False, *NUMBERS, *STRINGS, *CONTAINERS]


def random_stream(rng, length=40, ids=IDS):
    """Changes, some of them late, early or repeated, and times to tick at."""
    stream, changes, clock = [], [], START
    ids = rng.sample(ids, rng.randint(2, len(ids)))
    for number in range(length):
        clock += rng.choices([0, 1000, 2000, 5000, 30_000], [6, 8, 3, 2, 0.4])[0]
        arrival = clock + rng.choices([0, 1, -1, -3000], [12, 1, 1, 1])[0]
        time = clock + rng.choices([0, -1, -1000, -4000, -12_000, -60_000, 5000], [12, 1, 3, 2, 1, 1, 1])[0]
        roll = rng.random()
        if roll < 0.1:
            stream.append(arrival)
        elif roll < 0.14 and changes:
            stream.append(rng.choice(changes))
        else:
            make = _session_change if roll < 0.24 else _kessel_change
            changes.append(make(rng, f"e{number}", rng.choice(ids), time, arrival))
            stream.append(changes[-1])
    return stream


def after_everything(stream):
    """A time by which every window, pattern and `for` is over."""
    return (
        max(item if isinstance(item, int) else item.arrival for item in stream) + LONGER_THAN_ANY_QUERY_WAITS
    )


def random_data(rng):
    data = {
        "n": rng.randint(0, 4),
        "status": rng.choice(STATUSES),
        "f": rng.choice(NUMBERS),
        "x": rng.choice(ANYTHING),
        "y": rng.choice(ANYTHING),
        "list": rng.sample(ANYTHING, rng.randint(0, 3)),
        "v": rng.choice(VERSIONS),
        "t": rng.choice(TIMES),
        "a b": rng.random() < 0.5,
    }
    return {name: value for name, value in data.items() if rng.random() < 0.9}


def random_grants(rng):
    """In the naive evaluator's form, where None is everything."""
    return None if rng.random() < 0.4 else restricted_grants(rng)


def restricted_grants(rng):
    choices = [None, None, None, ["host"], ["k8s_cluster", "agent_session"]]
    return {workspace: rng.choice(choices) for workspace in rng.sample(WORKSPACES, rng.choice([1, 2, 2, 3]))}


def product_grants(grants):
    if grants is None:
        return EVERYTHING
    return Grants(workspaces={name: types and frozenset(types) for name, types in grants.items()})


def record_of(change):
    reported, time = written(change.reported), written(Time(change.time))
    if session := change.session:
        value = {
            "schemaVersion": "1.0",
            "eventId": change.event_id,
            "type": change.session_event_type,
            "sessionId": session["sessionId"],
            "timestamp": time,
            "source": {"adapter": session["provenance"]["runtime"]},
            "correlation": {name: session[name] for name in ("runId", "turnId", "toolCallId")},
            "payload": session["payload"],
            "workspaceId": reported.get("workspace_id"),
        }
    elif "type" not in reported:
        headers = [("id", change.event_id.encode()), ("operation", b"deleted")]
        return PlainRecord(b"{}", reported["id"].encode(), headers, change.arrival)
    else:
        metadata = {name: item for name, item in reported.items() if name not in ("type", "data")}
        value = {
            "type": f"redhat.inventory.resources.{reported['type']}.{change.operation}",
            "id": change.event_id,
            "time": time,
            "data": {"metadata": metadata, "resource_data": reported.get("data")},
        }
    return PlainRecord(json.dumps(value).encode(), timestamp=change.arrival)


def _kessel_change(rng, event_id, resource_id, time, arrival):
    operation = rng.choices(["created", "updated", "deleted"], [2, 6, 1.3])[0]
    if operation == "deleted" and rng.random() < 0.5:
        # A real delete has no envelope.
        return Change(event_id, operation, arrival, arrival, {"id": resource_id})
    reported = {"id": resource_id, "type": rng.choices(TYPES, [4, 1])[0]}
    if operation != "deleted":
        optional = [
            (0.7, "workspace_id", rng.choices([*WORKSPACES, ""], [3, 2, 1, 0.4])[0]),
            (0.9, "data", random_data(rng)),
            (0.3, "labels", {"team": rng.choice(STRINGS)}),
            (0.6, "updated_at", Time(time - rng.choice([0, 1, 2000]))),
        ]
        reported |= {name: value for chance, name, value in optional if rng.random() < chance}
    return Change(event_id, operation, time, arrival, reported)


def _session_change(rng, event_id, _, time, arrival):
    session = {
        "sessionId": rng.choice(["s1", "s2"]),
        "runId": "r1",
        "turnId": None,
        "toolCallId": rng.choice(["c1", "c2", None]),
        "provenance": {"runtime": "codex"},
        "payload": rng.choice([random_data(rng), rng.choice(ANYTHING)]),
    }
    reported = {"id": f"session:{session['sessionId']}", "type": "agent_session"}
    if rng.random() < 0.7:
        reported["workspace_id"] = rng.choice(WORKSPACES)
    return Change(event_id, "updated", time, arrival, reported, session, rng.choice(SESSION_EVENT_TYPES))

"""A made-up agent session: its events, and the transcript that makes it resumable."""

import json
from pathlib import Path

from tailwatch.pipeline.basics.times import SECOND, format_time
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.log.entries import JsonObject

_NATIVE_ID = "5b0f3c1e-7a42-4d6b-9c58-2e91d04a7f36"
_STEPS: tuple[tuple[str, str | None, JsonObject], ...] = (
    ("session.started", None, {}),
    ("tool.started", "t1", {"command": "oc get nodes"}),
    ("approval.resolved", "t1", {"decision": "allow"}),
    ("tool.completed", "t1", {"exitCode": 0}),
    ("tool.started", "t2", {"command": "oc delete pod etcd-1"}),
    ("tool.completed", "t2", {"exitCode": 0}),
)


def session_records(now: int) -> list[PlainRecord]:
    records = []
    for number, (kind, call, payload) in enumerate(_STEPS):
        time = now - (len(_STEPS) - number) * SECOND
        event = {
            "schemaVersion": "1.0",
            "eventId": f"mend-etcd-{number + 1}",
            "type": kind,
            "timestamp": format_time(time),
            "sessionId": "mend-etcd",
            "workspaceId": "prod-eu",
            "source": {"adapter": "claude-code"},
            "correlation": {
                "agentSessionId": _NATIVE_ID,
                "runId": "r1",
                "turnId": "turn-1",
                "toolCallId": call,
            },
            "payload": payload,
        }
        records.append(PlainRecord(json.dumps(event).encode(), timestamp=time))
    return records


def write_transcript(root: Path) -> None:
    project = root / "projects" / "-srv-runbooks"
    project.mkdir(parents=True)
    (project / f"{_NATIVE_ID}.jsonl").write_text(json.dumps({"type": "user", "cwd": "/srv/runbooks"}) + "\n")

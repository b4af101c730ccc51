"""Session files as each runtime lays them out; docs/guides/agents.md names the sources."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import cramjam

from tailwatch.pipeline.decoding.records import PlainRecord

UUID = "0199a213-81c0-7800-8aa1-bbab2a035a53"
OTHER = "0199a213-0000-7000-8000-000000000000"
SES = "ses_3f1c9a7e2ffeQk8XbN4tLw"
CWD = "/srv/my app"
ROLLOUT = f"rollout-2026-05-14T15-30-00-{UUID}"
_META = {"type": "session_meta", "payload": {"id": UUID, "cwd": CWD}}
CHAT = {"sessionId": UUID, "projectHash": sha256(CWD.encode()).hexdigest()}
CHAT_NAME = f"session-2026-05-14T15-30-{UUID[:8]}"
SPEECH = {"id": "m1", "type": "user", "content": [{"text": "hello"}]}


def write(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def claude(root, **more):
    message = {"type": "user", "sessionId": UUID, "cwd": CWD, "isSidechain": False} | more
    return write(root / f"projects/-srv-my-app/{UUID}.jsonl", {"type": "summary", "summary": "x"}, message)


def codex(root):
    return write(root / f"sessions/2026/05/14/{ROLLOUT}.jsonl", _META)


def codex_reverted(root):
    return write(root / f"sessions/2026/05/14/{ROLLOUT}_{OTHER}.jsonl", _META)


def codex_compressed(root):
    path = codex(root)
    path.write_bytes(bytes(cramjam.zstd.compress(path.read_bytes())))
    return path.rename(f"{path}.zst")


def codex_archived(root):
    return write(root / f"archived_sessions/{ROLLOUT}.jsonl", _META)


def gemini(root, first=CHAT, then=SPEECH):
    path = write(root / f"tmp/my-app/chats/{CHAT_NAME}.jsonl", first, then)
    (root / "tmp/my-app/.project_root").write_text(CWD)
    return path


def gemini_hashed(root):
    write(root / "projects.json", {"projects": {"/elsewhere": "elsewhere", CWD: "my-app"}})
    path = write(root / f"tmp/{CHAT['projectHash']}/chats/{CHAT_NAME}.json")
    path.write_text(json.dumps(CHAT | {"messages": [SPEECH]}, indent=2))
    return path


def open_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("pragma journal_mode = wal")
    database.execute("create table session (id text primary key, project_id text, directory text)")
    return database


def opencode(root, name="opencode.db"):
    with closing(open_database(root / name)) as database:
        database.execute("insert into session values (?, 'p', ?)", (SES, CWD))
    return root / name


def opencode_channel(root):
    return opencode(root, "opencode-dev.db")


def opencode_json(root):
    return write(root / f"storage/session/global/{SES}.json", {"id": SES, "directory": CWD})


def session_event(session, event, workspace="prod", native=None, turn="t1", runtime="codex"):
    body = {
        "schemaVersion": "1.0",
        "eventId": event,
        "type": "tool.started",
        "sessionId": session,
        "timestamp": "2026-05-14T15:30:00Z",
        "source": {"adapter": runtime},
        "correlation": {"agentSessionId": native, "runId": "r1", "turnId": turn},
        "payload": {},
        "workspaceId": workspace,
    }
    return PlainRecord(json.dumps(body).encode())

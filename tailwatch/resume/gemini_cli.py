"""Gemini CLI: `tmp/<project>/chats/session-<time>-<start of the id>.jsonl`, formerly `.json`."""

from hashlib import sha256
from itertools import chain
from pathlib import Path

from msgspec import Struct, field

from tailwatch.resume.adapter import UUID, Adapter, Found
from tailwatch.resume.root import Root


class _Record(Struct, rename="camel"):
    """A whole conversation, its first line, a message, or an update."""

    session_id: str | None = None
    kind: str | None = None
    type: str | None = None
    messages: list["_Record"] = []
    update: "_Record | None" = field(name="$set", default=None)

    def has_speech(self) -> bool:
        messages = (self, *self.messages, *(self.update.messages if self.update else ()))
        return any(message.type in ("user", "gemini") for message in messages)


class _Registry(Struct):
    projects: dict[str, str]


def _find(root: Root, session: str) -> Found | None:
    endings = (f"-{session[:8]}.jsonl", f"-{session[:8]}.json")
    found = None
    for project in root.folders(root.path / "tmp"):
        chats = project / "chats"
        names = (name for name in root.names(chats) if name.startswith("session-") and name.endswith(endings))
        if any(_holds(root, chats / name, session) for name in names):
            found = Found(_directory_of(root, project))
            if found.cwd:  # else there may be a copy in a folder that does name its project
                break
    return found


def _holds(root: Root, path: Path, session: str) -> bool:
    """Whether the file holds this session. Gemini CLI resumes no subagent's session, and no empty one."""
    records = root.records(path, _Record) if path.suffix == ".jsonl" else iter([root.document(path, _Record)])
    first = next(records, None)
    if first is None or first.session_id != session or first.kind == "subagent":
        return False
    return any(record and record.has_speech() for record in chain([first], records))


def _directory_of(root: Root, project: Path) -> str | None:
    if marked := root.text(project / ".project_root").strip():
        return marked
    registry = root.document(root.path / "projects.json", _Registry)
    for directory, short_name in registry.projects.items() if registry else ():
        # Older releases named the folder by the hash of the directory.
        if project.name in (short_name, sha256(directory.encode()).hexdigest()):
            return directory
    return None


ADAPTER = Adapter(
    name="gemini-cli",
    title="Gemini CLI",
    short_name="gemini",
    ids=UUID,  # `--resume` would take a number or "latest" for some other session
    default_root=lambda variables, home: Path(variables.get("GEMINI_CLI_HOME") or home) / ".gemini",
    find=_find,
    resume=lambda session: ["gemini", "--resume", session],
    fork=None,
)

"""Claude Code: `projects/<project>/<id>.jsonl`."""

from pathlib import Path

from msgspec import Struct

from tailwatch.resume.adapter import UUID, Adapter, Found
from tailwatch.resume.root import Root


class _Line(Struct, rename="camel"):
    type: str | None = None
    cwd: str | None = None
    is_sidechain: bool = False


def _find(root: Root, session: str) -> Found | None:
    # A project's folder name is a lossy form of its path, so the directory is read from the transcript.
    for project in root.folders(root.path / "projects"):
        for name in root.names(project):
            if name != f"{session}.jsonl":
                continue
            for line in root.records(project / name, _Line):
                # A file with only titles, or only a subagent's messages, is no conversation.
                if line.type in ("user", "assistant") and not line.is_sidechain:
                    return Found(line.cwd)
    return None


ADAPTER = Adapter(
    name="claude-code",
    title="Claude Code",
    short_name="claude",
    ids=UUID,
    default_root=lambda variables, home: Path(variables.get("CLAUDE_CONFIG_DIR") or home / ".claude"),
    find=_find,
    resume=lambda session: ["claude", "--resume", session],
    fork=lambda session: ["claude", "--resume", session, "--fork-session"],
)

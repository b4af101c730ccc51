"""Codex: `sessions/YYYY/MM/DD/rollout-<time>-<id>.jsonl`, or the same name under `archived_sessions`."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from tailwatch.resume.adapter import UUID, Adapter, Found
from tailwatch.resume.root import NotResumableError, Root

# A thread that was reverted has a second id after an underscore, and an idle one may be compressed.
_ROLLOUT = re.compile(r"rollout-[0-9T-]{19}-(?P<thread>[0-9a-f-]{36})(_[0-9a-f-]{36})?\.jsonl(\.zst)?")
_DATE_LEVELS = 3


class _Meta(Struct):
    cwd: str | None = None


class _Line(Struct):
    payload: _Meta | None = None


def _find(root: Root, session: str) -> Found | None:
    for path in _rollouts(root, root.path / "sessions", session.lower()):
        if path.suffix == ".zst":
            return Found(None)  # Codex finds a thread from any directory, so it is not worth unpacking
        for line in root.records(path, _Line):
            return Found(line.payload.cwd if line.payload else None)
    if any(_rollouts(root, root.path / "archived_sessions", session.lower())):
        raise NotResumableError(f"the session is archived; `codex unarchive {session}` brings it back")
    return None


def _rollouts(root: Root, folder: Path, thread: str, levels: int = _DATE_LEVELS) -> Iterator[Path]:
    for name in root.names(folder):
        if levels and name.isdigit():
            yield from _rollouts(root, folder / name, thread, levels - 1)
        elif (parts := _ROLLOUT.fullmatch(name)) and parts["thread"] == thread and root.file(folder / name):
            yield folder / name


ADAPTER = Adapter(
    name="codex",
    title="Codex",
    short_name="codex",
    ids=UUID,
    default_root=lambda variables, home: Path(variables.get("CODEX_HOME") or home / ".codex"),
    find=_find,
    resume=lambda session: ["codex", "resume", session],
    fork=lambda session: ["codex", "fork", session],
)

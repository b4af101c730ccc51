"""OpenCode: a row of `session` in `opencode.db`, formerly `storage/session/<project>/<id>.json`."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from tailwatch.resume.adapter import Adapter, Found
from tailwatch.resume.root import Root

_DATABASE = re.compile(r"opencode(-[A-Za-z0-9._-]+)?\.db")
_STEPS_BETWEEN_CHECKS = 10_000


class _Session(Struct):
    directory: str | None = None


def _default_root(variables: Mapping[str, str], home: Path) -> Path:
    data = Path(variables.get("XDG_DATA_HOME") or home / ".local" / "share") / "opencode"
    return data / variables.get("OPENCODE_DB", "")


def _find(root: Root, session: str) -> Found | None:
    named = [root.path / name for name in root.names(root.path) if _DATABASE.fullmatch(name)]
    # With OPENCODE_DB, the root is the database itself.
    databases = [real for path in (root.path, *named) if (real := root.file(path))]
    if databases:
        # OpenCode leaves its old JSON files behind, even for deleted sessions, so the database decides.
        return next(filter(None, (_in_database(root, path, session) for path in databases)), None)
    for project in root.folders(root.path / "storage" / "session"):
        for name in root.names(project):
            if name == f"{session}.json" and (stored := root.document(project / name, _Session)):
                return Found(stored.directory)
    return None


def _in_database(root: Root, path: Path, session: str) -> Found | None:
    # Read-only mode alone would still create and write the files beside a database in WAL mode.
    log = path.with_name(f"{path.name}-wal")
    in_use = log.is_file() and log.stat().st_size > 0
    address = f"{path.as_uri()}?mode=ro&{'readonly_shm' if in_use else 'immutable'}=1"
    try:
        with closing(sqlite3.connect(address, uri=True, timeout=1)) as database:
            database.set_progress_handler(root.is_late, _STEPS_BETWEEN_CHECKS)
            row = database.execute("select directory from session where id = ?", (session,)).fetchone()
    except sqlite3.Error:
        root.gap = "a database could not be read"
        return None
    return None if row is None else Found(row[0] if isinstance(row[0], str) else None)


ADAPTER = Adapter(
    name="opencode",
    title="OpenCode",
    short_name="opencode",
    ids=re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,127}"),
    default_root=_default_root,
    find=_find,
    resume=lambda session: ["opencode", "--session", session],
    fork=lambda session: ["opencode", "--session", session, "--fork"],
)

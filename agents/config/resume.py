"""The `[resume]` table: where each runtime keeps its sessions, if this machine has them."""

from pathlib import Path

from agents.config.document import Table
from agents.config.kinds import LocalPath


class Resume(Table):
    claude_code: LocalPath | None = None
    codex: LocalPath | None = None
    gemini_cli: LocalPath | None = None
    opencode: LocalPath | None = None

    def roots(self) -> dict[str, Path]:
        """By the adapter's name."""
        return {name.replace("_", "-"): root for name, root in self if root is not None}

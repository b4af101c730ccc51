"""The `[resume]` table: where each runtime keeps its sessions, if this machine has them."""

from pathlib import Path

from tailwatch.config.document import Table
from tailwatch.config.kinds import LocalPath


class Resume(Table):
    """The folders in which agent runtimes keep their sessions."""

    claude_code: LocalPath | None = None
    """Claude Code's folder, such as ~/.claude."""
    codex: LocalPath | None = None
    """Codex's folder, such as ~/.codex."""
    gemini_cli: LocalPath | None = None
    """Gemini CLI's folder, such as ~/.gemini."""
    opencode: LocalPath | None = None
    """OpenCode's folder, such as ~/.local/share/opencode."""

    def roots(self) -> dict[str, Path]:
        """Return the configured folders, by the name of each runtime's adapter."""
        return {name.replace("_", "-"): root for name, root in self if root is not None}

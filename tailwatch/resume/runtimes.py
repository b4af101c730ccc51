"""The runtimes that have an adapter, and the names that they go by."""

import re
from collections.abc import Mapping
from pathlib import Path

from tailwatch.resume import claude_code, codex, gemini_cli, opencode
from tailwatch.resume.adapter import Adapter

ADAPTERS = (claude_code.ADAPTER, codex.ADAPTER, gemini_cli.ADAPTER, opencode.ADAPTER)
Roots = Mapping[str, Path]
"""Each runtime's folder, by the name of its adapter."""

# The agent-session protocol does not fix adapters' names, so a runtime's name may have the usual suffixes.
_ADDITIONS = re.compile(r"(code)?(cli)?(asp)?(adapter|hooks?)?")


def adapter_for(runtime: str) -> Adapter | None:
    spelling = re.sub(r"[-_. ]", "", runtime.lower())
    for adapter in ADAPTERS:
        if spelling.startswith(adapter.short_name) and _ADDITIONS.fullmatch(
            spelling, len(adapter.short_name)
        ):
            return adapter
    return None


def default_roots(variables: Mapping[str, str], home: Path) -> dict[str, Path]:
    return {adapter.name: adapter.default_root(variables, home) for adapter in ADAPTERS}

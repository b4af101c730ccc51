"""The files with which other commands can work on a running demo: its configuration, and its tokens."""

from collections.abc import Mapping
from pathlib import Path

from tailwatch.pipeline.basics.errors import TailwatchError

_COPIED = ("tailwatch.toml", "policy.toml")
_MARKER = ".tailwatch-demo"
"""A folder that has this file was written by an earlier demo, and so may be written again."""


def hand_out(folder: Path, tokens: Mapping[str, str]) -> None:
    """Write the files into a folder that is new, empty, or from an earlier demo."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / _MARKER).exists():
            message = f"--files needs a new or empty folder, and {folder} has other files"
            raise TailwatchError("invalid_parameter", message)
        (folder / _MARKER).touch()
        for name in _COPIED:
            (folder / name).write_bytes(Path(__file__).with_name(name).read_bytes())
        for principal, token in tokens.items():
            path = folder / f"{principal}.token"
            path.touch(mode=0o600)
            path.write_text(token + "\n")
    except OSError as error:
        raise TailwatchError("invalid_parameter", f"--files cannot write to {folder}: {error}") from None

"""Read a small text file, such as a configuration, a query or a token."""

import io
import json
import sys
from pathlib import Path

from tailwatch.pipeline.basics.errors import TailwatchError

_MAX_BYTES = 64 * 1024 * 1024


def read_text(path: Path, what: str) -> str:
    """Return the file's text with plain newlines. `what` names the kind of file in errors."""
    try:
        with path.open("rb") as file:
            saved = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise TailwatchError(
            "invalid_parameter", f"cannot read the {what} {path}: {error.strerror}"
        ) from None
    return _decoded(saved, str(path), what)


def read_stdin(what: str) -> str:
    return _decoded(sys.stdin.buffer.read(_MAX_BYTES + 1), "<stdin>", what)


def _decoded(saved: bytes, path: str, what: str) -> str:
    if len(saved) > _MAX_BYTES:
        raise TailwatchError("invalid_parameter", f"the {what} {path} is larger than 64 MiB")
    try:
        return io.TextIOWrapper(io.BytesIO(saved), json.detect_encoding(saved)).read().rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = saved.count(b"\n", 0, error.start) + 1
        raise TailwatchError(
            "invalid_parameter", f"{path}:{line}: the {what} is not UTF-8; save it as UTF-8"
        ) from None

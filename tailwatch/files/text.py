"""A small text file, however it was saved."""

import sys
from pathlib import Path

from tailwatch.files.encoding import plain_text
from tailwatch.pipeline.basics.errors import TailwatchError

MAX_TEXT_BYTES = 64 * 1024 * 1024


def read_text(path: Path, what: str) -> str:
    try:
        with path.open("rb") as file:
            saved = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise TailwatchError(
            "invalid_parameter", f"cannot read the {what} {path}: {error.strerror}"
        ) from None
    return _decoded(saved, str(path), what)


def read_stdin(what: str) -> str:
    return _decoded(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), "<stdin>", what)


def _decoded(saved: bytes, path: str, what: str) -> str:
    if len(saved) > MAX_TEXT_BYTES:
        raise TailwatchError("invalid_parameter", f"the {what} {path} is larger than 64 MiB")
    text = b"".join(plain_text(iter([saved])))
    try:
        return text.decode().lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = text.count(b"\n", 0, error.start) + 1
        raise TailwatchError(
            "invalid_parameter", f"{path}:{line}: the {what} is not UTF-8; save it as UTF-8"
        ) from None

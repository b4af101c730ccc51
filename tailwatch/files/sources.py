"""Check the files that a command names at its start, and open each when it is read."""

import errno
import os
import select
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

from tailwatch.files.dump import read_object
from tailwatch.files.stream import ObjectReader, read_stream
from tailwatch.files.text import DamagedError, Text
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord

STDIN = "-"
_RECORDS_PER_REPORT = 256


class Source(NamedTuple):
    """A file, a pipe or stdin, from which records can be read."""

    path: str
    size: int = 0
    """0 if it is not known, as for a pipe."""
    rereadable: bool = False

    def records(
        self, on_read: Callable[[float], None], read: ObjectReader = read_object, live: bool = False
    ) -> Iterator[PlainRecord]:
        """Yield the records from the start, and call `on_read` now and then with the fraction read.

        With `live`, stdin also yields DRAINED whenever it has nothing more for the moment.
        """
        is_stdin = self.path == STDIN
        with nullcontext(sys.stdin.buffer) if is_stdin else _open(self.path) as stream:
            if self.rereadable:
                stream.seek(0)  # on some systems, each opening of /dev/fd/N shares one offset
            records = read_stream(stream, "stdin" if is_stdin else self.path, read, live=live and is_stdin)
            for count, record in enumerate(records, 1):
                yield record
                if count % _RECORDS_PER_REPORT == 0 and self.size:
                    on_read(min(stream.tell() / self.size, 1))
        on_read(1)


def stdin_has_more(within_seconds: float) -> bool:
    """Wait up to this long, and return whether stdin has data or has ended."""
    try:
        return bool(select.select([sys.stdin], [], [], within_seconds)[0])
    except (OSError, ValueError):  # Windows cannot tell
        return False


def check_sources(paths: Sequence[str]) -> list[Source]:
    if paths.count(STDIN) > 1:
        raise TailwatchError("invalid_parameter", "stdin (-) can be read only once")
    return [_check_stdin() if path == STDIN else _check_file(path) for path in paths]


def _check_stdin() -> Source:
    if sys.stdin is None:
        raise TailwatchError("invalid_parameter", "cannot read stdin (-): it is closed")
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            return Source(STDIN, status.st_size)
    return Source(STDIN)


def _check_file(path: str) -> Source:
    try:
        status = os.stat(path)  # noqa: PTH116 (Path would take "" for ".")
    except OSError as error:
        raise _refusal(path, error.strerror) from None
    if stat.S_ISDIR(status.st_mode):
        raise _refusal(path, f"it is a directory; name the files in it, such as {Path(path, '*.jsonl')}")
    if stat.S_ISSOCK(status.st_mode):
        raise _refusal(path, "it is a socket")
    if not stat.S_ISREG(status.st_mode):
        # Opening a pipe waits for its writer, and closing it again would end that writer.
        if not os.access(path, os.R_OK):
            raise _refusal(path, os.strerror(errno.EACCES))
        return Source(path)
    with _open(path) as stream:
        try:
            next(Text(stream, path).chunks)
        except DamagedError:
            pass  # it becomes a rejected record when the file is read
        except OSError as error:
            raise _refusal(path, error.strerror) from None
    return Source(path, status.st_size, rereadable=True)


def _open(path: str) -> IO[bytes]:
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise _refusal(path, error.strerror) from None


def _refusal(path: str, reason: str | None) -> TailwatchError:
    return TailwatchError("invalid_parameter", f"cannot read {path or repr(path)}: {reason}")

"""`tailwatch resume describe`: learn of a session from a server or from files, then look for it here."""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from tailwatch.cli.errors import REJECTED_RECORDS, printable, reader_left
from tailwatch.cli.support.options import refusal
from tailwatch.files.merge import read_files
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.sequencing.sequencer import SequencerSettings
from tailwatch.pipeline.sources.base import BuiltIn
from tailwatch.resume.descriptor import Descriptor
from tailwatch.resume.from_files import trace_records
from tailwatch.resume.native import checked
from tailwatch.resume.runtimes import ADAPTERS, Roots, adapter_for, default_roots
from tailwatch.resume.trace import Trace
from tailwatch.runtime.clock import wall_clock


def roots_from(flags: Sequence[str]) -> Roots:
    given: dict[str, Path] = {}
    for flag in flags:
        runtime, _, folder = flag.partition("=")
        adapter = adapter_for(runtime)
        if adapter is None or not folder:
            names = ", ".join(each.name for each in ADAPTERS)
            raise refusal(f"--root takes RUNTIME=DIR, where RUNTIME is one of {names}")
        if adapter.name in given:
            raise refusal(f"--root {adapter.name} is given twice")
        given[adapter.name] = _expanded(folder)
    return default_roots(os.environ, _expanded("~")) | given


def read(
    files: Sequence[str], grants: Grants, workspace: str | None, session: str, event: str | None
) -> tuple[int, Descriptor]:
    """Traces a session through files. Returns the exit status, and the session's descriptor."""
    status, trace = 0, Trace(session, event, grants)

    def complain(place: str, cause: str) -> None:
        nonlocal status
        status = REJECTED_RECORDS
        print(printable(f"{place}: rejected: {cause}"), file=sys.stderr)

    settings = SequencerSettings(other_sources=BuiltIn(workspace=workspace))
    trace_records(trace, read_files(files, wall_clock()), settings, complain)
    return status, trace.descriptor()


def check_and_print(descriptor: Descriptor, roots: Roots, as_json: bool) -> int:
    descriptor = checked(descriptor, roots)
    lines = (
        [json.dumps(msgspec.to_builtins(descriptor))] if as_json else map(printable, _in_words(descriptor))
    )
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:
        return reader_left()
    return 0


def _in_words(descriptor: Descriptor) -> Iterator[str]:
    rows = {
        "session": descriptor.session_id,
        "runtime": descriptor.runtime,
        "native session": descriptor.native_session_id,
        "turn": descriptor.match.turn_id if descriptor.match else None,
    }
    rows |= dict.fromkeys(descriptor.capabilities, "yes")
    for name, command in descriptor.commands.items():
        rows[name] = (f"cd {shlex.quote(command.cwd)} && " if command.cwd else "") + shlex.join(command.argv)
    rows |= {each.capability: f"no: {each.reason}" for each in descriptor.unavailable}
    width = max(map(len, rows))
    return (f"{name:{width}}  {value}" for name, value in rows.items() if value)


def _expanded(path: str) -> Path:
    """A shell leaves the tilde in RUNTIME=~/DIR alone."""
    try:
        return Path(path).expanduser()
    except RuntimeError:  # There is no such home directory, so nothing will be found under it.
        return Path(path)

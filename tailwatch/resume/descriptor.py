"""The answer to `resume.describe`."""

from msgspec import Struct

VERSION = "1.0"


class Match(Struct, rename="camel"):
    """The event that the caller asked about, with its run and turn."""

    run_id: str | None
    turn_id: str | None
    event_id: str


class Unavailable(Struct):
    """A capability that the session lacks, and the reason."""

    capability: str
    reason: str


class Command(Struct):
    """A command line that resumes or forks the session."""

    argv: list[str]
    cwd: str | None
    """Where the session ran, if its runtime recorded that."""


class Descriptor(Struct, rename="camel"):
    """What can be done with one agent session, and how."""

    descriptor_version: str
    runtime: str | None
    native_session_id: str | None
    session_id: str
    match: Match | None
    capabilities: list[str]
    unavailable: list[Unavailable]
    commands: dict[str, Command]
    """The command for each capability that has one."""

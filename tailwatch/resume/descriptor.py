"""The answer to `resume.describe`."""

from msgspec import Struct

VERSION = "1.0"


class Match(Struct, rename="camel"):
    run_id: str | None
    turn_id: str | None
    event_id: str


class Unavailable(Struct):
    capability: str
    reason: str


class Command(Struct):
    argv: list[str]
    cwd: str | None
    """Where the session ran, if its runtime recorded that."""


class Descriptor(Struct, rename="camel"):
    descriptor_version: str
    runtime: str | None
    native_session_id: str | None
    session_id: str
    match: Match | None
    capabilities: list[str]
    unavailable: list[Unavailable]
    commands: dict[str, Command]
    """By capability."""

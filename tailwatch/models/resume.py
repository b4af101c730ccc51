"""The bodies of `POST /v1/resume/describe`."""

from typing import Annotated, Literal

from pydantic import Field

from tailwatch.models.subscriptions import API_VERSION, Body, Freshness

Id = Annotated[str, Field(min_length=1)]
Capability = Literal[
    "open", "locate-turn", "resume", "fork-current", "historical-fork", "cross-runtime-handoff"
]


class WantedMatch(Body):
    event_id: Id


class ResumeRequest(Body):
    api_version: str = Field(API_VERSION, examples=[API_VERSION])
    session_id: Id
    match: WantedMatch | None = None
    freshness: Freshness | None = None


class ResumeMatch(Body):
    run_id: str | None
    turn_id: str | None
    event_id: str


class UnavailableCapability(Body):
    capability: Capability
    reason: str


class ResumeCommand(Body):
    argv: list[str]
    cwd: str | None
    """Where the session ran, if its runtime recorded that."""


class ResumeDescriptor(Body):
    descriptor_version: str
    runtime: str | None
    native_session_id: str | None
    session_id: str
    match: ResumeMatch | None
    capabilities: list[Capability]
    unavailable: list[UnavailableCapability]
    commands: dict[str, ResumeCommand]
    """For `resume` and `fork-current`, where they are offered. Tailwatch never runs them."""

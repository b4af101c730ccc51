"""The answers that concern the service as a whole: errors, probes and capabilities."""

from typing import Annotated, get_args

from tailwatch.models.base import Payload, one_of
from tailwatch.models.queries import Span
from tailwatch.pipeline.basics.errors import Code


class Fault(Payload):
    """Why a request was refused, or a stream was ended."""

    code: Annotated[str, one_of(*get_args(Code))]
    message: str
    retryable: bool
    span: Span | None = None
    cursor: str | None = None
    """Where to go on: the earliest position after `cursor_expired`, or the same one after new grants."""
    grants_changed: bool = False
    """Whether only new grants caused a `cursor_mismatch`. A durable subscription then has no gap."""


class Error(Payload):
    """The body of every refusal, and the data of a stream's `error` event."""

    error: Fault


class Status(Payload):
    """The answer to a probe."""

    status: str


class Capabilities(Payload):
    """The server's versions and limits, and what this principal may use."""

    api_version: str
    version: str
    ir_version: str
    asp: dict[str, str]
    host: Annotated[str, one_of("worker", "serve")]
    principal: str
    sources: list[str]
    stages: list[str]
    functions: list[str]
    aggregates: list[str]
    indexes: list[str]
    embeddings: bool
    sinks: list[str]
    """The sinks that this principal may use."""
    reviews: list[str]
    """The namespaces whose insights this principal may review. `*` stands for all."""
    limits: dict[str, int]
    """Durations are in milliseconds."""
    teams: list[str] = []
    """The teams for which the caller may act, with `?principal=`."""
    operator: bool = False
    """Whether this principal has `all`, and so sees and may pause everyone's alerts."""

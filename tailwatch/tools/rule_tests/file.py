"""The models of a test file. Their docstrings are the descriptions in its JSON Schema."""

import math
import re
from datetime import date
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, PlainValidator, StrictInt, model_validator

from tailwatch.config.document import Table
from tailwatch.config.kinds import Listed, LocalPath, Name, ParameterValue
from tailwatch.pipeline.basics.times import DAY, UNITS, format_time, parse_duration, parse_time
from tailwatch.pipeline.log.entries import Operation
from tailwatch.pipeline.output.deliveries import Kind

INLINE = "query"
"""The name of the subscription that is made from a test file's own `query`."""
_FURTHEST = 3650 * DAY


class Moment(NamedTuple):
    """A time in a test: either a timestamp, or an offset from the test's start."""

    milliseconds: int
    is_relative: bool

    def since(self, start: int) -> int:
        return start + self.milliseconds if self.is_relative else self.milliseconds


def format_offset(offset: int) -> str:
    """Write milliseconds as a test would, such as 10m30s."""
    text, left = "", abs(offset)
    for unit, size in UNITS.items():
        count, left = divmod(left, size)
        text += f"{count}{unit}" if count else ""
    return "-" * (offset < 0) + (text or "0s")


def _moment(value: Any) -> Moment:
    text = value.isoformat() if isinstance(value, date) else str(value)
    if (time := parse_time(text)) is not None:
        return Moment(time, False)
    parts = [parse_duration(part) for part in re.split(r"(?<=[a-z]) ?(?=\d)", text.removeprefix("-"))]
    if None in parts:
        raise ValueError('write a time since the start, such as "0s" or "10m30s", or a timestamp with a zone')
    offset = sum(filter(None, parts))
    if offset > _FURTHEST:
        raise ValueError("it is more than ten years from the start")
    return Moment(-offset if text.startswith("-") else offset, True)


def _as_json(value: Any) -> Any:
    """Convert a TOML value to JSON. Dates become text, and inf and nan are refused."""
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_json(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("JSON has no inf or nan")
    if isinstance(value, str | int | float):
        return value
    time = parse_time(value.isoformat())
    return value.isoformat() if time is None else format_time(time)


def _nothing(value: Any) -> Any:
    if isinstance(value, str) and value != "nothing":
        raise ValueError('write a list of deliveries, or "nothing"')
    return [] if value == "nothing" else value


When = Annotated[Moment, PlainValidator(_moment)]
JsonTable = Annotated[dict[str, Any], BeforeValidator(_as_json)]


class SampleReporter(Table):
    """The reporter of a sample event."""

    type: str | None = None
    """The reporter's type, such as acm."""
    instance_id: str | None = None
    """Which reporter of that type it is."""
    version: str | None = None
    """The reporter's version."""
    local_resource_id: str | None = None
    """The reporter's own id for the resource."""
    api_href: str | None = None
    """The resource's address in the reporter's API."""
    console_href: str | None = None
    """The resource's address in the reporter's console."""


class SampleEvent(Table):
    """A change to one resource, in short form."""

    at: When | None = None
    """When the event arrives. By default, at the same time as the one before."""
    time: When | None = None
    """The time that the event itself states. By default, `at`."""
    id: Annotated[str, Field(min_length=1)]
    """The resource's id."""
    source: str | None = None
    """A declared source. Then `id` is the record's key, and `data` is the row or object."""
    type: Annotated[str, Field(min_length=1)] | None = None
    """The resource's type. Its first event must give it."""
    workspace: str | None = None
    """The resource's workspace, or "" for none. Its first event must give it."""
    operation: Operation | None = None
    """By default, created for a new resource, and otherwise updated."""
    data: JsonTable | None = None
    """Replaces the resource's data as a whole."""
    labels: JsonTable | None = None
    """Replaces the resource's labels as a whole."""
    org: str | None = None
    """The resource's org_id."""
    reporter: SampleReporter | None = None
    """Replaces the resource's reporter as a whole."""
    event_id: Annotated[str, Field(min_length=1)] | None = None
    """The event's id. Repeat one to make a duplicate."""


class Expected(Table):
    """A delivery that a test expects. Only the keys that it gives are compared."""

    at: When | None = None
    """When the delivery is made, such as "10m30s" after the start."""
    kind: Kind | None = None
    """The delivery's kind."""
    key: Annotated[Any, BeforeValidator(_as_json)] = Field(default=None, validate_default=False)
    """The key of a view's row."""
    row: JsonTable | None = None
    """Columns that the row must have, with their values."""
    rows: list[JsonTable] | None = None
    """Every row of a ranking, in order."""
    null: Annotated[list[str], Listed] = []
    """Columns of the row that are null, which TOML cannot write."""
    code: str | None = None
    """The code of a notice."""
    severity: str | None = None
    """The alert's severity. An alert keeps the one that it fired with."""
    summary: str | None = None
    """The alert's summary, with its fields filled in."""
    description: str | None = None
    """The alert's description, with its fields filled in."""
    runbook: str | None = None
    """The alert's runbook, with its fields filled in."""
    labels: dict[str, str] | None = None
    """Labels that the alert must have. The value "" says that it must lack the label."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("say something of the delivery, such as its kind or row")
        return self


class Case(Table):
    """One test: some events, and the deliveries that they should cause."""

    name: Name
    """What the test shows."""
    start: When | None = None
    """The timestamp from which other times count."""
    events: list[SampleEvent] = []
    """The events, in the order of their arrival."""
    events_file: LocalPath | None = None
    """A file of events, in any form that `tailwatch query` reads."""
    source: str | None = None
    """The declared source of the bare values in `events_file`."""
    rejected: Annotated[StrictInt, Field(ge=0)] = 0
    """How many of the records are expected to be unreadable."""
    until: When | None = None
    """Where the clock stops. By default, when nothing more is due."""
    expect: Annotated[
        dict[str, Annotated[list[Expected], BeforeValidator(_nothing)]],
        BeforeValidator(lambda value: value if isinstance(value, dict) else {INLINE: value}),
    ]
    """For each subscription, all its deliveries in order, or "nothing"."""

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.expect:
            raise ValueError('it expects nothing of any subscription; for silence, write NAME = "nothing"')
        if not (self.events or self.events_file):
            raise ValueError("it needs events or an events_file")
        if self.start and self.start.is_relative:
            raise ValueError("start is a timestamp with a zone")
        return self


class CaseFile(Table):
    """Tests of a configuration's subscriptions, or of one query."""

    config: LocalPath | None = None
    """The configuration whose subscriptions are tested."""
    query: str | None = None
    """One query to test, in place of `config`."""
    parameters: dict[str, ParameterValue] = {}
    """A value for each `$name` in `query`."""
    principal: str | None = None
    """The principal whose grants apply to `query`."""
    policy: LocalPath | None = None
    """A policy file to use in place of the configuration's."""
    sources: LocalPath | None = None
    """A file whose `[sources]` are used in place of the configuration's."""
    test: Annotated[list[Case], Field(min_length=1)]
    """The tests. Each begins with no resources and no state."""

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.config is None) == (self.query is None):
            raise ValueError("give one of config and query")
        if self.config and (self.parameters or self.principal is not None):
            raise ValueError("parameters and principal go with query; a configuration has its own")
        return self

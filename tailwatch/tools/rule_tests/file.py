"""A test file."""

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
"""The name of the subscription that an inline query makes."""
_FURTHEST = 3650 * DAY


class Moment(NamedTuple):
    milliseconds: int
    is_relative: bool

    def since(self, start: int) -> int:
        return start + self.milliseconds if self.is_relative else self.milliseconds


def format_offset(offset: int) -> str:
    """Such as 10m30s."""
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
    """TOML has dates, and numbers, that JSON has not."""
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
    type: str | None = None
    instance_id: str | None = None
    version: str | None = None


class SampleEvent(Table):
    at: When | None = None
    """When it arrives. By default, with the one before."""
    time: When | None = None
    """The time that it gives itself. By default, `at`."""
    id: Annotated[str, Field(min_length=1)]
    type: Annotated[str, Field(min_length=1)] | None = None
    workspace: str | None = None
    operation: Operation | None = None
    data: JsonTable | None = None
    labels: JsonTable | None = None
    org: str | None = None
    reporter: SampleReporter | None = None
    event_id: Annotated[str, Field(min_length=1)] | None = None


class Expected(Table):
    """Only what it gives is compared."""

    at: When | None = None
    kind: Kind | None = None
    key: Annotated[Any, BeforeValidator(_as_json)] = Field(default=None, validate_default=False)
    row: JsonTable | None = None
    rows: list[JsonTable] | None = None
    null: Annotated[list[str], Listed] = []
    """Columns of the row that are null, which TOML cannot write."""
    code: str | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("say something of the delivery, such as its kind or row")
        return self


class Case(Table):
    name: Name
    start: When | None = None
    events: list[SampleEvent] = []
    events_file: LocalPath | None = None
    rejected: Annotated[StrictInt, Field(ge=0)] = 0
    until: When | None = None
    expect: Annotated[
        dict[str, Annotated[list[Expected], BeforeValidator(_nothing)]],
        BeforeValidator(lambda value: value if isinstance(value, dict) else {INLINE: value}),
    ]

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
    config: LocalPath | None = None
    query: str | None = None
    parameters: dict[str, ParameterValue] = {}
    principal: str | None = None
    policy: LocalPath | None = None
    """In place of the configuration's."""
    test: Annotated[list[Case], Field(min_length=1)]

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.config is None) == (self.query is None):
            raise ValueError("give one of config and query")
        if self.config and (self.parameters or self.principal is not None):
            raise ValueError("parameters and principal go with query; a configuration has its own")
        return self

"""The `[sinks.NAME]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from agents.config.document import Table
from agents.config.kinds import Listed, LocalPath, Name, Positive, Topic


class _Sink(Table):
    late: bool = False
    """Whether it also gets `late` deliveries."""
    principals: Annotated[list[str], Listed] = []
    """Who may name it in a subscription made through the API."""


class KafkaSinkSettings(_Sink):
    type: Literal["kafka"]
    topic: Topic
    partitions: Positive = 1
    """If the worker has to create the topic."""


class FileSinkSettings(_Sink):
    type: Literal["file"]
    path: LocalPath


class InsightSinkSettings(_Sink):
    type: Literal["insight"]
    namespace: Name
    kind: Name
    statement: str = "{subscription}: {row}"
    subject_type: Name = "subscription"
    subject_id: str = "{subscription}"
    """Like `statement`, a template in which `{name}` is a key of the delivery's row."""
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    on: Annotated[list[Literal["row", "enter", "update", "leave", "ranking"]], Listed] = ["row", "enter"]
    allow_insight_dependencies: bool = False
    """Whether a subscription `from insights` may use it."""


SinkSettings = KafkaSinkSettings | FileSinkSettings | InsightSinkSettings

"""The `[sinks.NAME]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from agents.config.document import Table
from agents.config.kinds import Listed, LocalPath, Positive, Topic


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


SinkSettings = Annotated[KafkaSinkSettings | FileSinkSettings, Field(discriminator="type")]

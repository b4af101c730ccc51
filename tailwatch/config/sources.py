"""The `[sources.NAME]` tables, which declare sources other than Kessel."""

import re
from collections.abc import Mapping as Tables
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tailwatch.config.absent import is_excused, secrets_optional
from tailwatch.config.document import Table, read_toml, validate
from tailwatch.config.endpoints import CaFile, http_url
from tailwatch.config.kinds import LocalPath, Secret, Topic
from tailwatch.config.reference_text import parse_reference
from tailwatch.config.text import read_text
from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.decoding.records import UnreadableError
from tailwatch.pipeline.sequencing.references import Reference
from tailwatch.pipeline.sources.debezium import DebeziumSource
from tailwatch.pipeline.sources.declared import DeclaredSource
from tailwatch.pipeline.sources.mapping import Mapping, compile_condition
from tailwatch.pipeline.sources.objects import JsonSource, Layout, TimeUnit


def _source_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,128}", name):
        raise ValueError("a source's name has up to 128 letters, digits, dots, dashes and underscores")
    if name == "session":
        raise ValueError("the ids of agent sessions begin with session:, so choose another name")
    return name


def _template(text: str) -> str:
    if "{}" in text or text.count("{") != text.count("}"):
        raise ValueError('each field of a template is a path in braces, such as "{data.id}"')
    return text


def _path(text: str) -> str:
    if text.startswith("{"):
        raise ValueError('write a path without braces, such as "data.time"')
    return text


def _condition(text: str) -> str:
    try:
        compile_condition(text)
    except TailwatchError as error:
        raise ValueError(error.message) from None
    return text


SourceName = Annotated[str, AfterValidator(_source_name)]
_Template = Annotated[str, Field(min_length=1), AfterValidator(_template)]
_Path = Annotated[str, Field(min_length=1), AfterValidator(_path)]


class _SourceSettings(Table):
    type: _Template
    """The resource's type. `{name}` stands for a field of the row or object."""
    workspace: Annotated[str, AfterValidator(_template)] | None = None
    """The resource's workspace. Without one, only principals with `all` see it."""


class TopicSourceSettings(_SourceSettings):
    """What the sources that read records have in common."""

    topic: Topic | None = None
    """The topic of its records. A worker needs it."""
    id: _Template | None = None
    """The resource's id within the source. By default, the values of the record's key, joined by `/`."""
    event_id: _Template | None = None
    """The id by which a repeated record is recognised."""
    registry: Secret | None = None
    """The URL of a schema registry, for Avro. It is a secret, and may hold a user name and password."""
    registry_ca_file: CaFile | None = None
    """Authorities to trust for the registry besides the system's, as PEM."""

    @model_validator(mode="after")
    def _registry_is_a_url(self) -> Self:
        if self.registry and not is_excused(self.registry):
            try:
                http_url(self.registry.get_secret_value())
            except ValueError as error:
                raise ValueError(f"registry: {error}") from None
        return self

    def route(self, name: str) -> str:
        """The topic that marks a record as this source's. No Kafka topic has a colon in its name."""
        return self.topic or f"source:{name}"

    def build(self, name: str) -> DeclaredSource:
        raise NotImplementedError


class DebeziumSourceSettings(TopicSourceSettings):
    """A table's rows, as Debezium writes them."""

    format: Literal["debezium"]
    """The kind of source."""

    def build(self, name: str) -> DeclaredSource:
        mapping = Mapping(name, self.type, self.id, self.workspace)
        return DebeziumSource(mapping, self.event_id, self.registry is not None)


class JsonSourceSettings(TopicSourceSettings):
    """Any JSON objects, each the whole state of one resource."""

    format: Literal["json"]
    """The kind of source."""
    time: _Path | None = None
    """The path of the event's time. By default, the record's timestamp."""
    time_unit: TimeUnit | None = None
    """The unit of a time that is a number since 1970."""
    data: _Path | None = None
    """The path of the resource's data. By default, the whole object."""
    deleted: Annotated[str, AfterValidator(_condition)] | None = None
    """A condition over `record`, in the query language, that makes the record a delete."""

    @model_validator(mode="after")
    def _unit_has_a_time(self) -> Self:
        if self.time_unit and not self.time:
            raise ValueError("time_unit needs time")
        return self

    def build(self, name: str) -> DeclaredSource:
        mapping = Mapping(name, self.type, self.id, self.workspace)
        layout = Layout(self.time, self.time_unit, self.data, self.deleted)
        return JsonSource(mapping, self.event_id, self.registry is not None, layout)


class FileSourceSettings(_SourceSettings):
    """Reference data: a list of objects, in a file that is read again whenever it changes."""

    format: Literal["file"]
    """The kind of source."""
    path: LocalPath
    """The file, in JSON or YAML."""
    id: _Template
    """The resource's id within the source."""

    def read(self, name: str) -> Reference:
        text = read_text(self.path, "reference file")
        try:
            objects = parse_reference(text, must_be_json=self.path.suffix.lower() == ".json")
            return Reference(Mapping(name, self.type, self.id, self.workspace), objects)
        except UnreadableError as error:
            raise TailwatchError("invalid_parameter", f"{self.path}: {error}") from None


AnySourceSettings = Annotated[
    DebeziumSourceSettings | JsonSourceSettings | FileSourceSettings, Field(discriminator="format")
]


def _one_source_a_topic(sources: dict[str, Any]) -> dict[str, Any]:
    readers: dict[str, str] = {}
    for name, source in sources.items():
        if isinstance(source, TopicSourceSettings) and readers.setdefault(source.route(name), name) != name:
            raise ValueError(f"{readers[source.route(name)]} and {name} both read the topic {source.topic}")
    return sources


class SourcesFile(Table):
    """The part of a configuration that declares sources."""

    sources: Annotated[dict[SourceName, AnySourceSettings], AfterValidator(_one_source_a_topic)] = {}
    """Sources other than Kessel, by name."""

    @staticmethod
    def load_sources(path: Path) -> "SourcesFile":
        """Load the sources for a backtest. A registry's URL is needed only once a record is in Avro."""
        document = {"sources": read_toml(path, "configuration").get("sources", {})}
        with secrets_optional():
            return validate(SourcesFile, document, path)

    @property
    def topic_sources(self) -> Tables[str, TopicSourceSettings]:
        return {name: each for name, each in self.sources.items() if isinstance(each, TopicSourceSettings)}

    @property
    def file_sources(self) -> Tables[str, FileSourceSettings]:
        return {name: each for name, each in self.sources.items() if isinstance(each, FileSourceSettings)}

    def built_sources(self) -> dict[str, DeclaredSource]:
        """A new reader for each source of records, by its route."""
        return {each.route(name): each.build(name) for name, each in self.topic_sources.items()}

    def read_references(self) -> list[Reference]:
        return [each.read(name) for name, each in self.file_sources.items()]

    def route_of(self, name: str) -> str:
        """The route of the source that a caller has named for bare values."""
        if name in self.file_sources:
            raise TailwatchError("invalid_parameter", f"the source {name!r} is a file, and takes no records")
        if name not in self.sources:
            hint = did_you_mean(name, self.topic_sources)
            raise TailwatchError("invalid_parameter", f"there is no source {name[:200]!r}{hint}")
        return self.topic_sources[name].route(name)

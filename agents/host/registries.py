"""Fetch Avro schemas from the sources' registries, before their records go to the sequencer.

A schema never changes under its id, so each is fetched once. A registry that says that it has no such schema
makes the record a dead letter. Any other failure is an outage, during which the source's records wait.
"""

import asyncio
import logging
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from tailwatch.config.sources import SourcesFile, TopicSourceSettings
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import Record, UnreadableError
from tailwatch.pipeline.sources.avro import AvroSchema, schema_id
from tailwatch.pipeline.sources.base import Source
from tailwatch.pipeline.sources.declared import DeclaredSource, Schemas

_TIMEOUT_SECONDS = 5
_RETRY_SECONDS = 1
_PATIENCE_SECONDS = 30
_REFUSAL_SECONDS = 5
"""How long a refused id is not asked for again. It may be registered later, and its records resubmitted."""
_SCHEMA_NOT_FOUND = 40403
log = logging.getLogger(__name__)


class Registry:
    """The registry of one source, and the schemas that have been fetched from it."""

    def __init__(self, name: str, settings: TopicSourceSettings, schemas: Schemas) -> None:
        assert settings.registry is not None
        self.name, self._url, self._ca_file = name, settings.registry, settings.registry_ca_file
        self._schemas = schemas
        self._refused_at: dict[int, float] = {}
        self._retry: asyncio.Future[bool] | None = None
        self.retry_at = 0.0
        self.fault: str | None = None
        """Why the last attempt failed."""

    def missing(self, record: Record) -> Iterator[int]:
        for number in (schema_id(record.value), schema_id(record.key)):
            if number is not None and not isinstance(self._schemas.get(number), AvroSchema):
                refused_at = self._refused_at.get(number)
                if refused_at is None or time.monotonic() - refused_at > _REFUSAL_SECONDS:
                    yield number

    def fetch(self, number: int) -> bool:
        """Ask once, and return whether the registry has answered. This blocks."""
        import httpx

        context = ssl.create_default_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        url, fault = self._url.get_secret_value(), None
        try:
            with httpx.Client(
                base_url=url, timeout=_TIMEOUT_SECONDS, verify=context, trust_env=False
            ) as http:
                self._schemas[number] = AvroSchema(_texts(http, f"schemas/ids/{number}", set()))
        except UnreadableError as error:
            self._schemas[number], self._refused_at[number] = str(error), time.monotonic()
        except httpx.HTTPStatusError as error:
            fault = f"answers with the status {error.response.status_code}"
        except httpx.HTTPError as error:
            fault = f"does not answer ({type(error).__name__})"
        except (ValueError, KeyError, TypeError, AttributeError):
            fault = "gives an answer that is not a schema registry's"
        self.fault = fault and f"the source {self.name} waits, because its registry {fault}"
        self.retry_at = time.monotonic() + _RETRY_SECONDS
        return fault is None

    async def learn(self, number: int, is_awaited: bool) -> bool:
        """Return whether the schema has come. In an outage, try in the background unless `is_awaited`."""
        if self.fault is None or is_awaited:
            was_well = self.fault is None
            if not (has_answered := await asyncio.to_thread(self.fetch, number)) and was_well:
                log.warning("%s", self.fault)
            return has_answered
        if (self._retry is None or self._retry.done()) and time.monotonic() >= self.retry_at:
            self._retry = asyncio.get_running_loop().run_in_executor(None, self.fetch, number)
        return False


class Registries:
    """The registries of all sources, by the route of their records."""

    def __init__(self, declared: SourcesFile, sources: Mapping[Any, Source]) -> None:
        self._by_route: dict[str | None, Registry] = {}
        for name, settings in declared.topic_sources.items():
            source = sources[settings.route(name)]
            if isinstance(source, DeclaredSource) and source.schemas is not None:
                self._by_route[settings.route(name)] = Registry(name, settings, source.schemas)

    def serves(self, topic: str) -> bool:
        return topic in self._by_route

    @property
    def faults(self) -> list[str]:
        """Why sources wait. An old failure is left out, since no record has asked again."""
        recent = time.monotonic() - _PATIENCE_SECONDS
        return [each.fault for each in self._by_route.values() if each.fault and each.retry_at > recent]

    async def ready(self, records: Sequence[Record], is_awaited: bool = True) -> int:
        """Fetch the records' schemas, and return how many records, from the first on, can be read."""
        for index, registry, number in self._missing(records):
            if not await registry.learn(number, is_awaited):
                return index
        return len(records)

    def wait_for(self, records: Sequence[Record]) -> None:
        """Fetch the records' schemas without an event loop. Raise TailwatchError after a long outage."""
        ends = time.monotonic() + _PATIENCE_SECONDS
        for _, registry, number in self._missing(records):
            while not registry.fetch(number):
                if time.monotonic() > ends:
                    raise TailwatchError(
                        "unavailable", f"{registry.fault}; gave up after {_PATIENCE_SECONDS} s"
                    )
                time.sleep(_RETRY_SECONDS)

    def _missing(self, records: Sequence[Record]) -> Iterator[tuple[int, Registry, int]]:
        for index, record in enumerate(records if self._by_route else ()):
            if registry := self._by_route.get(record.topic):
                yield from ((index, registry, number) for number in registry.missing(record))


def _texts(http: Any, path: str, seen: set[str]) -> list[str]:
    """Fetch a schema, and return its text after those of the schemas that it refers to."""
    seen.add(path)
    response = http.get(path)
    with suppress(ValueError, AttributeError):
        # A 404 from anything but a registry, as for a wrong URL, must not turn records into dead letters.
        if response.status_code == 404 and response.json().get("error_code") == _SCHEMA_NOT_FOUND:
            raise UnreadableError("is not in the registry")
    answer, texts = response.raise_for_status().json(), []
    if (kind := answer.get("schemaType") or "AVRO") != "AVRO":
        raise UnreadableError(f"is of the type {str(kind)[:40]}, and only Avro can be read")
    for reference in answer.get("references") or ():
        other = f"subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
        texts += [] if other in seen else _texts(http, other, seen)
    return [*texts, answer["schema"]]

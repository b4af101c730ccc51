"""`tailwatch generate`: Kessel traffic, to a file or a topic."""

import gzip
import random
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from tailwatch.cli.errors import FAILED, counted, fail, printable, reader_left
from tailwatch.cli.support.options import refusal
from tailwatch.cli.support.service import run_until_stopped
from tailwatch.files.dump import dump_line
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import LATEST, SECOND
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.traffic.generator import Traffic
from tailwatch.tools.traffic.pacing import paced

if TYPE_CHECKING:
    from tailwatch.config.kafka import Kafka


class Destination(NamedTuple):
    """The flags that say where the generated records go."""

    output: str
    brokers: str | None
    config: Path | None
    topic: str | None


def run_generate(
    destination: Destination,
    events: int | None,
    rate: float,
    start: int | None,
    seed: int | None,
    shape: Mapping[str, Any],
) -> None:
    if sum([destination.output != "-", destination.brokers is not None, destination.config is not None]) > 1:
        raise refusal("give at most one of --output, --brokers and --config")
    if start is not None and start < 0:
        raise refusal("--start must be in 1970 or later")
    try:
        traffic = Traffic(random.getrandbits(32) if seed is None else seed, start=0, rate=rate, **shape)
    except ValueError as error:
        raise refusal(f"--{error}") from None
    if (events or 1) > (LATEST - (start or 0)) / SECOND * rate:
        raise refusal("the records would go on past the year 9999; raise --rate, or give an earlier --start")
    if start is None:
        start = max(0, wall_clock() - int((events or 0) * SECOND / rate))
    traffic = replace(traffic, start=start, topic=_topic(destination.topic) or traffic.topic)
    if kafka := _kafka(destination):
        topic = destination.topic or next(iter(kafka.source_topics), traffic.topic)
        run_until_stopped(lambda: _to_topic(kafka, replace(traffic, topic=topic), events))
        return
    try:
        opened = _open(destination.output)
    except OSError as error:
        raise refusal(f"cannot write {destination.output}: {error.strerror}") from None
    try:
        with opened as file:
            run_until_stopped(lambda: _to_file(file, traffic, events))
    except BrokenPipeError:
        raise SystemExit(reader_left()) from None
    except OSError as error:
        name = "stdout" if destination.output == "-" else destination.output
        failure = TailwatchError("resource_limit", f"cannot write {name}: {error.strerror}")
        fail(failure, FAILED, as_json=not sys.stdout.isatty())


def _topic(name: str | None) -> str | None:
    if name is None:
        return None
    from tailwatch.config.kinds import topic_name

    try:
        return topic_name(name)
    except ValueError as error:
        raise refusal(f"--topic: {error}") from None


def _kafka(destination: Destination) -> "Kafka | None":
    if destination.brokers is None and destination.config is None:
        return None
    from tailwatch.config.document import validate
    from tailwatch.config.kafka import Kafka
    from tailwatch.config.settings import Settings

    if destination.config is None:
        return validate(Kafka, {"brokers": destination.brokers}, Path("--brokers"))
    kafka = Settings.load(destination.config).kafka
    if kafka is None:
        raise refusal(f"{destination.config} has no [kafka] table")
    return kafka


def _open(name: str) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if name == "-":
        return nullcontext(sys.stdout.buffer)
    return gzip.open(name, "wb", compresslevel=1) if name.endswith(".gz") else Path(name).open("wb")


async def _to_file(file: IO[bytes] | gzip.GzipFile, traffic: Traffic, events: int | None) -> None:
    async for records in paced(islice(traffic, events), live=events is None):
        file.write(b"".join(map(dump_line, records)))
        file.flush()


async def _to_topic(kafka: "Kafka", traffic: Traffic, events: int | None) -> None:
    import logging

    from tailwatch.agents.kafka.clients import TRANSIENT_ERRORS
    from tailwatch.tools.traffic.producer import produce

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    try:
        await produce(kafka, traffic, events)
    except TRANSIENT_ERRORS as error:
        message = f"cannot write to {traffic.topic} at {', '.join(kafka.brokers)}: {error}"
        raise TailwatchError("invalid_parameter", message) from None
    print(printable(f"wrote {counted(events or 0, 'record')} to {traffic.topic}"), file=sys.stderr)

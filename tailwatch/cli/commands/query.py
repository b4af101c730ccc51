"""`tailwatch query`: a backtest over files."""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tailwatch.agents.embedded.backtest import Backtest, Step
from tailwatch.agents.embedded.inspections import Inspections
from tailwatch.cli.errors import FAILED, REJECTED_RECORDS, fail, of_subscription, reader_left
from tailwatch.cli.printing.output import Output
from tailwatch.cli.support.options import grants_of, refusal, text_flag
from tailwatch.files.bare_values import reader_for
from tailwatch.files.merge import read_files
from tailwatch.files.sources import stdin_has_more
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.printer import print_plan
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.sequencing.references import Reference
from tailwatch.pipeline.sequencing.sequencer import Counts, SequencerSettings
from tailwatch.pipeline.sources.base import BuiltIn, Source, routed
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.storage.formats import StorageError

_BATCH_RECORDS = 1000
_BATCH_BYTES = 4 * 1024 * 1024

Subscriptions = Sequence[tuple[Definition, Program]]


class Declared(NamedTuple):
    """The declared sources of a run."""

    sources: Mapping[Any, Source] = {}
    references: Sequence[Reference] = ()
    route: str | None = None
    """Where bare values go."""
    fetch_schemas: Callable[[Sequence[PlainRecord]], None] = lambda records: None


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def one_query(
    text: str, parameters: dict[str, Any], policy: Path | None, principal: str | None, limits: Limits
) -> Subscriptions:
    grants = grants_of(policy, principal)
    program = compile_query(text, parameters, sees_everything=grants.everything, limits=limits)
    used = {name: parameters[name] for name in program.parameter_types}
    return [(Definition("", principal, print_plan(program.plan), used, "earliest", (), grants), program)]


def configured(path: Path, policy: Path | None) -> Subscriptions:
    from tailwatch.config.policy import Policy
    from tailwatch.config.settings import SubscriptionsFile
    from tailwatch.config.subscriptions import check_all

    file = SubscriptionsFile.load_part(path)
    if not file.subscriptions:
        raise refusal(f"{path} has no [subscriptions.NAME] tables")
    return check_all(file, Policy.load(policy) if policy else None, strict=False)


def declared_sources(path: Path | None, subscriptions: Path | None, name: str | None) -> Declared | None:
    """Read `--sources`, or else the sources of the configuration that `--subscriptions` names."""
    if (file := path or subscriptions) is None:
        if name is not None:
            raise refusal("--source needs --sources FILE, the configuration that declares it")
        return None
    from tailwatch.agents.host.registries import Registries
    from tailwatch.config.sources import SourcesFile

    declared = SourcesFile.load_sources(file)
    if path and not declared.sources:
        raise refusal(f"{path} has no [sources.NAME] tables")
    sources, route = declared.built_sources(), None if name is None else declared.route_of(name)
    return Declared(sources, declared.read_references(), route, Registries(declared, sources).wait_for)


def run_query(
    files: Sequence[str],
    subscriptions: Subscriptions,
    until: int | None,
    session_workspace: str | None,
    as_json: bool,
    declared: Declared | None = None,
) -> int:
    sources, references, route, fetch_schemas = declared or Declared()
    workspace = session_workspace and text_flag("--session-workspace", session_workspace)
    output = Output(as_json)
    records = read_files(
        files, wall_clock(), output.progress, output.note_outlier, reader_for(route, sources.get(route))
    )
    records = records if route is None else routed(records, route)
    settings = SequencerSettings(sources=sources, other_sources=BuiltIn(workspace=workspace))
    running, stopped, counts = len(subscriptions), None, Counts()
    inspections = Inspections(subscriptions)
    try:
        with (
            _interruptible(),
            closing(output),
            closing(Backtest(subscriptions, settings, inspections, references)) as backtest,
        ):
            counts = backtest.counts
            for step in _steps(backtest, records, until, output, fetch_schemas, live="-" in files):
                for record, cause in step.rejects:
                    output.complain(f"{getattr(record, 'place', '')}: rejected: {cause}")
                output.deliver(step.deliveries)
                for notice in (delivery for delivery in step.deliveries if delivery.kind == "notice"):
                    name = f"subscription {notice.subscription}: " if notice.subscription else ""
                    running, stopped = (
                        running - 1,
                        TailwatchError("resource_limit", f"{name}{notice.message}"),
                    )
                if not running:
                    break
        output.flush()
    except BrokenPipeError:
        return reader_left()
    except _Interrupted as interruption:
        with suppress(OSError):  # the same signal may have ended the reader, or the terminal
            output.complain("interrupted")
            output.flush()
        with suppress(OSError):
            output.summarize(counts)
        return 128 + interruption.number
    except (OSError, StorageError) as error:
        stopped = TailwatchError("resource_limit", f"the run failed: {error}")
    except TailwatchError:
        output.flush()
        raise
    if stopped:
        fail(stopped, FAILED, as_json)
    warnings = [
        of_subscription(definition.name, warning)
        for definition, program in subscriptions
        for warning in inspections.warnings(definition, program)
    ]
    output.summarize(counts, warnings)
    return REJECTED_RECORDS if counts.rejected else 0


@contextmanager
def _interruptible() -> Iterator[None]:
    """Turn a signal into an exception, so that temporary tables are removed. A second one kills."""

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise _Interrupted(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    handlers = {number: signal.signal(number, interrupt) for number in heeded}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _steps(
    backtest: Backtest,
    records: Iterable[PlainRecord],
    until: int | None,
    output: Output,
    fetch_schemas: Callable[[Sequence[PlainRecord]], None],
    live: bool,
) -> Iterator[Step]:
    batch: list[PlainRecord] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.value or b"")
        waiting = live and not stdin_has_more(0)
        if waiting or len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
            fetch_schemas(batch)
            yield from backtest.feed(batch)
            batch, size = [], 0
            if waiting:
                output.flush()
    fetch_schemas(batch)
    yield from backtest.feed(batch)
    yield from backtest.finish(until)

"""Run the tests of one file."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from tailwatch.agents.embedded.backtest import Backtest
from tailwatch.agents.embedded.inspections import Inspections
from tailwatch.agents.host.registries import Registries
from tailwatch.config.document import read_toml, validate
from tailwatch.config.kinds import LocalPath
from tailwatch.config.policy import Policy
from tailwatch.config.rules import SubscriptionSettings
from tailwatch.config.settings import SubscriptionsFile
from tailwatch.config.sources import SourcesFile
from tailwatch.config.subscriptions import Checked, check_all
from tailwatch.files.bare_values import reader_for
from tailwatch.files.merge import read_files
from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean
from tailwatch.pipeline.basics.times import EARLIEST, LATEST, believable
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.pipeline.sequencing.sequencer import SequencerSettings
from tailwatch.pipeline.sources.base import BuiltIn, routed
from tailwatch.runtime.clock import wall_clock
from tailwatch.tools.rule_tests.alerts import worded
from tailwatch.tools.rule_tests.compare import Line, compare
from tailwatch.tools.rule_tests.file import INLINE, Case, CaseFile
from tailwatch.tools.rule_tests.samples import sample_records
from tailwatch.tools.rule_tests.timed import TimedBacktest

_USUAL_START = 1_704_067_200_000  # 2024-01-01T00:00:00Z, a midnight, so that windows begin at the start


class Result(NamedTuple):
    """The outcome of one test."""

    file: Path
    name: str
    lines: Mapping[str, list[Line]]
    """Each subscription's diff of expected and actual deliveries."""
    faults: list[str]
    warnings: Mapping[str, list[QueryWarning]]
    """Each subscription's warnings. They rest on the events of the whole file, since one test has few."""

    @property
    def passed(self) -> bool:
        return not self.faults and all(line.status == "matched" for line in chain(*self.lines.values()))


class _Sessions(BaseModel):
    session_workspace: str | None = None


class _Surroundings(_Sessions):
    """The other settings that affect deliveries. The rest, which may need secrets, are not read."""

    policy: LocalPath | None = None
    kafka: _Sessions = _Sessions()


def run_file(path: Path) -> list[Result]:
    file = validate(CaseFile, read_toml(path, "test file"), path)
    place = str(path)
    try:
        with_sources = file.sources or file.config
        declared = SourcesFile.load_sources(with_sources) if with_sources else SourcesFile()
        subscriptions, settings = _subject(file, declared)
        inspections, outcomes = Inspections(subscriptions.values()), []
        for case in file.test:
            place = f"{path}: test {case.name!r}"
            outcomes.append(_run(case, _chosen(case, subscriptions), settings, inspections, declared))
        warnings = {name: inspections.warnings(*checked) for name, checked in subscriptions.items()}
        return [
            Result(path, case.name, lines, faults, {name: warnings[name] for name in lines})
            for case, (lines, faults) in zip(file.test, outcomes, strict=True)
        ]
    except TailwatchError as error:
        error.message = f"{place}: {error.message}"
        raise


def _subject(file: CaseFile, declared: SourcesFile) -> tuple[dict[str, Checked], SequencerSettings]:
    if file.config:
        subscriptions = SubscriptionsFile.load_part(file.config)
        around = validate(_Surroundings, read_toml(file.config, "configuration"), file.config)
    else:
        inline = SubscriptionSettings.model_construct(
            query=file.query or "", parameters=file.parameters, principal=file.principal
        )
        subscriptions, around = SubscriptionsFile(subscriptions={INLINE: inline}), _Surroundings()
    policy = file.policy or around.policy
    checked = check_all(subscriptions, Policy.load(policy) if policy else None, strict=True)
    sessions = BuiltIn(workspace=around.kafka.session_workspace or around.session_workspace)
    return {each.definition.name: each for each in checked}, SequencerSettings(
        sources=dict(declared.built_sources().items()), other_sources=sessions
    )


def _chosen(case: Case, subscriptions: Mapping[str, Checked]) -> list[Checked]:
    for name in case.expect:
        if name == INLINE and name not in subscriptions:
            raise _refusal("with a configuration, say whose deliveries they are: expect.NAME = [...]")
        if name not in subscriptions:
            raise _refusal(f"there is no subscription {name!r}{did_you_mean(name, subscriptions)}")
        if subscriptions[name].program.plan.source == "insights":
            raise _refusal(f"{name!r} reads insights, and a test has only events")
    return [subscriptions[name] for name in case.expect]


def _run(
    case: Case,
    subscriptions: list[Checked],
    settings: SequencerSettings,
    inspections: Inspections,
    declared: SourcesFile,
) -> tuple[dict[str, list[Line]], list[str]]:
    start, records = _records(case, settings, declared)
    registries, references = Registries(declared, settings.sources), declared.read_references()
    until = case.until.since(start) if case.until else LATEST
    if any(each.at and each.at.since(start) > until for each in chain(*case.expect.values())):
        raise _refusal("a delivery is expected after `until`")
    with closing(Backtest(subscriptions, settings, inspections, references)) as backtest:
        timed = TimedBacktest(backtest, start)
        for time, record in records:
            if time > until:
                raise _refusal(f"{record.place} arrives after `until`")
            timed.advance(time)
            registries.wait_for([record])
            timed.add(record)
        if not case.until:
            _close_windows(subscriptions, backtest, timed)
        timed.advance(until)
    faults = []
    if len(timed.rejects) != case.rejected:
        faults.append(f"rejected records: {len(timed.rejects)}, but {case.rejected} expected")
        faults += (f"{getattr(record, 'place', '')}: {cause}" for record, cause in timed.rejects)
    elif not backtest.counts.events:
        faults.append("none of its records is an event")
    lines = {
        definition.name: compare(
            case.expect[definition.name], list(worded(definition, timed.deliveries)), start
        )
        for definition, _ in subscriptions
    }
    return lines, faults


def _close_windows(subscriptions: list[Checked], backtest: Backtest, timed: TimedBacktest) -> None:
    """Run past every window that the events can affect, and refuse a rule that would go on for ever."""
    ends = sorted(
        (backtest.clock + each.size + each.grace + each.longest_lag + each.slack, definition.name)
        for definition, program in subscriptions
        if (each := program.windowing)
    )
    for end, name in ends:
        timed.advance(end)
        if name in backtest.waiting:
            raise _refusal(f"{name!r} is also tried on empty windows, which never end, so give an `until`")


def _records(
    case: Case, settings: SequencerSettings, declared: SourcesFile
) -> tuple[int, Iterable[tuple[int, PlainRecord]]]:
    """Return the test's start, and each record with the time to which it moves the clock."""
    wall = wall_clock()
    route = None if case.source is None else declared.route_of(case.source)
    from_file = read_files([str(case.events_file)], wall, read=reader_for(route)) if case.events_file else ()
    filed = _with_times(routed(from_file, route), wall, settings)
    start, head = _USUAL_START, []
    for time, record in filed:
        head.append((time, record))
        if time != EARLIEST:
            start = time
            break
    if case.start:
        start = case.start.milliseconds
    samples = list(_with_times(sample_records(case.events, start, wall, declared), wall, settings))
    return start, heapq.merge(chain(head, filed), samples, key=itemgetter(0))


def _with_times(
    records: Iterable[PlainRecord], wall: int, settings: SequencerSettings
) -> Iterator[tuple[int, PlainRecord]]:
    for record in records:
        time = settings.source_of(record).time_of(record)
        yield time if time is not None and believable(time, wall) else EARLIEST, record


def _refusal(message: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", message)

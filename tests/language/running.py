"""Backtests in this process, set up as `tailwatch query` sets them up."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tailwatch.agents.embedded.backtest import Backtest
from tailwatch.agents.embedded.inspections import Inspections
from tailwatch.cli.commands.query import one_query
from tailwatch.cli.support.options import parameters
from tailwatch.files.merge import read_files
from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.sequencing.sequencer import Counts, SequencerSettings
from tailwatch.runtime.clock import wall_clock

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "docs/examples/events.jsonl"
POLICY = ROOT / "docs/examples/policy.toml"
_ANSWER_KEYS = ("kind", "key", "row", "rows", "partial")


class Run(NamedTuple):
    deliveries: list[dict[str, Any]]
    counts: Counts


def backtest(
    query: str,
    events: Path = SAMPLE,
    params: Sequence[str] = (),
    policy: Path | None = None,
    principal: str | None = None,
    until: str | None = None,
) -> Run:
    subscriptions = one_query(query, parameters(params), policy, principal, DEFAULT_LIMITS)
    records = list(read_files([str(events)], wall_clock(), lambda done, total: None))
    with closing(Backtest(subscriptions, SequencerSettings())) as test:
        steps = [*test.feed(records), *test.finish(parse_time(until) if until else None)]
    deliveries = [delivery for step in steps for delivery in step.deliveries]
    return Run(msgspec.json.decode(msgspec.json.encode(deliveries)), test.counts)


def warnings(
    query: str,
    events: Path = SAMPLE,
    params: Sequence[str] = (),
    policy: Path | None = None,
    principal: str | None = None,
) -> list[QueryWarning]:
    subscriptions = one_query(query, parameters(params), policy, principal, DEFAULT_LIMITS)
    inspections = Inspections(subscriptions)
    with closing(Backtest(subscriptions, SequencerSettings(), inspections)) as test:
        list(test.feed(list(read_files([str(events)], wall_clock()))))
    return inspections.warnings(*subscriptions[0])


def answers(deliveries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """What deliveries say, without their ids, in a form in which `true` is not equal to 1."""
    return [
        {key: _strict(found[key]) for key in _ANSWER_KEYS if found.get(key) not in (None, False)}
        for found in deliveries
    ]


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_strict, value))
    return (value,) if isinstance(value, bool) else value

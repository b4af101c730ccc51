"""Explain a view: whether the resource or its group is in it, and what its timers are.

Most views need no history but their warm-up. What `until` holds, or an edit has handed on, can depend on any
amount. So a view is replayed from ever earlier starts, until its standing is certain or the replay begins
where the subscription did.
"""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from tailwatch.pipeline.ad_hoc.moments import Moment, first_time
from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.basics.times import HOUR, LATEST, format_duration, format_time
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.subscriptions.inheritance import may_inherit
from tailwatch.pipeline.subscriptions.warm_up import clock_at
from tailwatch.pipeline.why.findings import Finding, Timer
from tailwatch.pipeline.why.groups import described_group, name_of
from tailwatch.pipeline.why.inquiry import Found, Inquiry, Steps
from tailwatch.pipeline.why.own_log import OwnLog
from tailwatch.pipeline.why.replay import Replay
from tailwatch.pipeline.why.rules import Rule
from tailwatch.pipeline.why.terms import Report

_FIRST_LOOK_BACK, _GROWTH = HOUR, 8
_EVENTS_FOR_SINCE = 2000
"""How many of a resource's events are read only to learn since when it has been in its state."""


def explain_view(inquiry: Inquiry, rules: Sequence[Rule], found: Found) -> Steps[Finding]:
    """`rules` is the version to explain, followed by those that it may have inherited from."""
    rule, resource = rules[0], found.resource
    program, report = rule.program, Report(rule.terms)
    replay = yield from _Search(inquiry, found).replayed(rules, inquiry.moment, None)
    if program.cost.check:
        program.cost.check(resource)
    standing, row = replay.standing, replay.row_of(replay.resource or resource)
    passes = yield from report.add(("where", "lookup"), row)
    finding = Finding(
        resource=found.described(rule.terms),
        state=standing.state,
        verdict="",
        conditions=report.conditions,
        timers=report.timers,
    )
    if program.summary:
        yield from report.add(("count_if",), row)
        keys = [get(row) for get in program.summary.keys]
        finding.group = described_group(program, keys, standing.row, passes and not found.deletion)
    yield from report.add(("having", "until"), standing.row if program.summary else row)
    if found.deletion:
        finding.timers.clear()
    if program.sort_key:
        finding.rank = _rank(program, replay, resource.key())
        finding.state = "inactive" if finding.rank is None else "firing"
    else:
        finding.timers[:0] = _timers(program, replay)
        finding.since = _since(inquiry, rule, replay)
    finding.verdict = _verdict(program, replay, found, finding, report)
    return finding


class _Search:
    """Looks for the latest start from which a replay gives the true standing."""

    def __init__(self, inquiry: Inquiry, found: Found) -> None:
        self._inquiry, self._found, self._key = inquiry, found, found.resource.key()

    def replayed(self, rules: Sequence[Rule], end: Moment, group: bytes | None) -> Steps[Replay]:
        inquiry, rule = self._inquiry, rules[0]
        program, own = rule.program, None
        if not (program.lookups or program.summary or program.sort_key):
            own = OwnLog(inquiry, self._key, None if self._found.deletion else self._found.resource)
        warm_up = (program.hold or 0) + (program.keep or 0)
        look_back = _FIRST_LOOK_BACK if own else 0
        while True:
            start, is_first = self._start(rules, end, look_back, warm_up)
            if own:
                yield from own.reach_back(start.clock - warm_up)
            replay = Replay(inquiry, cast(Log, own or inquiry.log), program, self._key, group)
            yield from self._run(replay, rules, start, end)
            if program.summary and group is None:  # only now are the resource's partners known
                row = replay.row_of(replay.resource or self._found.resource)
                group = replay.group = b"".join(order_key(get(row)) for get in program.summary.keys)
                replay.is_certain = False
                replay.look()
                replay.since = None
                if start != end:
                    continue
            # A subscription that still has its beginning in the log has left nothing in doubt.
            is_whole = is_first and (not inquiry.log.earliest or start.position > inquiry.log.earliest)
            replay.is_certain |= is_whole or not program.needs_all_history
            wants_since = own is not None and replay.since is None and own.events_found < _EVENTS_FOR_SINCE
            if is_first or (replay.is_certain and not wants_since):
                return replay
            look_back = look_back * _GROWTH or _FIRST_LOOK_BACK
            yield from _discard(replay)

    def _start(self, rules: Sequence[Rule], end: Moment, look_back: int, warm_up: int) -> tuple[Moment, bool]:
        """Where to begin a replay, and whether no earlier start would help."""
        log, version = self._inquiry.log, rules[0].version
        start = end
        if look_back:
            start = Moment(
                min(log.position_at(end.clock - look_back + 1), end.position), end.clock - look_back
            )
        edit = _edit_of(rules, end)
        if edit and edit.clock >= start.clock - warm_up:
            start = min(start, edit)
        first = Moment(log.earliest, clock_at(log, log.earliest))
        if rules[0].program.needs_all_history or edit:
            first = max(first, version.beginning(log) or first)
        first = min(first, end)
        return (first, True) if start <= first or start.clock < first_time(log) else (start, False)

    def _run(self, replay: Replay, rules: Sequence[Rule], start: Moment, end: Moment) -> Iterator[None]:
        yield from replay.begin(start)
        if (edit := _edit_of(rules, end)) and start.position <= edit.position:
            yield from replay.run_to(edit)
            old = yield from self.replayed(rules[1:], edit, replay.group)
            yield from replay.inherit(old)
            yield from _discard(old)
        yield from replay.run_to(end)


def _edit_of(rules: Sequence[Rule], end: Moment) -> Moment | None:
    """Where the first rule inherited from the second, if it had by the end."""
    definition, made = rules[0].version
    if len(rules) == 1 or made is None or made.global_seq > end.position or not may_inherit(definition):
        return None
    return Moment(made.global_seq, made.stamp)


def _discard(replay: Replay) -> Iterator[None]:
    start: bytes | None = b""
    while start is not None:
        start = replay.subscription.space.clear_some(start)
        yield


def _rank(program: Program, replay: Replay, key: bytes) -> int | None:
    ranking: Ranking | None = getattr(replay.subscription.operator, "ranking", None)
    if not (ranking and program.sort_key and replay.standing.passes):
        return None
    placed = program.sort_key(replay.standing.row) + (key if replay.group is None else replay.group)
    return ranking.keys.index(placed) + 1 if placed in ranking.keys else None


def _since(inquiry: Inquiry, rule: Rule, replay: Replay) -> str | None:
    """A replay may begin before the subscription did, but nothing fired before that."""
    if replay.since is None:
        return None
    made, begun = rule.version.made, rule.version.beginning(inquiry.log)
    is_new = made is not None and made.replaced is None
    return format_time(
        max(replay.since, begun.clock) if is_new and begun and begun <= inquiry.moment else replay.since
    )


def _timers(program: Program, replay: Replay) -> list[Timer]:
    is_in, deadline, *_ = replay.standing
    timers = []
    if is_in and program.hold:
        timers.append(_timer("for", program.hold, replay.since, elapsed=True))
    if deadline is not None:
        kind, duration = ("keep", program.keep) if is_in else ("for", program.hold)
        timers.append(_timer(kind, duration or 0, deadline if replay.clock else None, elapsed=False))
    return timers


def _timer(kind: str, duration: int, due: int | None, elapsed: bool) -> Timer:
    if due is None:
        return Timer(kind=kind, since=None, due=None, elapsed=elapsed)
    return Timer(
        kind=kind, since=format_time(due - duration), due=format_time(min(due, LATEST)), elapsed=elapsed
    )


def _verdict(program: Program, replay: Replay, found: Found, finding: Finding, report: Report) -> str:
    group, sentences = finding.group, list[str]()
    if found.deletion:
        sentences.append(f"It was deleted at {format_time(found.deletion.stamp)}.")
    elif group and not group.member:
        sentences.append(f"It is not counted: {report.failures('where')}.")
    if group:
        whose = "Its group" if group.member else "The group that it would count in"
        subject = f"{whose}, {name_of(group.key)}," if group.key else "The rule's one group"
        failure = "it is empty" if group.values is None else report.failures("having")
        sentences.append(f"{subject} {_standing_in_words(program, replay, finding, failure)}.")
    elif found.deletion:
        sentences.append("So it is not firing. The conditions shown are from just before that.")
    else:
        sentences.append(f"It {_standing_in_words(program, replay, finding, report.failures('where'))}.")
    if not replay.is_certain:
        sentences.append(
            "This is not certain: if it fired before the oldest retained event, it may still be firing."
        )
    return " ".join(sentences)


def _standing_in_words(program: Program, replay: Replay, finding: Finding, failure: str) -> str:
    is_in, deadline, passes, _ = replay.standing
    if program.sort_key and passes:
        if finding.rank is None:
            return f"passes the conditions, but is not among the first {program.limit:,} of the ranking"
        return f"is number {finding.rank:,} in the ranking"
    if program.sort_key:
        return f"is not in the ranking: {failure}"
    timer: Any = next((each for each in finding.timers if each.kind != "age" and not each.elapsed), None)
    if not is_in and deadline is not None:
        hold = format_duration(program.hold or 0)
        waits = f"is pending: it passes the conditions, and fires once it has done so for {hold}"
        return (
            f"{waits}. That wait began at {timer.since}, so it fires at {timer.due}" if timer.due else waits
        )
    if not is_in:
        return f"is not firing: {failure}"
    firing = f"has been firing since {finding.since}" if finding.since else "is firing"
    if passes:
        return f"{firing}: it passes the conditions"
    if deadline is not None:
        return f"{firing}, although {failure}. The rule's `keep` keeps it firing until {timer.due}"
    return f"{firing}, although {failure}. It resolves only when the rule's `until` condition is true"

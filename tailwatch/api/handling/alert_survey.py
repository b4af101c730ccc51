"""Collect one page of the alerts of the views that run on this worker, and count them all.

Each view is read in four steps:

1. Wait a moment until it has reached the place where the log ended when the request came, and runs under its
   principal's present grants.
2. List its pending keys, from its timers.
3. Bring the copy of its rows (`agents/host/alerts/firing.py`) up to its latest delivery.
4. Take the firing alerts from that copy. A key that fired during step 2 is now among them, so it is dropped
   from the pending ones, and no alert is missed on its way from one state to the other.

A view that cannot be read is named in the answer, and never counts as one in which nothing is firing.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from tailwatch.agents.host.alerts.firing import FiringAlerts, severity_of
from tailwatch.agents.host.alerts.places import END, FirstAlerts, place_of, severity_prefix
from tailwatch.agents.host.shards.runner import ShardRunner
from tailwatch.agents.sinks.text.wording import alert_key
from tailwatch.api.handling.call import Call
from tailwatch.models.alerts import IncompleteView
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS
from tailwatch.pipeline.subscriptions.pending import list_pending
from tailwatch.runtime.clock import wall_clock
from tailwatch.tables.state.alert_table import StoredAlert

_SETTLING_SECONDS = 1.5
"""How long a request waits for a view that is loading or behind."""
_READING_SECONDS = 4
"""How long it works on the copies. The next request goes on from there."""
_POLL_SECONDS = 0.01
_PENDING_BYTES = 200
_MOST_SEVERITIES = 100
"""Each severity is counted by itself, and a template could give every row another."""
MOVING = "its shard is moving between workers, or its worker does not answer"

Steps = Iterator[bool]
"""Work in steps. After each, it yields whether it can go on at once."""


class Filters(NamedTuple):
    """Which alerts a request asks for. Each is empty if any will do."""

    states: frozenset[str]
    severities: frozenset[str]

    def allow_state(self, state: str) -> bool:
        return not self.states or state in self.states

    def allow_severity(self, severity: str) -> bool:
        return not self.severities or severity in self.severities


class _UnreadableError(Exception):
    """Its arguments are the reason and the message of an `IncompleteView`."""


def _check_severities(severities: Collection[str]) -> None:
    if len(severities) > _MOST_SEVERITIES:
        message = f"its alerts have more than {_MOST_SEVERITIES} different severities; change alert.severity"
        raise _UnreadableError("too_large", message)


class Survey:
    """One request's reading of the views on this worker."""

    def __init__(
        self, call: Call, grants: Mapping[str | None, Grants], filters: Filters, start: bytes, limit: int
    ) -> None:
        """`grants` has the present ones of each owner. It is empty for an operator, who may see any row."""
        self.page: FirstAlerts[tuple[Definition, StoredAlert]] = FirstAlerts(start, limit)
        self.counts: Counter[tuple[str, str]] = Counter()
        """The number of alerts, by severity and state."""
        self.incomplete: list[IncompleteView] = []
        self._call, self._grants, self._filters = call, grants, filters
        self._copies, self._head = call.shared.firing, call.node.replica.head.global_seq
        self._began = time.monotonic()

    async def read_shard(self, runner: ShardRunner, definitions: Sequence[Definition]) -> None:
        """The views take their steps in rotation, so that a large one does not use up the others' time."""
        call, lock = self._call, runner.between_checkpoints
        ready = deque((each, self._read(runner, each)) for each in definitions)
        waiting: list[tuple[Definition, Steps]] = []

        def work(ends: float) -> None:
            while ready:
                view = ready.popleft()
                if (can_go_on := next(view[1], None)) is not None:
                    (ready if can_go_on else waiting).append(view)
                if time.monotonic() >= ends:
                    return

        while ready or waiting:
            if not ready:
                await asyncio.sleep(_POLL_SECONDS)
            ready += waiting
            waiting.clear()
            async with call.turn() as ends:
                if not lock.locked():
                    work(ends)
                    continue
            # A busy shard is nearly always making a checkpoint, so this step is done right after the next.
            with suppress(TimeoutError):
                async with asyncio.timeout(_READING_SECONDS), lock:
                    began = time.monotonic()
                    work(began + STEP_SECONDS)
                    call.node.scheduler.spend(call.principal, time.monotonic() - began)
                    continue
            for definition, _ in ready:
                self._note(definition, "unavailable", "its shard cannot store its progress")
            return

    def _read(self, runner: ShardRunner, definition: Definition) -> Steps:
        try:
            member = yield from self._settled(runner, definition)
            if member is None:
                return
            running, is_behind = member.running, self._is_behind(runner, member)
            for can_go_on in self._collect(runner, member, definition):
                yield can_go_on
                if runner.stopped:
                    raise _UnreadableError("unavailable", MOVING)
                if member.running is not running or member.stage not in ("front", "behind"):
                    raise _UnreadableError("loading", "it was edited, stopped or given new grants just now")
            if is_behind:
                self._note(definition, "behind", "it is behind the log, so its alerts may be out of date")
        except _UnreadableError as error:
            self._note(definition, *error.args)
        except LimitError as error:
            self._note(definition, "too_large", error.message)

    def _settled(self, runner: ShardRunner, definition: Definition) -> Generator[bool, None, Member | None]:
        """The view, once it can be read. It is None if its start is yet to come."""
        grants = self._grants.get(definition.principal)
        while True:
            if runner.stopped or runner.shard.unread < 0:
                raise _UnreadableError("unavailable", MOVING)
            member, is_late = runner.shard.members.get(definition.key), self._is_past(_SETTLING_SECONDS)
            if member and member.definition.incarnation == definition.incarnation:
                progress = member.progress
                if member.stage == "stopped":
                    raise _UnreadableError("stopped", member.channel.stop_reason or "it has stopped")
                if member.stage == "waiting" and (member.start_time or 0) > wall_clock():
                    return None
                is_whole = member.stage == "front" or (
                    member.stage == "behind"
                    and member.next_stop is None
                    and progress.position >= progress.watermark
                )
                is_granted = grants is None or grants.digest() == member.definition.grants.digest()
                if is_whole and is_granted and (is_late or not self._is_behind(runner, member)):
                    return member
            if is_late:
                raise _UnreadableError("loading", "it is still starting, or taking up an edit or new grants")
            yield False

    def _is_behind(self, runner: ShardRunner, member: Member) -> bool:
        return (runner.shard.front if member.stage == "front" else member.progress.position) < self._head

    def _collect(self, runner: ShardRunner, member: Member, definition: Definition) -> Steps:
        filters, page, first_seq = self._filters, self.page, member.channel.seq
        severities: dict[str, str] = {}
        """The severity of each pending alert, by its key."""
        pending: FirstAlerts[tuple[str, StoredAlert]] = FirstAlerts(page.start, page.limit)
        if filters.allow_state("pending"):
            yield from self._list_pending(member, definition, severities, pending)
        if filters.allow_state("firing"):
            goal = member.channel.seq

            def copy() -> FiringAlerts:
                return self._copies.of(runner, member.definition)

            yield from self._catch_up(copy, member, goal)
            if severities and member.channel.seq != first_seq:
                for number, key in enumerate(list(severities)):
                    if copy().table.start_of(key):
                        del severities[key]
                    if number % 256 == 255:
                        yield True
                yield from self._catch_up(copy, member, goal)
            self._take_firing(copy(), definition)
        self.counts.update((severity, "pending") for severity in severities.values())
        page.end_at(pending.stop)
        for place, size, (key, alert) in pending.kept:
            if key in severities:
                page.offer(place, size, (definition, alert))

    def _list_pending(
        self,
        member: Member,
        definition: Definition,
        severities: dict[str, str],
        first: FirstAlerts[tuple[str, StoredAlert]],
    ) -> Steps:
        subscription, head = member.subscription, self._call.node.replica.head
        different: set[str] = set()
        start: bytes | None = b""
        while start is not None:
            found, start = list_pending(subscription, head.clock, start)
            self._call.claim.add(_PENDING_BYTES * len(found))
            for key, row, deadline in found:
                delivery = Delivery("", 0, None, "live", "enter", row, key)
                severity, known_as = (
                    severity_of(definition, delivery),
                    alert_key(definition.lineage, delivery),
                )
                if known_as in severities or not self._filters.allow_severity(severity):
                    continue
                severities[known_as] = severity
                different.add(severity)
                _check_severities(different)
                since = deadline - (subscription.program.hold or 0) if deadline else definition.created_at
                place = place_of(severity, True, since, definition.name, key, known_as)
                if first.start <= place < min(first.stop, self.page.stop):
                    alert = StoredAlert(msgspec.json.encode(delivery), since, True, deadline, is_pending=True)
                    first.offer(place, len(alert.delivery), (known_as, alert))
            if start is not None:
                yield True

    def _catch_up(self, copy: Callable[[], FiringAlerts], member: Member, goal: int) -> Steps:
        """The copy is looked up for each step, since another request may have replaced it."""
        while not copy().has_reached(goal):
            has_moved = copy().step(member)
            if len(severities := copy().table.counts) > _MOST_SEVERITIES:
                copy().skip_history()
                _check_severities(severities)
            if self._copies.is_over_quota(member.definition.principal):
                copy().skip_history()
                message = "the rows of its principal's views take more than quotas.spill_bytes"
                raise _UnreadableError("too_large", message)
            if copy().has_reached(goal):
                return
            if self._is_past(_READING_SECONDS):
                raise _UnreadableError("loading", "its rows are still being read; ask again")
            yield has_moved

    def _take_firing(self, copy: FiringAlerts, definition: Definition) -> None:
        page, filters = self.page, self._filters
        wanted = sorted(filter(filters.allow_severity, copy.table.counts), key=severity_prefix)
        for severity in wanted:
            self.counts[severity, "firing"] += copy.table.counts[severity]
        prefixes = map(severity_prefix, wanted)
        ranges = [(each, prefix_end(each)) for each in prefixes] if filters.severities else [(b"", END)]
        for start, stop in ranges if wanted else ():
            for place, alert in copy.table.between(max(start, page.start), min(stop, page.stop)):
                if not page.offer(place, len(alert.delivery), (definition, alert)):
                    return

    def _is_past(self, seconds: float) -> bool:
        return time.monotonic() >= self._began + seconds

    def _note(self, definition: Definition, reason: str, message: str) -> None:
        self.incomplete.append(IncompleteView(definition.name, definition.principal, reason, message))

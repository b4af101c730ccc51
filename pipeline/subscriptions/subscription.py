"""One running subscription.

An event passes three steps: the principal's grants, the query's `where`, and the operator, which keeps the
state and makes deliveries. Nothing that the grants hide gets past the first step. If the query has lookups,
the resources that they can find pass the same first step.

Each delivery goes through the subscription's `Channel`, which numbers it, into a `DeliveryBuffer`, which all
subscriptions of a shard share until the next checkpoint.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any, TypeVar, TypeVarTuple

from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.basics.state import State, space_in
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.insights import forgetting
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition, Event, JsonObject, Resource
from tailwatch.pipeline.log.reading import workspaces_to_read
from tailwatch.pipeline.log.revisions import FORGOTTEN, InsightEvent, Insights
from tailwatch.pipeline.operators.base import EventOperator, Operator, ViewOperator
from tailwatch.pipeline.operators.filter import Filter
from tailwatch.pipeline.operators.grouped_view import GroupedView
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.operators.pattern import Pattern
from tailwatch.pipeline.operators.ranking import RankedRows
from tailwatch.pipeline.operators.stepwise_view import StepwiseView
from tailwatch.pipeline.operators.timers import FIRST_TICK
from tailwatch.pipeline.operators.top_n import TopN
from tailwatch.pipeline.operators.tracked_view import TrackedView
from tailwatch.pipeline.operators.view import HeldView, RankedView, View
from tailwatch.pipeline.operators.window import WindowOperator
from tailwatch.pipeline.output.deliveries import Delivery, Kind, Shown, has_stopped
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Allowance, Stopwatch
from tailwatch.pipeline.subscriptions.supervisor import Supervisor

Origin = tuple[Definition, Shown | None, Sequence[str], int, int]
"""A delivery's definition, what it shows, the ids of the events that caused it, the log's clock then, and its
`Operator.time`. That clock may be a hidden entry's, so only the last may be shown.
"""
_Read = TypeVar("_Read")
_Arguments = TypeVarTuple("_Arguments")

_ROOM = 2 * 1024 * 1024
_DELIVERY_BYTES = 200
"""What a delivery weighs beside its row."""
_STRIKES = 3
"""A subscription is costly once its slow calls outnumber its quick ones by this many."""


class DeliveryBuffer:
    """Collects deliveries, knows which entry is causing them, and says when a step has done enough."""

    def __init__(self, stopwatch: Stopwatch = float) -> None:
        """Without a stopwatch, time stands still, and only the deliveries' bytes end a step."""
        self.global_seq = 0
        self.stamp = 0
        self.pending: list[tuple[Channel, Delivery]] = []
        self.room = _ROOM
        self.stopwatch = stopwatch
        self.ends_at = math.inf
        """When the step that is under way should end, by the stopwatch."""
        self.supervisor = Supervisor()

    @property
    def is_full(self) -> bool:
        return self.room <= 0

    def must_pause(self) -> bool:
        return self.room <= 0 or self.stopwatch() >= self.ends_at

    def begin_step(self, seconds: float) -> None:
        self.ends_at = self.stopwatch() + seconds

    @contextmanager
    def reading(self, read: Callable[[*_Arguments], _Read], *arguments: *_Arguments) -> Iterator[_Read]:
        """Read entries or resources, and give the block some time to use them, even past the step's end.

        What a step does not use is read again. So if reading could take all of a step, as it does on a slow
        machine, each step would read hundreds of items and use only one.
        """
        ends_at, began = self.ends_at, self.stopwatch()
        found, now = read(*arguments), self.stopwatch()
        self.ends_at = max(ends_at, now + min(now - began, STEP_SECONDS / 2))
        try:
            yield found
        finally:
            self.ends_at = ends_at

    def take(self) -> list[tuple["Channel", Delivery]]:
        pending, self.pending, self.room = self.pending, [], _ROOM
        return pending


class Channel:
    """Numbers a subscription's deliveries. Their ids depend on nothing that is hidden from its principal."""

    def __init__(self, definition: Definition, buffer: DeliveryBuffer, watermark: int | None = None) -> None:
        self.buffer = buffer
        self.watermark = watermark
        """The last entry whose deliveries count as replay, or None if all do."""
        self.seq = 0
        self.origins: list[Origin] | None = None
        """For a durable subscription, the origin of each delivery that is not yet stored."""
        self.text_columns: Sequence[str] = ()
        """The keys of its rows that may hold an insight's text, which has to stay forgettable."""
        self.stop_reason: str | None = None
        self.redefine(definition)

    def redefine(self, definition: Definition) -> None:
        self.definition = definition
        self._id_hash = blake2b(definition.incarnation.encode() + definition.grants.digest(), digest_size=16)

    def emit(
        self,
        kind: Kind,
        row: JsonObject | None = None,
        key: Any = None,
        shows: Shown | None = None,
        causes: Sequence[str] = (),
        time: int = 0,
    ) -> Delivery:
        buffer, definition = self.buffer, self.definition
        self.seq += 1
        id_hash = self._id_hash.copy()
        id_hash.update(self.seq.to_bytes(8))
        # A backlog that is sequenced after the subscription was made is history all the same.
        replay = (
            self.watermark is None
            or buffer.global_seq <= self.watermark
            or buffer.stamp < definition.created_at
        )
        global_seq = buffer.global_seq if definition.grants.everything else None
        delivery = Delivery(
            id_hash.hexdigest(), self.seq, global_seq, "replay" if replay else "live", kind, row, key
        )
        delivery.subscription = definition.name or None
        buffer.pending.append((self, delivery))
        buffer.room -= _DELIVERY_BYTES
        if self.origins is not None:
            self.origins.append((definition, shows, causes, buffer.stamp, time))
        return delivery

    def notify(self, code: str, message: str) -> None:
        notice = self.emit("notice")
        notice.code, notice.message = code, message
        if has_stopped(code):
            self.stop_reason = message


class Subscription:
    """A compiled query with its state, running under one principal's grants."""

    def __init__(self, channel: Channel, program: Program, state: State, prefix: bytes = b"") -> None:
        self.channel = channel
        self.program = program
        self.grants = channel.definition.grants
        self.space = space_in(
            state, prefix or operator_prefix(channel.definition), program.limits.state_entries
        )
        self.space.weight_limit = program.limits.state_bytes
        self.operator = _operator_for(program)(program, self.space, self._emit)
        self.operator.must_pause = channel.buffer.must_pause
        self.allowance = Allowance(channel.buffer.stopwatch)
        """A shard replaces this with the allowance that all of the principal's subscriptions share."""
        self.strikes = 0
        """How many more of its recent calls were slow than were quick."""
        self.is_indexed = program.cost.check is None
        """Whether an index may try its conditions for it. Time spent there is charged to nobody."""
        self._check_cost = program.cost.check
        self.operator.notes_sources = program.plan.source == "insights" or not self.grants.everything
        self.began = 0
        """The position after which it delivers."""
        self.insights: Insights | None = None
        channel.text_columns = forgetting.text_columns(program)
        self._reads_text = forgetting.reads_text(program)
        self.is_view = isinstance(self.operator, ViewOperator)
        self.stopped = False
        self._where = None if program.captures else program.where
        self.lookups = Lookups(program.lookups, self.space) if program.lookups and not self.is_view else None
        """The lookups of a query of events. A view keeps its own."""
        if isinstance(self.operator, ViewOperator):
            self._on_change = self.operator.on_change
        elif isinstance(self.operator, EventOperator):
            self._on_event = self.operator.on_event

    @property
    def is_costly(self) -> bool:
        return self.strikes >= _STRIKES

    def note_pace(self, is_slow: bool) -> None:
        self.strikes = min(self.strikes + 1, 2 * _STRIKES) if is_slow else max(self.strikes - 1, 0)

    def on_event(self, event: Event) -> bool:
        """Returns whether the event may have changed its state."""
        seen = event if self.grants.everything else as_seen_by(self.grants, event)
        if self.lookups is not None:
            old, new = self._partner(event.previous, self.grants), self._partner(event.after(), self.grants)
            self.lookups.change(old, new)
            if seen is not None and not event.seeded:
                self.offer(seen)
            return seen is not None or old is not None
        return seen is not None and self.offer(seen)

    def offer(self, seen: Any) -> bool:
        """Give the operator an event or revision that the principal may see, if it passes the `where`."""
        if self._check_cost:
            self._check_cost(seen)
        if self._where is not None and self._where(seen) is not True:
            return False
        if self.lookups is not None:
            seen, joined_where = self.lookups.joined(seen), self.program.joined_where
            if joined_where is not None and joined_where(seen) is not True:
                return False
        self.operator.causes = (seen.cause,)
        self._on_event(seen)
        return True

    def on_revision(self, event: InsightEvent) -> bool:
        if self._reads_text and event.insight["status"] == FORGOTTEN and not self.operator.is_busy:
            self._drop_text_of(event)
        self.offer(event)
        return True

    def on_change(self, event: Event) -> bool:
        old, new = self._member(event.previous, self.grants), self._member(event.after(), self.grants)
        if old is None and new is None:
            return False
        resource = event.resource  # the event that moves a resource out of sight is itself hidden
        is_shown = not event.seeded and self.grants.allow(resource.workspace_id, resource.type)
        self.operator.causes = (event.cause,) if is_shown else ()
        self.operator.global_seq, self.operator.time = event.global_seq, event.stamp
        self._on_change(old, new, event.stamp)
        return True

    def load(self, page: Iterable[Resource], former: Grants | None, stamp: int, clock: int) -> bytes | None:
        """Show a view one page of a snapshot. Its resources count as having passed the `where` since `stamp`.

        After a change of grants, the view already holds what the `former` grants allow. Otherwise this is its
        first snapshot, taken at `clock`. If the step ends early, return the key of the resource to go on
        from. A query of events loads a snapshot in the same way, for its lookups.
        """
        operator, must_pause = self.operator, self.operator.must_pause
        operator.causes, operator.time = (), 0
        try:
            for at, resource in enumerate(page):
                if at and must_pause():
                    return resource.key()
                if not isinstance(operator, ViewOperator):
                    assert self.lookups is not None
                    old = self._partner(resource, former) if former else None
                    self.lookups.change(old, self._partner(resource, self.grants))
                    continue
                new = self._member(resource, self.grants)
                if former is None:
                    if new is not None:
                        operator.on_snapshot(new, stamp, clock)
                elif (old := self._member(resource, former)) is not new:
                    operator.on_change(old, new, stamp)
        except LimitError as error:
            self.stop(error.code, error.message)
        return None

    def end_load(self) -> bool:
        """Finish the snapshot. If this returns False, the step has ended early, so call it again."""
        self.operator.time = 0
        try:
            return self.stopped or not isinstance(self.operator, ViewOperator) or self.operator.end_rebuild()
        except LimitError as error:
            self.stop(error.code, error.message)
            return True

    def end_quiet(self, clock: int) -> None:
        try:
            self.operator.end_quiet(clock)
        except LimitError as error:
            self.stop(error.code, error.message)

    def begin_load(self, clock: int, former: Grants | None = None) -> None:
        if isinstance(self.operator, ViewOperator):
            self.operator.begin_rebuild(clock, former is not None and not self.grants.covers(former))

    def begin_with_the_log(self) -> None:
        """Start a subscription where the log starts, with no history to read and an empty snapshot."""
        self.begin_load(0)
        while not self.end_load():
            pass

    @property
    def workspaces(self) -> Collection[str] | None:
        """The workspaces whose entries it must read next, or None for all.

        While it waits for the log's clock to start, it reads all, since a hidden entry may start the clock.
        """
        is_waiting = self.operator.due == FIRST_TICK
        return None if is_waiting else workspaces_to_read(self.program.plan.source, self.grants)

    def passes(self, resource: Resource) -> bool:
        """Whether a resource is visible, and passes a view's first `where`."""
        return self._member(resource, self.grants) is not None

    def stop(self, code: str, message: str) -> None:
        """Stop with a notice. A large state is left for the host to delete, a little at a time."""
        self.stopped = True
        if self.space.is_small:
            self.space.clear()
        self.operator.due = None
        self.channel.notify(code, message)

    def fail(self, error: Exception) -> None:
        """Stop because of what a call raised, unless the host finds that the fault lies elsewhere."""
        supervisor, definition = self.channel.buffer.supervisor, self.channel.definition
        reason = error if isinstance(error, LimitError) else supervisor.contain(definition, error)
        self.stop(reason.code, reason.message)

    def _emit(
        self,
        kind: Kind,
        row: JsonObject | None = None,
        key: Any = None,
        shows: Shown | None = None,
        rows: list[JsonObject] | None = None,
    ) -> Delivery:
        channel = self.channel
        if isinstance(rows, RankedRows):  # a ranking shares rows with the last, unless they may be blanked
            channel.buffer.room -= 8 * len(rows) + (rows.bytes if channel.text_columns else rows.new_bytes)
        else:
            channel.buffer.room -= self.program.limits.check_row(size_of(row))
        delivery = channel.emit(kind, row, key, shows, self.operator.causes, self.operator.time)
        delivery.rows = rows
        # Its state may still hold the text of an insight that is forgotten further on in the log.
        if (
            channel.text_columns
            and self.insights
            and forgetting.last_forgotten(self.insights) >= channel.buffer.global_seq
        ):
            forgetting.blank(delivery, shows, channel.text_columns, self.insights)
        return delivery

    def _drop_text_of(self, tombstone: InsightEvent) -> None:
        """Build the state again from the insight stream, in which the text is already gone."""
        operator, insights = self.operator, self.insights
        assert isinstance(operator, EventOperator) and insights is not None
        if not operator.may_hold(
            {each.global_seq for each in insights.history(tombstone.id, tombstone.global_seq)}
        ):
            return
        was_quiet = operator.quiet
        operator.begin_quiet()
        for revision in forgetting.revisions_before(insights, tombstone, self.began, operator.horizon):
            if event := InsightEvent.of(revision, self.grants):
                operator.pass_time(event.stamp)
                while self.offer(event) and operator.is_busy:
                    pass
        operator.pass_time(tombstone.stamp)
        if not was_quiet:
            operator.end_quiet(tombstone.stamp)

    def _member(self, resource: Resource | None, grants: Grants) -> Resource | None:
        if resource is None or not grants.allow(resource.workspace_id, resource.type):
            return None
        if self._check_cost:
            self._check_cost(resource)
        return resource if self._where is None or self._where(resource) is True else None

    def _partner(self, resource: Resource | None, grants: Grants) -> Resource | None:
        return as_partner(self.program, grants, resource)


def as_partner(program: Program, grants: Grants, resource: Resource | None) -> Resource | None:
    """Return a resource for the program's lookups to consider, unless it is hidden."""
    if resource is None or not grants.allow(resource.workspace_id, resource.type):
        return None
    if program.check_partner:
        program.check_partner(resource)
    return resource


def as_seen_by(grants: Grants, event: Event) -> Event | None:
    """Return the event as these grants show it: None if it is hidden, and without a hidden previous state."""
    resource, previous = event.resource, event.previous
    if not grants.allow(resource.workspace_id, resource.type):
        return None
    if previous is None or (
        previous.workspace_id == resource.workspace_id and previous.type == resource.type
    ):
        return event
    if grants.allow(previous.workspace_id, previous.type):
        return event
    return replace(event, previous=None)


def state_prefix(definition: Definition) -> bytes:
    return b"o" + definition.incarnation.encode()


def operator_prefix(definition: Definition, generation: int = 0) -> bytes:
    """Return the prefix of an operator's keys. The generation rises when a large state is discarded."""
    return state_prefix(definition) + (b"-%d." % generation if generation else b".")


def _operator_for(program: Program) -> type[Operator]:
    if program.plan.source == "resources":
        if program.captures:
            return TrackedView
        if program.summary:
            return StepwiseView if program.holds_rows else GroupedView
        return RankedView if program.sort_key else HeldView if program.hold else View
    operators: dict[str, type[Operator]] = {
        "filter": Filter,
        "top-n": TopN,
        "window": WindowOperator,
        "pattern": Pattern,
    }
    return operators[program.shape]

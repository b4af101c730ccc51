"""Run subscriptions that stand at one position of the log: entries go in, deliveries come out.

For each entry, an engine does three things:

1. It moves the clock to the entry's stamp, and wakes each subscription that has something due by then, such
   as a window to close. A heap of alarms says which those are.
2. It asks its indexes which subscriptions the entry could affect.
3. It offers the entry to each of those, and charges the time to that subscription's principal.

No call takes long, because the engine can stop between any two entries. It cannot stop within an entry, where
some subscriptions have had it and others have not, since a shard may make a checkpoint at any stop. So a
shard's engine *evicts* a subscription that would hold the others up: that one is left at the entry before,
and goes on in another engine.
"""

from collections.abc import Callable, Collection, Sequence
from heapq import heapify, heappop, heappush
from itertools import count

from tailwatch.pipeline.basics.errors import LimitError
from tailwatch.pipeline.engine.index import Find, Index, Unindexed
from tailwatch.pipeline.log.entries import Entry, Event, Revised
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.log.revisions import InsightEvent, Insights
from tailwatch.pipeline.operators.timers import FIRST_TICK
from tailwatch.pipeline.subscriptions.subscription import DeliveryBuffer, Subscription

Evict = Callable[[Subscription, int], None]
"""Takes a subscription that is no longer in its engine, and the position that it has reached."""

_SLOW_SECONDS = 0.001
_OVERTIME_SECONDS = 0.005


class Engine:
    """A set of subscriptions that read the log together."""

    index_type: type[Unindexed] = Index

    def __init__(
        self,
        buffer: DeliveryBuffer,
        position: int = 0,
        insights: Insights | None = None,
        evict: Evict | None = None,
    ) -> None:
        self.position = position
        """The global_seq of the last entry that all its subscriptions have had."""
        self.touched: set[Subscription] = set()
        """The subscriptions whose state may have changed. Whoever makes checkpoints empties this set."""
        self.members: dict[Subscription, int | None] = {}
        """Each subscription, and the clock at which it is set to wake."""
        self.is_front = False
        """Whether it is a shard's front, which never waits for one subscription."""
        self.is_metered = False
        """Whether a principal's subscriptions are evicted once it has used up its allowance."""
        self._buffer, self._insights, self._evict = buffer, insights, evict
        self._events = self.index_type(of_views=False)
        self._views = self.index_type(of_views=True)
        self._has_lookups = False
        """Whether a subscription may be in both indexes: a query of events follows its partners as a view."""
        self._of_insights: dict[Subscription, None] = {}
        self._alarms: list[tuple[int, int, Subscription]] = []
        self._turns = count()
        self._unfinished: list[Subscription] = []
        """If the engine stopped within an entry, the subscriptions that have yet to get that entry."""

    def add(self, subscription: Subscription) -> None:
        self.members[subscription] = None
        if subscription.program.plan.source == "insights":
            self._of_insights[subscription] = None
            subscription.insights = self._insights
        for index in self._indexes_of(subscription):
            index.add(subscription)
        self._has_lookups |= subscription.lookups is not None
        self.schedule(subscription)

    def remove(self, subscription: Subscription) -> None:
        del self.members[subscription]
        self._of_insights.pop(subscription, None)
        for index in self._indexes_of(subscription):
            index.remove(subscription)
        alarms = self._alarms
        # An alarm would keep its subscription in memory until it rang, which may take a month.
        if len(alarms) > 2 * len(self.members):
            alarms[:] = [alarm for alarm in alarms if self.members.get(alarm[2]) == alarm[0]]
            heapify(alarms)

    def schedule(self, subscription: Subscription) -> None:
        """Set an alarm for when the subscription's operator next has something due."""
        due = subscription.operator.due
        if due is not None and due != self.members[subscription]:
            self.members[subscription] = due
            heappush(self._alarms, (due, next(self._turns), subscription))

    def apply_next(self, log: Log, goal: int, workspaces: Collection[str] | None) -> None:
        """Read the next entries of these workspaces, up to `goal` at most, and apply them."""
        with self._buffer.reading(log.read_in, self.position, goal, workspaces) as entries:
            self.apply(entries)

    def apply(self, entries: Sequence[Entry]) -> None:
        """Give the subscriptions these entries.

        The call ends early once the buffer is full or the step's time is up. `position` tells how far it got.
        """
        buffer, alarms, stopwatch = self._buffer, self._alarms, self._buffer.stopwatch
        if not self.members:
            entries = entries[-1:]  # only the position has to move
        finder = Unindexed.finder if buffer.supervisor.is_thorough else self.index_type.finder
        for_event = finder(self._events, len(entries)) if self._events.members else None
        for_change = finder(self._views, len(entries)) if self._views.members else None
        now = stopwatch()
        for entry in entries:
            buffer.global_seq, buffer.stamp = entry.global_seq, entry.stamp
            if alarms and alarms[0][0] <= entry.stamp:
                if not self._ring(entry):
                    return
                now = stopwatch()
            found: list[Subscription]
            if self._unfinished:
                found, self._unfinished = self._unfinished, []
            elif type(entry) is Event:
                found = for_event(entry) if for_event and not entry.seeded else []
                if for_change and (changed := for_change(entry)):
                    found = list(dict.fromkeys(found + changed)) if self._has_lookups else found + changed
            else:
                found = list(self._of_insights) if type(entry) is Revised else []
            began, now = now, stopwatch()
            if now - began > _SLOW_SECONDS and type(entry) is Event:
                if self._blame(entry, for_event, for_change):
                    buffer.ends_at = now  # end the step, so that the next one uses the new index
                now = stopwatch()
            if found:
                now = self._offer(entry, found, now)
                if self._unfinished:
                    if (
                        self._evict
                    ):  # others may join this engine before the next call, and need the entry too
                        self._unfinished = []
                    return
            self.position = entry.global_seq
            if now >= buffer.ends_at or buffer.room <= 0:
                return

    def end(self) -> bool:
        """Finish at the end of the input. If this returns False, empty the buffer and call it again."""
        for subscription in list(self.members):
            try:
                if not subscription.operator.on_end():
                    return False
            except LimitError as error:
                self._stop(subscription, error)
        return True

    def _indexes_of(self, subscription: Subscription) -> list[Unindexed]:
        if subscription.program.plan.source != "events":
            return [self._views] if subscription.is_view else []
        return [self._events, self._views] if subscription.lookups else [self._events]

    def _offer(self, entry: Entry, found: list[Subscription], now: float) -> float:
        """Give one entry to these subscriptions, and return the stopwatch's time at the end."""
        buffer, stopwatch, due_at = self._buffer, self._buffer.stopwatch, self.members
        revision, supervisor = None, buffer.supervisor
        if type(entry) is Revised and self._insights:  # retention may have removed it from the insight stream
            revision = self._insights.revision(entry.insight_id, entry.revision)
        for at, subscription in enumerate(found):
            allowance = subscription.allowance
            if (
                (allowance.credit <= 0 or not self.is_front)  # the front's usual case needs no call
                and self._evict
                and self._must_wait(subscription, is_late=at > 0 and now > buffer.ends_at + _OVERTIME_SECONDS)
            ):
                self._leave_behind(subscription, entry)
                continue
            supervisor.enter(subscription.channel.definition, "entry", entry.global_seq)
            try:
                if type(entry) is Event:
                    reached = (
                        subscription.on_change(entry)
                        if subscription.is_view
                        else subscription.on_event(entry)
                    )
                else:
                    event = InsightEvent.of(revision, subscription.grants) if revision else None
                    reached = event is not None and subscription.on_revision(event)
            except Exception as error:
                self._stop(subscription, error)
                continue
            finally:
                began, now = now, stopwatch()
                allowance.credit -= now - began
                if now - began > _SLOW_SECONDS or subscription.strikes:
                    subscription.note_pace(is_slow=now - began > _SLOW_SECONDS)
            if reached:
                self.touched.add(subscription)
                operator = subscription.operator
                if operator.due != due_at[subscription]:
                    self.schedule(subscription)
                if operator.is_busy and self._may_evict():
                    self._leave_behind(subscription, entry)
                elif operator.is_busy:
                    self._unfinished = found[at:]
                    break
        supervisor.leave()
        return now

    def _ring(self, entry: Entry) -> bool:
        """Wake the subscriptions that are due. Return False if the step ended before all were woken."""
        buffer, alarms, clock = self._buffer, self._alarms, entry.stamp
        while alarms and alarms[0][0] <= clock:
            due, _, subscription = heappop(alarms)
            if self.members.get(subscription) != due:
                continue
            if self._evict and self._must_wait(subscription, is_late=False):
                self._leave_behind(subscription, entry)
                continue
            self.members[subscription] = None
            buffer.supervisor.enter(subscription.channel.definition, "timers", entry.global_seq)
            began = buffer.stopwatch()
            try:
                buffer.stamp = _first_stop(subscription, due, clock)
                subscription.operator.on_clock(buffer.stamp)
                self.touched.add(subscription)
                self.schedule(subscription)
            except Exception as error:
                self._stop(subscription, error)
            buffer.stamp, took = clock, buffer.stopwatch() - began
            buffer.supervisor.leave()
            subscription.allowance.credit -= took
            subscription.note_pace(is_slow=took > _SLOW_SECONDS)
            if buffer.must_pause():
                return False
        return True

    def _may_evict(self) -> bool:
        return self._evict is not None and (self.is_front or len(self.members) > 1)

    def _must_wait(self, subscription: Subscription, is_late: bool) -> bool:
        if self.is_front:
            allowance = subscription.allowance
            return allowance.credit <= 0 and self.is_metered and not allowance.refill()
        return (is_late or subscription.is_costly) and len(self.members) > 1

    def _leave_behind(self, subscription: Subscription, entry: Entry) -> None:
        assert self._evict is not None
        self.remove(subscription)
        self._evict(subscription, entry.global_seq - 1)

    def _blame(self, event: Event, *finders: Find | None) -> bool:
        """If an index is slow on this event, take its likeliest cause out of it, and return True."""
        for index, find in zip((self._events, self._views), finders, strict=True):
            if find and self.is_metered:
                began = self._buffer.stopwatch()
                find(event)  # once more, since the first time the whole process may have been held up
                if self._buffer.stopwatch() - began > _SLOW_SECONDS:
                    index.give_up_costliest(event)
                    return True
        return False

    def _stop(self, subscription: Subscription, error: Exception) -> None:
        self.remove(subscription)
        self.touched.add(subscription)
        subscription.fail(error)


def _first_stop(subscription: Subscription, due: int, clock: int) -> int:
    """The clock up to which to fire a subscription's timers in one call.

    Those that were due before it was made are fired apart, since their deliveries are replay. Their phase
    would otherwise depend on which entry fires them, and a subscription that is behind skips hidden entries.
    """
    made_at = subscription.channel.definition.created_at
    return made_at - 1 if FIRST_TICK < due < made_at <= clock else clock

"""Patterns match a sequence of events within one partition, which may end in a silence.

1. Each event that fits the first step begins an *attempt*. The attempt is stored under the key of its timer,
   which is due when `within` and the grace have passed.
2. A later event that fits the attempt's next step is taken. One that fits an `unless` or breaks the silence
   ends the attempt.
3. An attempt matches when its last step is filled. If the pattern ends in a silence, it matches only when its
   timer fires. Any other attempt is dropped then.

A pattern that begins with `not X until` also keeps the latest time of an X in each partition, its *sighting*.
An event begins no attempt if the sighting is at most `within` before it. An event can itself be `within` and
the grace behind the clock without being late, so a sighting is kept for twice `within` and the grace.

To avoid trying each event on every attempt, an attempt is also in a list for each condition that it waits on
(`attempt_lists.py`). A list's name is made from the partition and from the values that the condition's
equality terms ask for, so an event looks up only the attempts that it could affect.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from heapq import merge
from typing import Any

from tailwatch.pipeline.basics.ordering import NULL_KEY, int_from_key, int_key, order_key
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.basics.values import Value, size_of
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators import attempt_lists
from tailwatch.pipeline.operators.base import Bounds, Emit, EventOperator
from tailwatch.pipeline.operators.timers import expired, timer_key
from tailwatch.pipeline.output.deliveries import Shown, made_from

_LISTS = b"l"
_SIGHTINGS = b"s"
"""Under this and a partition is the key of the sighting's timer, whose value is this key again."""
_REACH = b"r"
_PARTITIONS_OF_FORMAT_1 = b"p", b"q"
_LONGEST_NAME = 100
Taken = list[list[Value]]
"""For each filled step, the values that were captured from its event, followed by the event's cause."""
# A stored attempt is a list with these indexes. _LAST is the global_seq of the last event that it took.
_PARTITION, _DEADLINE, _TAKEN, _LAST, _SOURCES, _SIZE = range(6)


class Pattern(EventOperator):
    """The operator of a query that matches a sequence of events."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.pattern is not None
        self._pattern = program.pattern
        self._steps = program.pattern.steps
        self._joins = [
            (_LISTS + count.to_bytes(2) + bytes([number]), count, join)
            for count, joins in enumerate(program.pattern.joins)
            for number, join in enumerate(joins)
        ]
        """Each condition, with the prefix of its lists' names and the number of steps before it."""
        self._candidates: Iterator[bytes] | None = None
        self._absent = self._steps[0].unless
        self._reach: int | None = space.get(_REACH) if self._absent else None
        self._list_attempts_of_format_1()

    @property
    def horizon(self) -> int:
        return self._pattern.within * (2 if self._absent else 1) + self._pattern.grace

    def set_bounds(self, bounds: Bounds) -> None:
        if self._absent and bounds.reach is not None:
            self._reach = bounds.reach
            self.space.put(_REACH, bounds.reach)

    def begin_quiet(self) -> None:
        super().begin_quiet()
        self.set_bounds(Bounds(reach=self._reach))

    def on_event(self, event: Event) -> None:
        parts = [order_key(get(event)) for get in self._pattern.partition]
        if NULL_KEY in parts:
            return
        partition = _shortened(b"".join(parts))
        time = min(event.time, event.stamp)
        candidates = self._candidates if self.is_busy else self._find(partition, event)
        for key in candidates or ():
            self._advance(key, event, time)
            if self.must_pause():
                self._candidates, self.is_busy = candidates, True
                return
        self._candidates, self.is_busy = None, False
        if self._steps[0].condition(((), event)) is True:
            self._begin(partition, event, time)
        if self._absent and self._absent(((), event)) is True:
            self._note_sighting(partition, time, event.stamp)

    def on_clock(self, clock: int) -> None:
        for key, attempt in expired(self, clock):
            if type(attempt) is bytes:  # the timer is a sighting's
                self.space.remove(key)
                self.space.delete(attempt)
                continue
            self._end(key, attempt)
            if len(attempt[_TAKEN]) == len(self._steps):
                self._match(attempt[_TAKEN], attempt[_SOURCES], attempt[_DEADLINE])

    def _note_sighting(self, partition: bytes, time: int, clock: int) -> None:
        name, over_at = _SIGHTINGS + partition, time + self.horizon + 1
        before, timer = self.space.get(name), timer_key(over_at, name)
        if over_at <= clock or (before is not None and before >= timer):
            return
        if before is not None:
            self.space.remove(before)
        self.space.add(timer, name)
        self.space.put(name, timer)
        self.wake_at(over_at)

    def _was_sighted(self, partition: bytes, since: int) -> bool:
        timer = self.space.get(_SIGHTINGS + partition)
        return timer is not None and int_from_key(timer[1:9]) - self.horizon - 1 >= since

    def _find(self, partition: bytes, event: Event) -> Iterator[bytes] | None:
        """The attempts that the event could affect, oldest first."""
        row = (), event
        found: list[Iterable[bytes]] = []
        for start, _, join in self._joins:
            if join.may_fit is None or join.may_fit(row) is True:
                name = _list_name(start + partition, join.of_event, row)
                if name and (attempts := attempt_lists.listed(self.space, name)):
                    found.append(attempts)
        if len(found) > 1:
            return merge(*found, key=attempt_lists.age_of)
        return iter(found[0]) if found else None

    def _lists_of(self, attempt: list[Any]) -> list[bytes]:
        taken = attempt[_TAKEN]
        names = (
            _list_name(start + attempt[_PARTITION], join.of_attempt, (taken, None))
            for start, count, join in self._joins
            if count == len(taken)
        )
        return [name for name in names if name]

    def _begin(self, partition: bytes, event: Event, time: int) -> None:
        deadline = time + self._pattern.within
        over_at = deadline + self._pattern.grace + 1
        if event.stamp >= over_at:
            self.emit_late(event)
        elif self._absent and self._was_sighted(partition, time - self._pattern.within):
            return
        elif self._take(
            timer_key(over_at, int_key(event.global_seq)), [partition, deadline, [], 0, [], 0], event
        ):
            self.wake_at(over_at)

    def _advance(self, key: bytes, event: Event, time: int) -> None:
        """Offer the event to an attempt. A second offer of the same event does nothing."""
        attempt = self.space.get(key)
        if attempt is None or attempt[_LAST] == event.global_seq:
            return
        taken = attempt[_TAKEN]
        row, in_time = (taken, event), time <= attempt[_DEADLINE]
        if len(taken) == len(self._steps):
            assert self._pattern.silence is not None
            if in_time and self._pattern.silence(row) is True:
                self._end(key, attempt)
            return
        step = self._steps[len(taken)]
        if in_time and step.condition(row) is True:
            self._end(key, attempt)
            self._take(key, attempt, event)
        elif step.must_be_next or (in_time and step.unless and step.unless(row) is True):
            self._end(key, attempt)

    def _take(self, key: bytes, attempt: list[Any], event: Event) -> bool:
        """Fill the next step of an attempt that is not in the store. Return False if it has matched."""
        partition, deadline, before, _, sources, size = attempt
        kept = [get(event) for get in self._steps[len(before)].captures]
        taken = [*before, [*kept, event.cause]]
        sources = [*sources, *made_from(event)] if self.notes_sources and sources is not None else None
        if len(taken) == len(self._steps) and not self._pattern.silence:
            self._match(taken, sources, deadline)
            return False
        self._store(key, [partition, deadline, taken, event.global_seq, sources, size + size_of(kept)])
        return True

    def _store(self, key: bytes, attempt: list[Any]) -> None:
        self.space.add(key, attempt, attempt[_SIZE])
        for name in self._lists_of(attempt):
            attempt_lists.add(self.space, name, key)

    def _end(self, key: bytes, attempt: list[Any]) -> None:
        self.space.remove(key, attempt[_SIZE])
        for name in self._lists_of(attempt):
            attempt_lists.remove(self.space, name, key)

    def _match(self, taken: Taken, sources: Shown | None, deadline: int) -> None:
        row: Any = (taken, None)
        having = self.program.having
        if not self.quiet and (having is None or having(row) is True):
            causes, self.causes = self.causes, [kept[-1] for kept in taken]
            # Retention may have removed an X that would have ruled the match out.
            is_in_doubt = self._reach is not None and deadline - 2 * self._pattern.within <= self._reach
            self.emit("row", self.program.project(row), None, sources).partial = is_in_doubt
            self.causes = causes

    def _list_attempts_of_format_1(self) -> None:
        """Migrate from format 1, which kept one list of attempts for each partition."""
        space = self.space
        for name, keys in walk(space, *_PARTITIONS_OF_FORMAT_1, first_page=1):
            space.delete(name)
            for key in keys:
                _, deadline, taken, *_ = space.get(key)
                space.put(key, attempt := [_shortened(name[1:]), deadline, taken, 0, None, 0])
                for listed_in in self._lists_of(attempt):
                    attempt_lists.add(space, listed_in, key)


def _list_name(start: bytes, values: list[Evaluate], row: Any) -> bytes | None:
    """Return None if a value is null, which equals nothing. All JSON lists and objects share one name."""
    key = b""
    for get in values:
        if (value := get(row)) is None:
            return None
        key += order_key(value)
    return start + _shortened(key)


def _shortened(key: bytes) -> bytes:
    """Replace a long key by its hash, behind a byte with which no order key begins."""
    return key if len(key) <= _LONGEST_NAME else b"\x01" + blake2b(key, digest_size=24).digest()

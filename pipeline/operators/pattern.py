"""Patterns match a sequence of events within one partition, which may end in a silence.

1. Each event that fits the first step begins an *attempt*. The attempt is stored under the key of its timer,
   which is due when `within` and the grace have passed.
2. A later event that fits the attempt's next step is taken. One that fits an `unless` or breaks the silence
   ends the attempt.
3. An attempt matches when its last step is filled. If the pattern ends in a silence, it matches only when its
   timer fires. Any other attempt is dropped then.

To avoid trying each event on every attempt, an attempt is also in a list for each condition that it waits on
(`attempt_lists.py`). A list's name is made from the partition and from the values that the condition's
equality terms ask for, so an event looks up only the attempts that it could affect.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from heapq import merge
from typing import Any

from tailwatch.pipeline.basics.ordering import NULL_KEY, int_key, order_key
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.basics.values import Value, size_of
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators import attempt_lists
from tailwatch.pipeline.operators.base import Emit, EventOperator
from tailwatch.pipeline.operators.timers import expired, timer_key
from tailwatch.pipeline.output.deliveries import Shown, made_from

_LISTS = b"l"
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
        self._list_attempts_of_format_1()

    @property
    def horizon(self) -> int:
        return self._pattern.within + self._pattern.grace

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

    def on_clock(self, clock: int) -> None:
        for key, attempt in expired(self, clock):
            self._end(key, attempt)
            if len(attempt[_TAKEN]) == len(self._steps):
                self._match(attempt[_TAKEN], attempt[_SOURCES])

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
            self._match(taken, sources)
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

    def _match(self, taken: Taken, sources: Shown | None) -> None:
        row: Any = (taken, None)
        having = self.program.having
        if not self.quiet and (having is None or having(row) is True):
            causes, self.causes = self.causes, [kept[-1] for kept in taken]
            self.emit("row", self.program.project(row), None, sources)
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

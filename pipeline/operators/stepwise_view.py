"""Views in which one change can affect any number of rows or groups.

A change of a looked-up resource affects every row that reads it, and many rows can fall due at one instant.
So such a view does all its work as *jobs*, one at a time. A job has up to three passes:

1. It refreshes each affected row, in key order (`tracked_view.py`). A plain view delivers the difference at
   once, and a grouped one notes which groups the row has touched.
2. It settles each touched group, in key order.
3. It publishes the ranking.

So one job makes at most one delivery for each key. It does not hold the affected keys: it has the prefixes
under which the store lists them, and merges those lists. A job that must pause stores the key that it has
reached, and can go on from there after a restart. One that does not pause is never stored.

An event starts a job, and so does the end of a snapshot, which affects everything. A timer only says that a
key must be looked at again. The timers of one instant make one job, which works at that instant and not at
the present clock, so the deliveries do not depend on how the clock got there.

`for`, `until` and `keep` decide whether a key that passes or fails is in the view. A key that should enter or
leave, but not yet, has a *wait*. These forms depend on the past, so a new view loads its snapshot at an
earlier position, reads on quietly from there, and then *announces* the rows that it holds.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.basics.state import Space, walk
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.operators.base import Emit, Held, ViewOperator
from tailwatch.pipeline.operators.groups import GROUPS, KEYS, SHOWN, UNDER_FORMER_GRANTS, WAIT, Group, Groups
from tailwatch.pipeline.operators.ranking import Placed, Ranking
from tailwatch.pipeline.operators.timers import FIRST_TICK, TIMERS_END, timer_key

ROWS = b"R"
_JOB, _TOUCHED, _UNANNOUNCED = b"J", b"D", b"A"
_BATCH_BYTES = len(timer_key(0, int_key(0)))
"""The timers of one job share this much of their keys. Then follows the key of a row or a group."""
_UNBROKEN = 3
"""A job does this much before it may pause. It is what an ordinary event needs: a row and two groups."""
_ANNOUNCED_AT_ONCE = 64

Wait = list[Any]
"""The deadline of a key's `for` or `keep`, and the global_seq and the causes of the event that began it."""


class Job(Struct):
    """One change of the view, and how far it has been worked out."""

    kind: Literal["event", "timers", "snapshot", "narrower snapshot", "inheritance"]
    now: int
    rows: Sequence[bytes] = ()
    groups: Sequence[bytes] = ()
    """`rows` and `groups` are the prefixes of the keys that list those that are affected."""
    own_row: Sequence[bytes] = ()
    """The key of the event's own resource, if its row is affected."""
    next_row: bytes | None = b""
    """It is None once all rows are done."""
    next_group: bytes = b""
    is_stored: bool = False

    @property
    def is_snapshot(self) -> bool:
        return self.kind in ("snapshot", "narrower snapshot")


class StepwiseView(ViewOperator):
    """By itself, it is the operator of groups with `for`, `until` or `keep`, and stores no rows."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, self._emit_unless_quiet)
        self._emit = emit
        self.groups = Groups(program, space, self.emit) if program.summary else None
        self.ranking = self.groups.ranking if self.groups else None
        if program.sort_key and not self.groups:
            self.ranking = Ranking(space, program, emit)
        self._holds_rows = program.holds_rows
        self._touched: dict[bytes, Sequence[str]] = {}
        """The groups that the job has yet to settle, each with the events behind the last row to touch it."""
        stored = space.get(_JOB)
        self._job = Job(*stored) if stored else None
        self.is_busy = self._job is not None

    @property
    def horizon(self) -> int | None:
        program = self.program
        return (program.hold or 0) + (0 if program.until else program.keep or 0) or None

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        groups = self.groups
        assert groups is not None
        if self._job is None or self.rebuilding:
            touched = groups.move(*(groups.contribution(each) if each else None for each in (old, new)))
            if self.rebuilding or not touched:
                return
            self._touched.update(dict.fromkeys(touched, self.causes))
            self._job = Job("event", stamp)
        self._work()

    def on_clock(self, clock: int) -> None:
        while self.due is not None and self.due <= clock:
            if self._job and not self._work():
                return
            # Starting after the last timers skips those that the store has not yet compacted.
            first = self.space.scan(self.next_timer or timer_key(self.due, b""), TIMERS_END, 1)
            batch, self.next_timer = first[0][0][:_BATCH_BYTES] if first else b"", None
            self.due = int_from_key(batch[1:9]) if first else None
            if self.due is None or self.due > clock:
                return
            self.next_timer = prefix_end(batch)
            now = clock if self.due == FIRST_TICK else self.due
            rows = [batch + ROWS] if self.program.captures else []
            self._job = Job("timers", now, rows, [batch + GROUPS] * self._holds_rows)
            if not self._work() or self.must_pause():
                return

    def begin_rebuild(self, clock: int, is_narrower: bool) -> None:
        super().begin_rebuild(clock, is_narrower)
        if self.groups:
            self.groups.begin()
        self._job = Job("narrower snapshot" if is_narrower else "snapshot", clock, [ROWS], [GROUPS])
        self._store(self._job)

    def end_quiet(self, clock: int) -> None:
        """What is left may take many steps, so `end_rebuild` does it."""
        self.space.put(_UNANNOUNCED, [clock, b""])

    def end_rebuild(self) -> bool:
        self.causes, self.global_seq = (), 0
        if unannounced := self.space.get(_UNANNOUNCED):
            is_done = self._announce(*unannounced)
        else:
            is_done = self._job is None or self._work()
        return is_done and super().end_rebuild()

    def held(self, start: bytes, limit: int) -> tuple[list[Held], bytes | None]:
        """A page of the rows that are in the view, and the start of the next page."""
        assert self.groups is not None
        return self.groups.held(start, limit)

    def inherit_group(self, key: bytes, old: Group, keeps_row: bool, clock: int) -> None:
        """Count a group as having entered, since it was in the view that this one replaces.

        `keeps_row` says whether its old row may stand for it, should it now be empty.
        """
        assert self.groups is not None
        group, self.causes = self.groups.group(key, old[KEYS]), ()
        if not group[SHOWN]:
            self._settle(key, group, Job("inheritance", clock), old[SHOWN] if keeps_row else None)

    def _refresh(self, key: bytes, job: Job) -> None:
        raise NotImplementedError("only a view that stores rows has any to refresh")

    def _work(self) -> bool:
        """Go on with the job. Return False if it has paused."""
        job, done = self._job, 0
        assert job is not None
        self.time = job.now if job.kind in ("event", "timers") and not self.quiet else 0
        if job.next_row is not None:
            for key in self._listed(job.rows, job.own_row, job.next_row):
                if (done := done + 1) > _UNBROKEN and self.must_pause():
                    job.next_row = key
                    return self._store(job)
                self._refresh(key, job)
            job.next_row = None
        if self.groups:
            for key in self._listed(job.groups, sorted(self._touched), job.next_group):
                if (done := done + 1) > _UNBROKEN and self.must_pause():
                    job.next_group = key
                    return self._store(job)
                causes = self._touched.get(key)
                if _TOUCHED in job.groups:
                    causes = self.space.get(_TOUCHED + key) if causes is None else causes
                    self.space.delete(_TOUCHED + key)
                if job.kind == "timers":
                    self.causes = causes or ()
                group = self.space.get(GROUPS + key)
                self._settle(key, group, job, group[SHOWN])
            self._touched.clear()
        if job.is_stored:
            self.space.delete(_JOB)
        if self.ranking:
            (self.ranking.release if job.is_stored else self.ranking.publish)()
        self._job, self.is_busy = None, False
        return True

    def _store(self, job: Job) -> Literal[False]:
        """Put all that the job needs into the space, so that it survives a checkpoint."""
        for key, causes in self._touched.items():
            if key >= job.next_group:
                self.space.put(_TOUCHED + key, list(causes))
        if self._touched and _TOUCHED not in job.groups:
            job.groups = [*job.groups, _TOUCHED]
        self._touched.clear()
        if self.ranking and not job.is_stored:
            self.ranking.hold()
        job.is_stored = self.is_busy = True
        self.space.put(_JOB, list(astuple(job)))
        return False

    def _listed(self, prefixes: Sequence[bytes], others: Sequence[bytes], start: bytes) -> Iterable[bytes]:
        """Merge the keys under these prefixes with some others, from `start` on, and give each once."""
        others = [key for key in others if key >= start] if start else others
        if not prefixes:
            return others
        lists = [self._under(prefix, start) for prefix in prefixes]
        return (key for key, _ in groupby(merge(others, *lists))) if others or len(lists) > 1 else lists[0]

    def _under(self, prefix: bytes, start: bytes) -> Iterator[bytes]:
        found = walk(self.space, prefix + start, prefix_end(prefix), first_page=16, largest_page=128)
        return (key[len(prefix) :] for key, _ in found)

    def _settle(self, key: bytes, group: Group, job: Job, last: Placed | None) -> None:
        """`last` is the row that the group keeps if it is empty."""
        groups, leave_shows = self.groups, UNDER_FORMER_GRANTS if job.is_snapshot else None
        assert groups is not None
        if not self._holds_rows:
            groups.settle(key, group, leave_shows)
            return
        summary, wait = groups.summary(key, group), group[WAIT] if len(group) > WAIT else None
        # An empty group's last row may count resources that narrower grants hide.
        if summary is None and (last is None or job.kind == "narrower snapshot"):
            is_in, waits = False, None
        else:
            passes = summary is not None and groups.passes(summary)
            is_in, waits = self._decide(bool(group[SHOWN]), wait, passes, summary, job)
        group[WAIT:] = [waits] if waits else []
        old_timer, new_timer = (
            each and self._timer(each[0], each[1], GROUPS + key) for each in (wait, waits)
        )
        self._move_timer(old_timer or None, new_timer or None)
        new = None if not is_in else last if summary is None else groups.placed(key, summary)
        causes = self.causes
        if wait and job.kind == "timers" and not waits:
            self.causes = wait[2]
        groups.show(key, group, new, leave_shows)
        self.causes = causes

    def _decide(
        self, is_in: bool, wait: Wait | None, passes: bool, row: Any, job: Job
    ) -> tuple[bool, Wait | None]:
        """Apply `for`, `until` and `keep` to one key: return whether it is in the view, and its wait.

        `row` is None for an empty group, which `until` does not hold.
        """
        program = self.program
        if job.kind == "inheritance":
            is_in, wait = True, None
        if passes == is_in:
            return is_in, None
        delay = program.keep if is_in else program.hold
        if is_in and program.until:
            if self.quiet:  # no history would be long enough, so a new view starts from its `where` alone
                return False, None
            if row is not None and program.until(row) is not True:
                return True, None
        if not delay:
            return passes, None
        if wait is None:
            wait = [FIRST_TICK, self.global_seq if job.kind == "event" else 0, self.causes]
        if wait[0] == FIRST_TICK:  # it has just begun, or it began before the log's clock did
            return is_in, [job.now + delay if job.now else FIRST_TICK, *wait[1:]]
        if wait[0] <= job.now:
            return passes, None
        # New grants may hide the event that began the wait.
        return is_in, [*wait[:2], ()] if job.is_snapshot else wait

    def _timer(self, deadline: int, began: int, key: bytes) -> bytes:
        """Waits that end together end in the order in which they began, unless `age` can be due with them."""
        return timer_key(deadline, int_key(0 if self.program.has_ages else began) + key)

    def _move_timer(self, old: bytes | None, new: bytes | None) -> None:
        if old != new:
            if old:
                self.space.delete(old)
            if new:
                self.space.put(new, True)
                self.wake_at(int_from_key(new[1:9]))

    def _announce(self, clock: int, start: bytes | None) -> bool:
        """Fire the last quiet timers, then deliver an `enter` for each row. Return False if it has paused."""
        self.quiet = True
        if self.due is not None and FIRST_TICK < self.due <= clock:
            self.on_clock(clock)
            return False
        while start is not None:
            rows, start = self.held(start, _ANNOUNCED_AT_ONCE)
            for at, held in enumerate(rows):
                if at and self.must_pause():
                    start = held.position
                    break
                self._emit("enter", held.row, held.key, held.shows)
            if start is not None and self.must_pause():
                self.space.put(_UNANNOUNCED, [clock, start])
                return False
        self.space.delete(_UNANNOUNCED)
        self.quiet = False
        return True

    def _emit_unless_quiet(self, *arguments: Any, **named: Any) -> Any:
        return None if self.quiet else self._emit(*arguments, **named)

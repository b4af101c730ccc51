"""Views that store their rows: those with `lookup` or `age`, and plain ones with `until` or `keep`.

Such a row can change without an event of its own resource, so the view cannot work it out from an event
alone. It stores, for each resource that passes the conditions on the resource itself, the values that the
query reads and the *output* that they last gave. To *refresh* a row is to look up its partners, compute the
output again, and pass on the difference. `stepwise_view.py` decides which rows are refreshed, and when. The
keys are:

    ROWS, resource              -> the row
    _READERS, name, resource    -> nothing; it lists the rows that read a match (`lookups.py`)
    a timer, ROWS, resource     -> nothing; the row's wait ends then, or one of its ages crosses a bound

So a change of a partner costs in proportion to the rows that read it, and the clock costs nothing until a row
is due. An event that changes no value that the query reads does not touch the store.
"""

from typing import Any

from tailwatch.pipeline.basics.state import Space, key_weight
from tailwatch.pipeline.basics.values import identical, size_of
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Resource
from tailwatch.pipeline.log.joined import ID, Captured, sources_of
from tailwatch.pipeline.operators.base import Emit, Held
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.operators.stepwise_view import ROWS, Job, StepwiseView, Wait
from tailwatch.pipeline.operators.timers import FIRST_TICK
from tailwatch.pipeline.operators.view import emit_change

_ROWS_END, _READERS = b"S", b"X"
# A stored row is a list with these indexes. _VALUES is None from when the resource goes until the refresh.
# _OUTPUT is a contribution to a group, a placed row of a ranking, or a plain view's id, row and sources.
_VALUES, _CAUSES, _NAMES, _OUTPUT, _WAIT, _TIMER, _SIZE = range(7)
_SIDE_KEY_BYTES = 64


class TrackedView(StepwiseView):
    """It is given every visible resource, because it may be a partner, or be held although it fails."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        self._lookups = Lookups(program.lookups, space)
        self._lingers, self._has_timers = program.lingers, program.has_timers

    def on_change(self, old: Resource | None, new: Resource | None, stamp: int) -> None:
        if self._job is None or self.rebuilding:
            if self.program.has_ages and new is not None:
                new = new.dated(stamp)
            names, own_row = self._lookups.change(old, new), self._take(old, new)
            if self.rebuilding or not (names or own_row):
                return
            if not (names or self.groups or self.ranking):  # the usual case, which needs no job to be kept
                self._refresh(own_row[0], Job("event", stamp))
                return
            self._job = Job("event", stamp, [_READERS + name for name in names], (), own_row)
        self._work()

    def held(self, start: bytes, limit: int) -> tuple[list[Held], bytes | None]:
        if self.groups:
            return super().held(start, limit)
        rows = self.space.scan(ROWS + start, _ROWS_END, limit)
        held = [Held(key[1:], *row[_OUTPUT]) for key, row in rows if row[_OUTPUT]]
        return held, rows[-1][0][1:] + b"\0" if len(rows) == limit else None

    def holds(self, resource: Resource) -> bool:
        """Whether a plain view has this resource's row."""
        stored = self.space.get(ROWS + resource.key())
        return bool(stored and stored[_OUTPUT])

    def waits_until(self, resource: Resource) -> int | None:
        """When the resource's `for` or `keep` ends in a plain view, or None if it is not waiting."""
        stored = self.space.get(ROWS + resource.key())
        return stored[_WAIT][0] if stored and stored[_WAIT] else None

    def inherit(self, resource: Resource, clock: int) -> None:
        """Count a resource as having entered, since it was in the view that this one replaces."""
        if not self.holds(resource) and (values := self._values_of(resource)):
            key, self.causes = resource.key(), ()
            self._put(key, self.space.get(ROWS + key), values)
            self._refresh(key, Job("inheritance", clock))

    def _values_of(self, resource: Resource | None) -> Captured | None:
        """Capture a resource, unless it cannot be in the view. If rows linger, the last value is `where`."""
        if resource is None:
            return None
        program = self.program
        passes = program.where is None or program.where(resource) is True
        if not (passes or self._lingers):
            return None
        values = [get(resource) for get in program.captures]
        return [*values, passes] if self._lingers else values

    def _take(self, old: Resource | None, new: Resource | None) -> list[bytes]:
        """Store a resource's new values. Return its key in a list, if its row must be refreshed."""
        values, resource = self._values_of(new), new or old
        if resource is None or identical(self._values_of(old), values):
            return []
        key = resource.key()
        stored = self.space.get(ROWS + key)
        if stored is None and (values is None or (self._lingers and not values[-1])):
            return []
        self._put(key, stored, values)
        return [key]

    def _put(self, key: bytes, stored: list[Any] | None, values: Captured | None) -> None:
        causes = self.causes if self._has_timers else ()
        if stored is None:
            side_keys = len(self.program.lookups) + self._has_timers
            size = size_of(values) + side_keys * (key_weight(key) + _SIDE_KEY_BYTES)
            self.space.add(ROWS + key, [values, causes, [], None, None, None, size], size)
        else:
            self._replace(stored, _VALUES, values)
            stored[_CAUSES] = causes
            self.space.put(ROWS + key, stored)

    def _replace(self, stored: list[Any], index: int, value: Any) -> None:
        growth = (size_of(value) if value else 0) - (size_of(stored[index]) if stored[index] else 0)
        stored[index] = value
        if growth:
            stored[_SIZE] += growth
            self.space.grow(growth)

    def _refresh(self, key: bytes, job: Job) -> None:
        program, space = self.program, self.space
        stored = space.get(ROWS + key)
        values, _, old_names, old, old_wait, old_timer, _ = stored
        if job.kind == "timers":
            self.causes = old_wait[2] if old_wait else stored[_CAUSES]
        # Each comparison of an age notes in the clock when its answer will next change.
        clock: list[Any] = [job.now, None]
        row: list[Any] = [values, clock]
        names = self._lookups.join(row, row) if values else []
        is_candidate = values is not None and (values[-1] or not self._lingers)
        passes = is_candidate and (program.joined_where is None or program.joined_where(row) is True)

        new: Any
        wait: Wait | None = None
        if self.groups:
            new = self.groups.contribution(row) if passes else None
            touched = self.groups.move(old, new)
            if not job.is_snapshot:
                self._touched.update(dict.fromkeys(touched, self.causes))
        elif self.ranking and program.sort_key:
            new = [program.sort_key(row) + key, program.project(row)] if passes else None
            self.ranking.move(old, new)
        else:
            is_in = passes
            if self._holds_rows and values:
                is_in, wait = self._decide(old is not None, old_wait, passes, row, job)
            new = [values[ID], program.project(row), sources_of([values, *row[2:]])] if is_in else None
            if last := new or old:
                emit_change(self.emit, last[0], old and old[1], new and new[1], last[2])

        timer = self._timer_of(key, job.now, clock[1], wait) if wait or clock[1] else None
        if not (is_candidate or new):
            names, timer = [], None
        if timer != old_timer:
            self._move_timer(old_timer, timer)
        if names != old_names:
            for name in old_names:
                space.delete(_READERS + name + key)
            for name in names:
                space.put(_READERS + name + key, True)
        if not (is_candidate or new):
            space.remove(ROWS + key, stored[_SIZE])
        elif (names, wait, timer) != (old_names, old_wait, old_timer) or not identical(old, new):
            stored[_NAMES], stored[_WAIT], stored[_TIMER] = names, wait, timer
            if old or new:
                self._replace(stored, _OUTPUT, new)
            space.put(ROWS + key, stored)

    def _timer_of(self, key: bytes, now: int, ages_at: int | None, wait: Wait | None) -> bytes:
        deadline = min(each for each in (ages_at, wait and wait[0]) if each)
        return self._timer(deadline if now else FIRST_TICK, wait[1] if wait else 0, ROWS + key)

"""Find the alerts that a change to a view would fire, resolve and keep.

This makes the edit on scratch state, in the steps that a shard would take:

1. The caller copies in the rows that the running view holds. They cannot be computed from the log, since
   what `until` and `keep` hold may depend on more history than that has.
2. The new view is started at the same position, as a feed. That reads the history which its `for` needs.
3. It inherits what the running view holds, if it is the kind of view that does.
4. Its rows are listed, and compared with the copy by key.
5. Its clock is moved on with no more events, to find the rows that are still waiting out their `for`.

Each step is a generator, which yields wherever the caller may pause.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from tailwatch.pipeline.ad_hoc.feed import Feed, expired, starting_at
from tailwatch.pipeline.basics.state import PAST_EVERY_KEY, State, space_in, walk
from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.basics.values import same_json
from tailwatch.pipeline.diffing.tally import Found, Tally
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.output.deliveries import VIEW_KINDS, Delivery
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Stopwatch
from tailwatch.pipeline.subscriptions.inheritance import inherit_page
from tailwatch.pipeline.subscriptions.listing import Listed, list_rows
from tailwatch.pipeline.subscriptions.recheck import row_identity
from tailwatch.pipeline.subscriptions.subscription import Subscription
from tailwatch.pipeline.subscriptions.warm_up import clock_at

_COPY, _NEW_VIEW, _UNSURE = b"c", b"n", b"u"
_PAGE = 64


def has_alerts(program: Program) -> bool:
    """Whether a query's rows fire and resolve. A ranking's do not, although it may be a view."""
    return program.plan.source == "resources" and program.sort_key is None


class ViewDiff:
    """The comparison of one view with its successor. Either may be missing."""

    def __init__(self, log: Log, state: State, prefix: bytes, most: int, stopwatch: Stopwatch) -> None:
        self.fire, self.resolve, self.keep, self.pending = (Tally(most) for _ in range(4))
        self.position = log.head.global_seq
        """Where the two are compared. Whoever copies the old rows sets this to their position."""
        self.is_waiting_to_start = False
        self._log, self._state, self._prefix, self._stopwatch = log, state, prefix, stopwatch
        self._old, self._unsure = (space_in(state, prefix + part, 0) for part in (_COPY, _UNSURE))
        self._feed: Feed | None = None

    def copy(self, rows: Iterable[Listed | Delivery]) -> None:
        """Take in rows of the running view, or the deliveries that it made while they were being listed."""
        for each in rows:
            if each.kind == "leave":
                self._old.delete(row_identity(each.key))
            elif each.kind in VIEW_KINDS:
                self._old.put(row_identity(each.key), ["enter", each.key, each.row])

    def start(self, definition: Definition, program: Program) -> Iterator[None]:
        log, start, position, time = self._log, definition.start, self.position, None
        if isinstance(start, int) and start > self._clock():
            self.is_waiting_to_start = True
            return
        if program.holds_rows and start != "now":  # other views hold the same rows wherever they started
            time = None if start == "earliest" else start
            position = min(position, log.earliest if time is None else log.position_at(time))
        mark = replace(starting_at(log, program, position, b"", time), in_snapshot=False)
        prefix = self._prefix + _NEW_VIEW
        feed = self._feed = Feed(log, self._state, prefix, program, definition.grants, mark, self._stopwatch)
        feed.take_over(self.position)
        while not feed.caught_up:
            feed.step()
            yield

    def inherit(self, old: Subscription) -> Iterator[None]:
        if self._feed is None:
            return
        new, clock = self._feed.subscription, self._clock()
        page: bytes | None = b""
        while page is not None:
            self._begin_step(new)
            page = inherit_page(old, new, self._log, self.position, clock, page)
            yield
        new.end_load()

    def keep_all(self) -> Iterator[None]:
        """Compare a view that goes on running as it is."""
        for _, stored in self._old_rows():
            self.keep.add(Found(*stored), Found(*stored))
            yield

    def compare(self, is_edit: bool) -> Iterator[None]:
        """Unless it is an edit, the two share no alert, even where they have the same row."""
        new = self._feed.subscription if self._feed else None
        page: bytes | None = b""
        while new and page is not None:
            self._begin_step(new)
            rows, page = list_rows(new, self._log, self.position, page)
            for each in rows:
                found, identity = Found("enter", each.key, each.row), row_identity(each.key)
                if is_edit and (stored := self._old.get(identity)):
                    self._old.delete(identity)
                    is_same = same_json(stored[2], each.row)
                    self.keep.add(found if is_same else found._replace(kind="update"), Found(*stored))
                else:
                    self.fire.add(found)
            yield
        view = new.operator if new and is_edit else None
        for identity, stored in self._old_rows():
            was = Found(*stored)
            # The sinks' reconciler leaves an alert firing if the log is too short to prove its `for`.
            if isinstance(view, HeldView) and isinstance(was.key, str) and view.may_have_entered(was.key):
                self._unsure.put(identity, True)
                self.keep.add(was, was)
            else:
                self.resolve.add(was._replace(kind="leave"))
            yield
        if new and new.program.hold:
            yield from self._find_pending(new, new.program.hold)

    def close(self) -> None:
        if self._feed:
            self._feed.close()

    def _find_pending(self, new: Subscription, hold: int) -> Iterator[None]:
        clock, view = self._clock(), new.operator
        while clock and view.due is not None and view.due <= clock + hold:
            self._begin_step(new)
            view.on_clock(time := max(view.due, clock))
            for _, each in new.channel.buffer.take():
                if each.kind == "enter" and not self._unsure.get(row_identity(each.key)):
                    self.pending.add(Found("enter", each.key, each.row, time=format_time(time)))
            yield

    def _old_rows(self) -> Iterator[tuple[bytes, Any]]:
        return walk(self._old, b"", PAST_EVERY_KEY, _PAGE, _PAGE)

    def _begin_step(self, new: Subscription) -> None:
        self._check_retained()
        new.channel.buffer.take()
        new.channel.buffer.begin_step(STEP_SECONDS)

    def _clock(self) -> int:
        self._check_retained()
        return clock_at(self._log, self.position)

    def _check_retained(self) -> None:
        if self.position < self._log.floor:
            raise expired()

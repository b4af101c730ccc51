"""Run a view over a stretch of the log, and watch one resource or its group.

A `Feed` warms the view up, as it does for any subscription that starts in the middle of the log. From there
the view is given one event or one deadline at a time, and the watched key's `Standing` is read after each.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.ad_hoc.moments import Moment, first_time
from tailwatch.pipeline.basics.values import Value
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event, Resource
from tailwatch.pipeline.log.reading import Log, workspaces_to_read
from tailwatch.pipeline.operators.groups import GROUPS, SHOWN, WAIT
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.operators.tracked_view import TrackedView
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS
from tailwatch.pipeline.subscriptions.inheritance import inherit_page
from tailwatch.pipeline.subscriptions.listing import groups_of, holds
from tailwatch.pipeline.subscriptions.snapshots import with_times
from tailwatch.pipeline.why.inquiry import Inquiry


class Standing(NamedTuple):
    """How a resource or a group stands in a view."""

    is_in: bool
    deadline: int | None
    """When its `for` ends, or its `keep` if it is in."""
    passes: bool
    row: Any
    """What the last `where` and `until` read, or None if the resource is gone or the group is empty."""

    @property
    def state(self) -> str:
        return "firing" if self.is_in else "inactive" if self.deadline is None else "pending"


class Replay:
    """One run of a view. Call `begin`, and then `run_to`."""

    def __init__(self, inquiry: Inquiry, log: Log, program: Program, key: bytes, group: bytes | None) -> None:
        """`group` is the key of the group to watch. Without it, a grouped view is only run."""
        self._inquiry, self._log, self._program, self._key, self.group = inquiry, log, program, key, group
        self.resource: Resource | None = None
        self.standing = Standing(False, None, False, None)
        self.since: int | None = None
        """When the standing's state last changed, if that was during the replay."""
        self.is_certain = False
        """Whether an earlier start would give the same standing. Only `until`, and `keep` after `for`, can
        remember for longer than the warm-up, and only what is out of the view can be in doubt.
        """
        self._released_at: int | None = None

    def begin(self, start: Moment) -> Iterator[None]:
        inquiry, log, program = self._inquiry, self._log, self._program
        inquiry.check_retained(start.position)
        self.position, self.clock = start
        self._first_time = first_time(log)
        mark = starting_at(log, program, start.position, b"", start.clock + 1)
        feed = Feed(
            log, inquiry.state, inquiry.new_prefix(), program, inquiry.grants, mark, inquiry.stopwatch
        )
        while not feed.is_prepared or feed.subscription.stopped:
            feed.step()
            yield
        self.subscription = feed.subscription
        self._lookups = Lookups(program.lookups, self.subscription.space)
        if log is inquiry.log:
            resource = yield from inquiry.state_at(self._key, start.position)
        else:
            resource = next(iter(log.snapshot(start.position, b"", inquiry.grants)[0]), None)
        self.resource = resource and next(with_times(log, start.position, [resource]))
        self.look()
        self.since = None

    def run_to(self, end: Moment) -> Iterator[None]:
        grants = self._inquiry.grants
        while self.position < end.position:
            self._inquiry.check_retained(self.position)
            entries = self._log.read_in(self.position, end.position, workspaces_to_read("resources", grants))
            for event in entries:
                if type(event) is Event:
                    yield from self._apply(event)
            self.position = entries[-1].global_seq
            yield
        yield from self._pass_time(end.clock)
        self.look()

    def inherit(self, old: "Replay") -> Iterator[None]:
        """Take over what the version before an edit held. Both replays must be at the edit."""
        page: bytes | None = b""
        while page is not None:
            self._begin_step()
            page = inherit_page(
                old.subscription, self.subscription, self._log, self.position, self.clock, page
            )
            yield
        was_out = not self.standing.is_in
        self.look()
        if was_out and self.standing.is_in:
            self.since = old.since

    def row_of(self, resource: Resource) -> Any:
        """The resource as the view's first conditions read it, with its partners and the clock."""
        if not self._program.captures:
            return resource
        row = [[get(resource) for get in self._program.captures], [self.clock, None]]
        self._lookups.join(row, row)
        return row

    def look(self) -> None:
        before, program = self.standing, self._program
        now = self.standing = self._of_group() if program.summary else self._of_resource()
        if now.state != before.state:
            self.since = max(self.clock, self._first_time)
        is_held = now.passes or (program.until and now.row is not None and program.until(now.row) is not True)
        if is_held:
            self._released_at = None
        elif self._released_at is None:
            self._released_at = self.clock
        is_gone = now.row is None and not program.summary
        is_released = self._released_at is not None and self.clock >= self._released_at + (program.keep or 0)
        self.is_certain = self.is_certain or now.is_in or is_gone or is_released

    def _of_resource(self) -> Standing:
        resource, program, view = self.resource, self._program, self.subscription.operator
        if resource is None:
            return Standing(False, None, False, None)
        row = self.row_of(resource)
        passes = (program.where is None or program.where(resource) is True) and (
            program.joined_where is None or program.joined_where(row) is True
        )
        if program.sort_key:
            return Standing(passes, None, passes, row)
        deadline = view.waits_until(resource) if isinstance(view, HeldView | TrackedView) else None
        return Standing(holds(self.subscription, resource), deadline, passes, row)

    def _of_group(self) -> Standing:
        groups, key = groups_of(self.subscription), self.group
        group = None if key is None else self.subscription.space.get(GROUPS + key)
        if groups is None or key is None or group is None:
            return Standing(False, None, False, None)
        summary: list[Value] | None = groups.summary(key, group)
        deadline = group[WAIT][0] if len(group) > WAIT else None
        return Standing(bool(group[SHOWN]), deadline, summary is not None and groups.passes(summary), summary)

    def _apply(self, event: Event) -> Iterator[None]:
        yield from self._pass_time(event.stamp)
        subscription, after = self.subscription, event.after()
        while True:
            self._begin_step()
            is_reached = subscription.on_change(event)
            yield
            if not subscription.operator.is_busy:
                break
        if event.resource.key() == self._key:
            is_visible = after is not None and self._inquiry.grants.allow(after.workspace_id, after.type)
            self.resource, is_reached = after.dated(event.stamp) if after and is_visible else None, True
        if is_reached:
            self.look()

    def _pass_time(self, clock: int) -> Iterator[None]:
        """Stop at each deadline, since the stamp of the entry that passed it could reveal a hidden event."""
        view = self.subscription.operator
        while view.due is not None and (due := max(view.due, self._first_time)) <= clock:
            self.clock = max(self.clock, due)
            while view.due is not None and view.due <= self.clock:
                self._begin_step()
                view.on_clock(self.clock)
                yield
            self.look()
        self.clock = max(self.clock, clock)

    def _begin_step(self) -> None:
        buffer = self.subscription.channel.buffer
        buffer.take()
        buffer.begin_step(STEP_SECONDS)

"""Compute one page of a one-off query, at a fixed position of the log.

Each row has a key that gives its order, and a page is the first rows after the previous page's last key.
Nothing is kept between pages, so any worker can serve the next. Most queries read events, resources or
insights directly. Windows and patterns run their operator over the log, and its deliveries are the rows.
A query with lookups first loads the resources that they can find.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import KEY_PREFIX_BYTES, FeedMark, PageMark
from tailwatch.pipeline.ad_hoc.feed import Feed, expired
from tailwatch.pipeline.ad_hoc.first_rows import PAGE_BYTES, FirstRows
from tailwatch.pipeline.basics.errors import LimitError, TailwatchError
from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.state import Space, State, space_in
from tailwatch.pipeline.basics.times import LATEST, format_time
from tailwatch.pipeline.basics.values import size_of
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Definition, Event, JsonObject, Resource, Tick
from tailwatch.pipeline.log.reading import Log, clock_after, workspaces_to_read
from tailwatch.pipeline.log.revisions import InsightEvent
from tailwatch.pipeline.operators.lookups import Lookups
from tailwatch.pipeline.operators.panes import Panes
from tailwatch.pipeline.operators.stepwise_view import StepwiseView
from tailwatch.pipeline.operators.view import HeldView
from tailwatch.pipeline.subscriptions.allowance import STEP_SECONDS, Stopwatch
from tailwatch.pipeline.subscriptions.snapshots import with_times
from tailwatch.pipeline.subscriptions.subscription import (
    Channel,
    DeliveryBuffer,
    Subscription,
    as_partner,
    as_seen_by,
)
from tailwatch.pipeline.subscriptions.warm_up import bounds_at, clock_at

_ROWS_AT_ONCE = 50
Rows = Iterator[list[tuple[bytes, Any]]]
"""Lists of rows with their keys. Each list takes a bounded amount of work, and may be empty."""


class Page(NamedTuple):
    """The rows of one page, and the mark of the next page if there is one."""

    rows: list[JsonObject]
    following: PageMark | None
    warnings: list[dict[str, str]]


class OneOff:
    """The computation of one page."""

    def __init__(
        self,
        log: Log,
        state: State,
        prefix: bytes,
        program: Program,
        grants: Grants,
        mark: PageMark,
        stopwatch: Stopwatch = float,
    ) -> None:
        self._buffer = DeliveryBuffer(stopwatch)
        self._log, self._state, self._prefix = log, state, prefix
        self._program, self._grants, self._mark = program, grants, mark
        self._workspaces = workspaces_to_read(program.plan.source, grants)
        self._warnings: dict[str, str] = {}
        self._room = self._bytes = 0
        self._first: FirstRows | None = None

    @property
    def held(self) -> tuple[int, int]:
        """How many rows it holds in memory, and their size as JSON."""
        return (len(self._first.found), self._first.bytes) if self._first else (0, 0)

    def page(self, size: int) -> Generator[None, None, Page]:
        """Compute the page. The generator yields wherever the caller may pause."""
        program, mark = self._program, self._mark
        delivered = program.shape in ("window", "pattern")  # their own operators sort, limit and project
        left = size + 1 if delivered or program.limit is None else program.limit - mark.served
        wanted = mark.ties + min(size + 1, left)
        sort_key = None if delivered else program.sort_key
        is_projected = delivered or (program.holds_rows and program.loads_first)
        first = self._first = FirstRows(
            mark.ties, wanted, (lambda row: row) if is_projected else program.project
        )
        self._buffer.begin_step(STEP_SECONDS)
        for rows in self._delivered(wanted) if delivered else self._rows(seek=sort_key is None):
            keyed = [(sort_key(row) + key, row) for key, row in rows] if sort_key else rows
            first.add(pair for pair in keyed if pair[0] >= mark.after)
            if first.has_enough and sort_key is None:
                break
            if self._is_pause_due():
                yield from self._pause_if_due()
                yield from self._trim(first)
        yield from self._trim(first)
        page, weight = list[JsonObject](), 0
        for each in first.found[mark.ties : mark.ties + size]:
            if isinstance(each.row, LimitError):
                raise each.row
            page.append(each.row)
            weight += program.limits.check_row(each.size or 0)
            if weight >= PAGE_BYTES:
                break
        served = [each.key for each in first.found[: mark.ties + len(page)]]
        following = self._mark_after(served, len(page)) if len(first.found) > len(served) else None
        warnings = [{"code": code, "message": message} for code, message in self._warnings.items()]
        return Page(page, following, warnings)

    def _trim(self, first: FirstRows) -> Iterator[None]:
        for _ in first.trim():
            yield from self._pause_if_due()

    def _is_pause_due(self) -> bool:
        """`float` is the default stopwatch, which always reads 0. With it, pause wherever possible."""
        return self._buffer.stopwatch is float or self._buffer.must_pause()

    def _pause_if_due(self) -> Iterator[None]:
        if self._is_pause_due():
            yield
            self._buffer.begin_step(STEP_SECONDS)

    def _mark_after(self, served: list[bytes], size: int) -> PageMark:
        after = served[-1][:KEY_PREFIX_BYTES]
        ties = sum(key >= after for key in served)
        if ties > self._program.limits.state_entries:
            raise TailwatchError(
                "resource_limit", "too many rows have sort keys that begin alike to page through"
            )
        return replace(self._mark, served=self._mark.served + size, after=after, ties=ties)

    def _rows(self, seek: bool) -> Rows:
        """Yield the rows in key order. With `seek`, those of earlier pages may be skipped."""
        if self._program.holds_rows:
            return self._held()
        return self._summaries() if self._program.summary else self._source(self._mark.after if seek else b"")

    @cached_property
    def _space(self) -> Space:
        space = space_in(self._state, self._prefix, self._program.limits.state_entries)
        space.weight_limit = self._program.limits.state_bytes
        return space

    @cached_property
    def _lookups(self) -> Lookups:
        return Lookups(self._program.lookups, self._space)

    def _source(self, after: bytes) -> Rows:
        where, check_cost = self._program.where, self._program.cost.check
        sources = {"events": self._events, "resources": self._live_resources, "insights": self._insights}
        is_joined = self._program.lookups or self._program.captures
        for rows in sources[self._program.plan.source](after):
            at_once = 1 if check_cost else _ROWS_AT_ONCE
            for at in range(0, max(len(rows), 1), at_once):
                some = rows[at : at + at_once]
                if check_cost and some:
                    check_cost(some[0][1])
                some = [pair for pair in some if where(pair[1]) is True] if where else some
                yield self._joined(some) if is_joined else some

    def _joined(self, pairs: list[tuple[bytes, Any]]) -> list[tuple[bytes, Any]]:
        """Give events or resources their partners and the clock, and keep those that pass."""
        program, rows = self._program, list[Any]()
        if program.captures:
            for resource in self._with_times(self._mark.as_of, [resource for _, resource in pairs]):
                rows.append(row := [[get(resource) for get in program.captures], [self._clock, None]])
                self._lookups.join(row, row)
        else:
            rows += (self._lookups.joined(event) for _, event in pairs)
        passes = program.joined_where
        keyed = zip((key for key, _ in pairs), rows, strict=True)
        return [pair for pair in keyed if passes is None or passes(pair[1]) is True]

    @cached_property
    def _clock(self) -> int:
        self._check_retained(self._mark.as_of)
        return clock_at(self._log, self._mark.as_of) if self._mark.clock is None else self._mark.clock

    def _with_times(self, position: int, resources: Iterable[Resource]) -> Iterable[Resource]:
        return with_times(self._log, position, resources) if self._program.has_ages else resources

    def _load(self, lookups: Lookups, position: int) -> Rows:
        """Show the lookups every resource as it stood at a position."""
        for rows in self._resources(position, b""):
            for resource in self._with_times(position, [resource for _, resource in rows]):
                lookups.change(None, as_partner(self._program, self._grants, resource))
                yield []
            yield []

    def _events(self, after: bytes) -> Rows:
        position = int_from_key(after) - 1 if after else self._mark.began
        if self._program.lookups:
            yield from self._load(self._lookups, position)
        while position < self._mark.as_of:
            self._check_retained(position)
            entries = self._log.read_in(position, self._mark.as_of, self._workspaces)
            position = entries[-1].global_seq
            events = [entry for entry in entries if type(entry) is Event]
            if not self._program.lookups:
                yield self._visible(events)
                continue
            for event in events:  # one at a time, since each must be joined before the next is taken in
                states = event.previous, event.after()
                self._lookups.change(*(as_partner(self._program, self._grants, each) for each in states))
                yield self._visible([event])
            yield []

    def _visible(self, events: list[Event]) -> list[tuple[bytes, Any]]:
        seen = (as_seen_by(self._grants, event) for event in events if not event.seeded)
        return [(int_key(event.global_seq), event) for event in seen if event]

    def _insights(self, after: bytes) -> Rows:
        """Read the insight stream, which keeps revisions for longer than the log keeps entries.

        A revision's stamp is that of the tick before it, so `asOf` is also compared with when it was made.
        """
        position = int_from_key(after) - 1 if after else 0
        made_by = format_time(LATEST if self._mark.time is None else self._mark.time)
        for some in self._log.insights.visible_after(position, self._grants):
            if some and some[0].global_seq > self._mark.as_of:
                return
            seen = (
                InsightEvent.of(each, self._grants)
                for each in some
                if each.global_seq <= self._mark.as_of and each.insight["createdAt"] <= made_by
            )
            yield [(int_key(event.global_seq), event) for event in seen if event]

    def _live_resources(self, after: bytes) -> Rows:
        if self._program.lookups:
            yield from self._load(self._lookups, self._mark.as_of)
        yield from self._resources(self._mark.as_of, after)

    def _resources(self, position: int, after: bytes) -> Rows:
        page: bytes | None = after
        while page is not None:
            self._check_retained(position)
            resources, page = self._log.snapshot(position, page, self._grants)
            yield [(each.key(), each) for each in resources]

    def _summaries(self) -> Rows:
        program = self._program
        assert program.summary is not None
        panes, is_empty = Panes(program.summary, self._space, sample_size=0), True
        for rows in self._source(b""):
            for _, row in rows:
                panes.add(0, row)
                is_empty = False
            yield []
        count = 0
        for row in [panes.of_nothing()] if is_empty and not program.summary.keys else panes.summaries(0, 1):
            passes = row is not None and (program.having is None or program.having(row) is True)
            yield [(int_key(count), row)] if passes else []
            count += passes

    def _held(self) -> Rows:
        """Yield the rows of a view with `for`, `until` or `keep`, as a new subscription would hold them."""
        log, as_of = self._log, self._mark.as_of
        self._check_retained(as_of)
        # Waiting counts from where the first page began. If retention has removed that position, the feed
        # decides whether it is needed.
        began, oldest = self._mark.began, max(self._mark.began, log.floor)
        if began < as_of == oldest:
            raise expired()
        mark = FeedMark(b"", began, clock_after(log, oldest), as_of, self._clock, False, 0, 0)
        feed = Feed(log, self._state, self._prefix, self._program, self._grants, mark, self._buffer.stopwatch)
        while not feed.is_prepared or feed.subscription.stopped:
            feed.step()
            yield []
        view = feed.subscription.operator
        if isinstance(view, StepwiseView):
            start: bytes | None = self._mark.after
            while start is not None:
                held, start = view.held(start, _ROWS_AT_ONCE)
                yield [(each.position, each.row) for each in held]
            return
        assert isinstance(view, HeldView)
        for rows in self._source(self._mark.after):
            yield [pair for pair in rows if not view.is_waiting(pair[1])]

    def _delivered(self, wanted: int) -> Rows:
        self._room, buffer = wanted, self._buffer
        channel = Channel(Definition("", None, "", {}, "now", (), self._grants), buffer)
        engine = Engine(buffer, self._mark.began, self._log.insights)
        subscription = Subscription(channel, self._program, self._state, self._prefix)
        self._check_retained(self._mark.began)
        reach = clock_after(self._log, self._mark.began) if self._mark.began else None
        subscription.operator.set_bounds(bounds_at(self._log, reach or 0, reach))
        if subscription.lookups:
            yield from self._load(subscription.lookups, self._mark.began)
        engine.add(subscription)
        while self._room and engine.position < self._mark.as_of:
            self._check_retained(engine.position)
            engine.apply_next(self._log, self._mark.as_of, self._workspaces)
            yield self._take(buffer)
        if self._mark.clock is not None:  # what fell due between the last entry and `asOf`
            engine.position = self._mark.as_of - 1
            while self._room and engine.position < self._mark.as_of:
                engine.apply([Tick(self._mark.as_of, self._mark.clock)])
                yield self._take(buffer)
        while self._room and not engine.end():
            yield self._take(buffer)
        yield self._take(buffer)

    def _take(self, buffer: DeliveryBuffer) -> list[tuple[bytes, Any]]:
        """Turn deliveries into rows, but only as many as the page needs.

        Hidden events decide where a step ends, so a warning or error from past the page would reveal them.
        """
        rows = []
        for _, delivery in buffer.take():
            if not self._room:
                break
            if delivery.kind == "notice":
                raise TailwatchError("resource_limit", delivery.message or "")
            if delivery.kind == "late":
                self._warnings["late"] = (
                    "some events came too late to be counted; a longer grace takes them in"
                )
                continue
            if delivery.partial:
                self._warnings["partial"] = (
                    "some rows are not whole: their window was still open at the snapshot, "
                    "or they rest on time before the oldest retained event"
                )
            rows.append((int_key(delivery.seq), delivery.row))
            self._room -= rows[-1][0] >= self._mark.after
            if rows[-1][0] > self._mark.after and self._bytes < PAGE_BYTES:
                self._bytes += size_of(delivery.row)
                if self._bytes >= PAGE_BYTES:
                    # One more row shows whether another page follows.
                    self._room = min(self._room, 1)
        return rows

    def _check_retained(self, position: int) -> None:
        if position < self._log.floor:
            raise expired()

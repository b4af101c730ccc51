"""`POST /v1/subscribe`: an ad-hoc subscription, which lives as long as its stream."""

import os
import time
from hashlib import blake2b

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode
from tailwatch.api.handling.question import Question, prepare, read_start
from tailwatch.api.handling.route import Routes
from tailwatch.api.handling.warnings import of_authorizer
from tailwatch.api.streams.stream import Sendable, Source, Stream, given_cursor, grants_changed
from tailwatch.api.streams.timed_feed import TimedFeed
from tailwatch.models.requests import SubscribeRequest
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.cursors import SALT_BYTES, Cursors, FeedMark
from tailwatch.pipeline.ad_hoc.feed import Feed, Marked, expired, starting_at
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.reading import clock_after
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.signals import Signal
from tailwatch.tables.state.spill import Loan
from tailwatch.tables.storage.memory import MIB, weight_of_rows

_FAR_BEHIND = 5000
_FEED_BYTES = 16 * 1024
"""The memory that a feed takes without its state."""
_MOST_WEIGHED = 2 * MIB
"""Weighing stops at this much JSON. Only rankings make more in a step, and they share their rows."""
routes = Routes()


@routes.add("subscribe", "POST", "/v1/subscribe", takes=SubscribeRequest, gives=Delivery)
async def subscribe(call: Call) -> web.StreamResponse:
    """Stream a query's deliveries: replay the past, then follow the log."""
    body = await call.body(SubscribeRequest)
    question = await prepare(call, body, "subscription")
    start, cursor = read_start(body.start), given_cursor(call, body.cursor)
    places = _Places(call, question)
    with (
        call.shared.streams.hold(call.principal, call.node.settings.quotas.streams),
        call.borrow_state() as loan,
        call.node.listeners.listening(
            call.grants, question.program.has_timers or question.program.plan.source == "insights"
        ) as wakes,
    ):
        await call.freshen(body.freshness)
        resumed = await places.resume(cursor) if cursor is not None else None
        call.claim.add(_FEED_BYTES)
        async with call.turn():
            mark, feed = resumed or places.begin(start), TimedFeed if body.include_time else Feed
            source = _FeedSource(call, question, places, mark, loan, wakes, feed)
        warnings = question.located(of_authorizer(call, question.program))
        if cursor is None and start == "earliest":  # A start time before the log has already been refused.
            warnings += question.beyond_retention(call, start)
        await call.audit(source.watermark)
        return await Stream(call, source, warnings).run()


class _Places:
    """Finds where a subscription begins or resumes, and seals such places as cursors."""

    def __init__(self, call: Call, question: Question) -> None:
        self._call, self._question, self._log = call, question, call.node.replica
        self._cursors = question.cursors(call)

    def seal(self, mark: FeedMark, cursors: Cursors | None = None) -> str:
        return (cursors or self._cursors).seal(mark, os.urandom(SALT_BYTES))

    def begin(self, start: str | int) -> FeedMark:
        log = self._log
        if isinstance(start, str):
            return self._earliest() if start == "earliest" else self._anew(log.head.global_seq)
        if start > log.head.clock:
            if start > wall_clock():
                raise TailwatchError("invalid_parameter", "start may not be in the future")
            return self._anew(log.head.global_seq)
        position = log.position_at(start)
        if 0 < log.floor == position:
            raise self.with_earliest(expired())
        return starting_at(log, self._question.program, position, self._incarnation(f"at {start}"), start)

    async def resume(self, cursor: str) -> FeedMark:
        mark, same_grants = self._cursors.open(cursor, FeedMark)
        await self._call.reach(mark.position)
        if not same_grants:
            raise grants_changed(self.fresh(mark, self._call.grants))
        return mark

    def fresh(self, mark: FeedMark, grants: Grants) -> str:
        """Begins a new subscription at the same place, since the state depends on the old grants."""
        position = mark.position if mark.position >= self._log.floor else self._log.earliest
        return self.seal(self._anew(position), self._cursors.under(grants.digest()))

    def with_earliest(self, error: TailwatchError) -> TailwatchError:
        if error.code == "cursor_expired":
            error.cursor = self.seal(self._earliest())
        return error

    def _earliest(self) -> FeedMark:
        """The incarnation depends only on the public clock, so replays of one history give the same ids."""
        position = self._log.earliest
        since = clock_after(self._log, position) if position else "the beginning"
        return starting_at(self._log, self._question.program, position, self._incarnation(f"since {since}"))

    def _anew(self, position: int) -> FeedMark:
        return starting_at(self._log, self._question.program, position, os.urandom(12))

    def _incarnation(self, start: str) -> bytes:
        return blake2b(encode([self._question.hash, self._call.principal, start]), digest_size=12).digest()


class _FeedSource(Source):
    """Runs an ad-hoc subscription's query over the replica."""

    def __init__(
        self,
        call: Call,
        question: Question,
        places: _Places,
        mark: FeedMark,
        loan: Loan,
        wakes: Signal,
        feed: type[Feed],
    ) -> None:
        self.wakes = wakes
        self._places, self._loan = places, loan
        self._taken_from = mark
        """The place to resume from. It lies before every delivery that has not been sent."""
        self._unsent: Marked = []
        self._unsent_bytes: int | None = 0
        self._call, self._program, self._feed_type = call, question.program, feed
        self._watermark = call.node.replica.head.global_seq
        self._feed: Feed | None = None
        try:
            self._build()
        except TailwatchError as error:
            raise places.with_earliest(error) from None

    @property
    def has_work(self) -> bool:
        return self._feed is None or self._feed.has_work

    @property
    def is_far_behind(self) -> bool:
        return self._feed is None or not self._feed.caught_up or self._feed.unread > _FAR_BEHIND

    @property
    def caught_up(self) -> bool:
        return self._feed is not None and self._feed.caught_up

    @property
    def watermark(self) -> int:
        return self._watermark

    def step(self) -> Sendable | None:
        try:
            feed = self._feed or self._build()
            before, marked = feed.mark, feed.step()
        except TailwatchError as error:
            raise self._places.with_earliest(error) from None
        self._loan.keep_small()
        self._taken_from = before if marked else feed.mark
        self._unsent, self._unsent_bytes = marked, None
        return self._encode(feed.mark) if marked else None

    def held(self) -> int:
        if self._unsent_bytes is None:  # It is weighed late, because by now all have usually been sent.
            size = 0
            for delivery, _ in self._unsent:
                if (size := size + len(encode(delivery))) > _MOST_WEIGHED:
                    break
            self._unsent_bytes = weight_of_rows(len(self._unsent), size)
        cached, ranked = self._loan.state.size, self._ranking_bytes()
        return self._unsent_bytes + (cached + ranked if self._loan.has_spilled else max(cached, ranked))

    def shed(self) -> None:
        if self._loan.state.size > 2 * self._ranking_bytes():
            self._loan.write_out()

    def drop(self) -> None:
        if self._feed:
            self._feed.close()
            self._feed, self._unsent, self._unsent_bytes = None, [], 0
            self._loan.clear()

    def cursor(self) -> str:
        return self._places.seal(self._taken_from)

    def fresh_cursor(self, grants: Grants) -> str:
        return self._places.fresh(self._taken_from, grants)

    def _build(self) -> Feed:
        log, loan, grants = self._call.node.replica, self._loan, self._call.grants
        self._feed = self._feed_type(
            log, loan.state, loan.prefix, self._program, grants, self._taken_from, time.monotonic
        )
        self._feed.take_over(self._watermark)
        return self._feed

    def _ranking_bytes(self) -> int:
        """A ranking keeps its rows in memory, even when they are on disk too."""
        ranking: Ranking | None = getattr(self._feed and self._feed.subscription.operator, "ranking", None)
        return weight_of_rows(len(ranking.rows), ranking.bytes) if ranking else 0

    def _encode(self, end: FeedMark) -> Sendable:
        for delivery, mark in self._unsent:
            self._taken_from = mark
            delivery.cursor = self._places.seal(mark)
            yield encode(delivery), delivery.cursor
        self._taken_from, self._unsent, self._unsent_bytes = end, [], 0

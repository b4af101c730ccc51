"""Compare what two rules would have delivered over a recent period.

This is for rules whose deliveries are one-time events, which nothing resolves. Each rule is replayed on the
log. Two deliveries count as the same if they have equal rows, and would have been made at the same time.
"""

from collections.abc import Iterator
from hashlib import blake2b

import msgspec

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.feed import Feed, starting_at
from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.basics.state import PAST_EVERY_KEY, State, space_in, walk
from tailwatch.pipeline.diffing.tally import Found, Tally
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.reading import Log, clock_after
from tailwatch.pipeline.subscriptions.allowance import Stopwatch

_LISTED, _UNMATCHED, _OLD_RULE, _NEW_RULE = b"l", b"m", b"a", b"b"
_PAGE = 64


class DeliveriesDiff:
    """Call `replay_old`, `replay_new` and `finish`, in this order. Each yields where the caller may pause."""

    def __init__(
        self,
        log: Log,
        state: State,
        prefix: bytes,
        most: int,
        period: int,
        stopwatch: Stopwatch,
        feed_type: type[Feed] = Feed,
    ) -> None:
        """Times are compared, and shown, only if the deliveries of `feed_type` have them."""
        self.added, self.dropped, self.same = (Tally(most) for _ in range(3))
        self.until, self._end = log.head.clock, log.head.global_seq
        oldest = clock_after(log, max(log.earliest, log.position_at(1)))
        self.since = max(self.until - period, oldest)
        """Where the period begins. It is shorter than was asked if the log is."""
        self._log, self._state, self._prefix = log, state, prefix
        self._stopwatch, self._feed_type = stopwatch, feed_type
        self._listed, self._unmatched = (space_in(state, prefix + part, 0) for part in (_LISTED, _UNMATCHED))

    def replay_old(self, program: Program, grants: Grants) -> Iterator[None]:
        count = 0
        for some in self._replay(program, grants, _OLD_RULE):
            for found in some:
                digest, count = _digest(found), count + 1
                self._listed.put(int_key(count), list(found))
                self._unmatched.put(digest, (self._unmatched.get(digest) or 0) + 1)
            yield

    def replay_new(self, program: Program, grants: Grants) -> Iterator[None]:
        for some in self._replay(program, grants, _NEW_RULE):
            for found in some:
                if self._take(found):
                    self.same.add(found, found)
                else:
                    self.added.add(found)
            yield

    def finish(self) -> Iterator[None]:
        for _, stored in walk(self._listed, b"", PAST_EVERY_KEY, _PAGE, _PAGE):
            if self._take(found := Found(*stored)):
                self.dropped.add(found)
            yield

    def _take(self, found: Found) -> bool:
        """Use up one of the old rule's deliveries that equals this one, if any is left."""
        digest = _digest(found)
        if left := self._unmatched.get(digest):
            self._unmatched.put(digest, left - 1)
        return bool(left)

    def _replay(self, program: Program, grants: Grants, part: bytes) -> Iterator[list[Found]]:
        """Late events and partial rows are left out, since they are not alerts."""
        log = self._log
        mark = starting_at(log, program, min(log.position_at(self.since), self._end), b"", self.since)
        feed = self._feed_type(log, self._state, self._prefix + part, program, grants, mark, self._stopwatch)
        feed.take_over(self._end)
        while not feed.caught_up:
            yield [
                Found(
                    each.kind,
                    each.key,
                    each.row,
                    None if each.rows is None else list(each.rows),
                    getattr(each, "time", None),
                )
                for each, _ in feed.step()
                if each.kind in ("row", "ranking") and not each.partial
            ]
        feed.close()


def _digest(found: Found) -> bytes:
    return blake2b(
        msgspec.json.encode([found.time, found.row, found.rows], order="sorted"), digest_size=16
    ).digest()

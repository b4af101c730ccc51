"""The operator of `from events` with `sort by` and `limit`, but no window.

It ranks all events since the subscription began. Events never leave, so a row that falls below the limit
cannot return, and is deleted. A row's key ends with its event's global_seq, so the earlier event wins a tie.
"""

from collections.abc import Collection

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import Emit, EventOperator
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.output.deliveries import Source, revision_at


class TopN(EventOperator):
    """Delivers the whole ranking whenever an event gets into it."""

    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.sort_key is not None and program.limit is not None
        self._sort_key = program.sort_key
        source_of = _revision_of if program.plan.source == "insights" else None
        self.ranking = Ranking(space, program, emit, source_of)

    def on_event(self, event: Event) -> None:
        key = self._sort_key(event) + int_key(event.global_seq)
        if self.ranking.admits(key):
            self.ranking.insert(key, self.program.project(event), keep_the_rest=False)
            if not self.quiet:
                self.ranking.publish()

    def may_hold(self, global_seqs: Collection[int]) -> bool:
        return any(int_from_key(key[-8:]) in global_seqs for key in self.ranking.keys)

    def begin_quiet(self) -> None:
        self.quiet = True
        self.ranking.hold(start_again=True)

    def end_quiet(self, clock: int) -> None:
        super().end_quiet(clock)
        self.causes = ()
        self.ranking.release()


def _revision_of(key: bytes) -> Source:
    return revision_at(int_from_key(key[-8:]))

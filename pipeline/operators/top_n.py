"""The first events since the subscription began, by a sort order."""

from collections.abc import Collection

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import Event
from tailwatch.pipeline.operators.base import Emit, EventOperator
from tailwatch.pipeline.operators.ranking import Ranking
from tailwatch.pipeline.output.deliveries import Source, revision_at


class TopN(EventOperator):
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
        return any(global_seq in global_seqs for global_seq in self._seqs())

    def begin_quiet(self) -> None:
        self.quiet = True
        self.ranking.hold(start_again=True)

    def end_quiet(self, clock: int) -> None:
        super().end_quiet(clock)
        self.causes = ()
        self.ranking.release()

    def _seqs(self) -> list[int]:
        return [int_from_key(key[-8:]) for key in self.ranking.keys]


def _revision_of(key: bytes) -> Source:
    return revision_at(int_from_key(key[-8:]))

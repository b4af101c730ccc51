"""The first events of all time, by a sort order."""

from pipeline.entries import Event
from pipeline.language.program import Program
from pipeline.operators.base import Emit, EventOperator
from pipeline.operators.ranking import Ranking
from pipeline.ordering import int_key
from pipeline.state import Space


class TopN(EventOperator):
    def __init__(self, program: Program, space: Space, emit: Emit) -> None:
        super().__init__(program, space, emit)
        assert program.sort_key is not None and program.limit is not None
        self._sort_key = program.sort_key
        self._ranking = Ranking(space, program.limit, emit)

    @property
    def horizon(self) -> None:
        return None

    def on_event(self, event: Event) -> None:
        key = self._sort_key(event) + int_key(event.seq)
        if self._ranking.admits(key):
            self._ranking.insert(key, self.program.project(event), keep_the_rest=False)
            if not self.rebuilding:
                self._ranking.publish()

    def begin_rebuild(self) -> None:
        self.rebuilding = True
        self._ranking.hold(start_again=True)

    def end_rebuild(self) -> None:
        super().end_rebuild()
        self.causes = ()
        self._ranking.release()

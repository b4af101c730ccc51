"""What one principal's subscriptions on a shard have to do before they are at its front again."""

from collections import deque
from collections.abc import Iterator

from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.engine.engine import Engine
from tailwatch.pipeline.shards.member import Member
from tailwatch.pipeline.subscriptions.subscription import Subscription

Place = tuple[int, Subscription | None]
"""An engine's position, and its one subscription if that is too costly to share an engine."""

_LEAST_SPAN = 16


class Trailing:
    """Subscriptions that work their way up the log together."""

    def __init__(self, engine: Engine, alone: Subscription | None) -> None:
        self.engine, self.alone = engine, alone
        self.span = _LEAST_SPAN
        """How many entries to read for the next step: twice as many as the last step got through."""

    def note_step(self, entries: int) -> None:
        self.span = max(_LEAST_SPAN, 2 * entries)


class Backlog:
    """One principal's jobs, which take turns: trailing engines, snapshots, and deleting unused state."""

    def __init__(self) -> None:
        self.trailing: dict[Place, Trailing] = {}
        self.loading: dict[Member, None] = {}
        self.leftovers: deque[tuple[Space, bytes]] = deque()
        """Each space to empty, and the key from which to go on."""
        self.turn = 0

    def __bool__(self) -> bool:
        return bool(self.trailing or self.loading or self.leftovers)

    def positions(self) -> Iterator[int]:
        yield from (position for position, _ in self.trailing)
        yield from (member.progress.position for member in self.loading)

    def next_ahead_of(self, position: int) -> int | None:
        """Return the position at which an engine would meet the next one ahead, which it can then join."""
        return min((at for at, alone in self.trailing if at > position and alone is None), default=None)

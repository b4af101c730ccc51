"""Follow parked messages that were queued again, so that whoever asked for that learns the outcome."""

from collections.abc import Iterable

from tailwatch.tables.shards.sink_ledger import Lane


class Resend:
    """One request's messages on one shard. It lives in memory, for as long as the request waits."""

    def __init__(self) -> None:
        self.queued: dict[tuple[Lane, bytes], int] = {}
        """The messages' places in the queue, each with the number of parked deliveries that it stands for."""
        self.sent = self.parked = 0
        self.causes: dict[Lane, str] = {}
        """Why each lane's last attempt failed."""

    def note_sent(self, places: Iterable[tuple[Lane, bytes]]) -> None:
        self.sent += sum(self.queued.pop(place, 0) for place in places)

    def note_parked(self, places: Iterable[tuple[Lane, bytes]], cause: str) -> None:
        for place in self.queued.keys() & places:
            self.parked += self.queued.pop(place)
            self.causes[place[0]] = cause

    def note_failure(self, lanes: Iterable[Lane], cause: str) -> None:
        self.causes |= dict.fromkeys({lane for lane, _ in self.queued}.intersection(lanes), cause)

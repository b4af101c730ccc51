"""What became of each delivery at each sink, where that is anything but "sent at once".

A delivery that a sink's cursor has yet to pass is waiting. One that it has passed was sent, unless a *span*
says otherwise. So the usual case stores nothing. A span covers consecutive deliveries with the same fate. It
is written in the same checkpoint as the cursor's move, and removed once its deliveries have expired.
"""

from collections.abc import Iterable
from itertools import takewhile

from tailwatch.pipeline.basics.ordering import int_from_key, int_key
from tailwatch.pipeline.log.entries import Definition
from tailwatch.tables.shards.sink_ledger import Ended, Fate, Lane, Ledger, Outgoing, Span

MOST_SPANS = 5000
"""The most for one sink and incarnation. Beyond that, the oldest fates become unknown."""
_AT_ONCE = 100
_MOST_EDITS = 20
UNKNOWN = Fate("unknown")


class FateNotes:
    """Fates at one sink that count only once `apply` is called. A later note replaces an earlier one."""

    def __init__(self, ledger: Ledger, sink: str) -> None:
        self._ledger, self._sink = ledger, sink
        self._notes: list[tuple[str, int, int, Fate]] = []

    def add(self, outgoing: Outgoing, fate: Fate) -> None:
        if outgoing.is_stored:
            self.add_span(outgoing.incarnation, outgoing.seq, outgoing.seq, fate)

    def add_span(self, incarnation: str, first: int, last: int, fate: Fate) -> None:
        notes = self._notes
        if notes and notes[-1][2] == first - 1 and notes[-1][0] == incarnation and notes[-1][3] == fate:
            first = notes.pop()[1]
        notes.append((incarnation, first, last, fate))

    def apply(self) -> None:
        for incarnation, first, last, fate in self._notes:
            note_span(self._ledger, Lane(self._sink, incarnation), first, last, fate)
        self._notes.clear()


def note_fate(ledger: Ledger, sink: str, messages: Iterable[Outgoing], fate: Fate) -> None:
    notes = FateNotes(ledger, sink)
    for each in messages:
        notes.add(each, fate)
    notes.apply()


def note_span(ledger: Ledger, place: Lane, first: int, last: int, fate: Fate) -> None:
    """Give these deliveries a fate, in place of any that they had. `place` is a sink and an incarnation."""
    spans = ledger.fates
    while (found := spans.page(place, 1, int_key(first))) and found[0][1].first <= last:
        name, old = found[0]
        if old.first < first:
            spans.put(place, int_key(first - 1), old, existed=False)
        goes_on = int_from_key(name) > last
        spans.put(place, name, Span(last + 1, old.fate) if goes_on else None, existed=True)
    if (before := spans.get(place, int_key(first - 1))) and before.fate == fate:
        spans.put(place, int_key(first - 1), None, existed=True)
        first = before.first
    spans.put(place, int_key(last), Span(first, fate), existed=False)
    if spans.size(place) > MOST_SPANS:
        forget_spans(ledger, place, last)


def note_edit(ledger: Ledger, old: Definition, new: Definition | None, now: int) -> None:
    """Remember the incarnation that an edit ends, so that its deliveries can still be listed."""
    lane, is_edit = Lane("", old.lineage), new is not None and new.lineage == old.lineage
    if is_edit and new and new.incarnation != old.incarnation:
        ledger.edits.append(lane, Ended(old.incarnation, now))
    if (excess := ledger.edits.size(lane) - (_MOST_EDITS if is_edit else 0)) > 0:
        for name, _ in ledger.edits.page(lane, excess):
            ledger.edits.put(lane, name, None)


def noted_fate(ledger: Ledger, place: Lane, seq: int) -> Fate | None:
    found = ledger.fates.page(place, 1, int_key(seq))
    return found[0][1].fate if found and found[0][1].first <= seq else None


def forget_spans(ledger: Ledger, place: Lane, through: int) -> bool:
    """Merge the oldest spans that end by this seq into an unknown one. Returns whether any were merged.

    They are not simply deleted. Another worker may still hold their deliveries, and would call them sent.
    """
    old = list(takewhile(lambda each: int_from_key(each[0]) <= through, ledger.fates.page(place, _AT_ONCE)))
    if not old or (len(old) == 1 and old[0][1].fate == UNKNOWN):
        return False
    for name, _ in old[:-1]:
        ledger.fates.put(place, name, None, existed=True)
    ledger.fates.put(place, old[-1][0], Span(1, UNKNOWN), existed=True)
    return True

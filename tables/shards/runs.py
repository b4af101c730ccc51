"""Deliveries as they are stored: in runs of consecutive ones, and for a long ranking, as its edits.

The deliveries of a long ranking form *chains*. The first of a chain inserts every row, and each later one
holds only its edits. A new chain begins once those edits outweigh the list. So a change takes about twice
its own size to store, and any delivery can be made whole again from about twice the size of its list.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.times import DAY
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.operators.ranking import Edit, RankedRows
from tailwatch.pipeline.output.deliveries import Delivery, Shown, Source
from tailwatch.pipeline.subscriptions.subscription import Origin

RUN_BYTES = 256 * 1024
"""A run ends with the delivery that brings it to this size."""
_RUN_DELIVERIES = 500
_SHORT_RANKING_BYTES = 2048
"""A ranking up to this size is stored whole, which is as cheap as storing its edits."""
_LONGEST_CHAIN = DAY
"""A chain is deleted as a whole, so this is how long its first deliveries can outstay their retention."""
_NO_ROWS = b'"rows":[]'
_encode = msgspec.json.Encoder().encode


class StoredEdit(Struct, array_like=True, gc=False):
    """An `Edit` of a ranking, with its row as JSON."""

    at: int
    row: Raw = Raw(b"null")
    source: Source | None = None

    @property
    def is_removal(self) -> bool:
        return len(self.row) == len(b"null") and bytes(self.row) == b"null"


class Run(Struct, array_like=True):
    """Consecutive deliveries of one subscription, each as the JSON that its readers get."""

    incarnation: str
    subscription: str
    written_at: int
    first_seq: int
    kinds: list[str]
    deliveries: list[Raw]
    key: str
    principal: str | None
    grants: bytes
    """The digest of the grants that the deliveries were made under."""
    shown: list[Shown | None]
    causes: list[Sequence[str]]
    alert: Alerting | None = None
    paused: bool = False
    is_snapshot: bool = False
    """Whether these are the rows that a view already held when it started from now."""
    first_incarnation: str = ""
    repeats_past: bool = False
    """Whether an edited subscription is replaying history that an earlier incarnation delivered."""
    text_columns: Sequence[str] = ()
    chain: int = 0
    """If it is part of a chain, the seq at which that begins. Its deliveries then have no rows."""
    edits: Sequence[Sequence[StoredEdit]] = ()
    """In a chain, the edits of each delivery."""
    paused_labels: Sequence[dict[str, str]] = ()
    """The labels of each pause that held back some alerts when it was written. `paused` holds back all."""
    sinks: Sequence[str] | None = None
    """The sinks whose cursors were set to read it. Format 1 did not note them."""
    began: dict[int, int] = {}
    """By seq, the log's time at which each `enter` or ranking of a view fell due. A snapshot's have none."""

    @property
    def last_seq(self) -> int:
        return self.first_seq + len(self.deliveries) - 1


decode_run = msgspec.json.Decoder(Run).decode


def with_cursor(delivery: bytes, cursor: str) -> bytes:
    """Add a reader's cursor to a stored delivery, without decoding it."""
    return b'%b,"cursor":"%b"}' % (delivery[:-1], cursor.encode())


class _Chain(NamedTuple):
    first_seq: int
    last_seq: int
    ends_at: int


class RunMaker:
    """Groups deliveries into runs. It tracks chains in memory, so a restart begins new ones."""

    def __init__(self) -> None:
        self._chains: dict[str, _Chain] = {}

    def runs(
        self,
        deliveries: Sequence[Delivery],
        origins: Sequence[Origin],
        wall: int,
        text_columns: Sequence[str],
    ) -> Iterator[tuple[Origin, Run]]:
        """Cut deliveries into runs by size, definition, phase, pauses and chain, and at notices."""

        def sameness(pair: tuple[Delivery, Origin]) -> tuple[int, object]:
            delivery, origin = pair
            chain = self._chain_of(origin[0].incarnation, delivery, wall) if delivery.rows else 0
            pauses = (origin[0].pauses or origin[0].configured_pauses) and _paused_labels(
                delivery, origin, wall
            )
            return chain, (id(origin[0]), delivery.phase, delivery.kind == "notice" and delivery.seq, pauses)

        for (chain, _), group in groupby(zip(deliveries, origins, strict=True), key=sameness):
            run, size = None, 0
            for delivery, origin in group:
                if run is None:
                    run = _empty_run(delivery, origin, wall, text_columns, chain)
                    edits: list[list[StoredEdit]] = []
                    run.edits = edits
                shown = origin[1]
                if chain:
                    edits.append(_stored_edits(delivery, shown, is_first=delivery.seq == chain))
                    size += sum(len(edit.row) for edit in edits[-1])
                    encoded, shown = _encode(replace(delivery, rows=[])), None
                else:
                    encoded = _encode(delivery)
                run.kinds.append(delivery.kind)
                run.deliveries.append(Raw(encoded))
                run.shown.append(shown)
                run.causes.append(origin[2])
                if origin[4] and delivery.kind in ("enter", "ranking"):
                    run.began[delivery.seq] = origin[4]
                size += len(encoded)
                if size >= RUN_BYTES or len(run.kinds) == _RUN_DELIVERIES:
                    yield origin, run
                    run, size = None, 0
            if run:
                yield origin, run

    def end_chain(self, incarnation: str, first_seq: int) -> None:
        """Stop extending a chain whose runs have been deleted."""
        if (chain := self._chains.get(incarnation)) and chain.first_seq == first_seq:
            del self._chains[incarnation]

    def _chain_of(self, incarnation: str, delivery: Delivery, wall: int) -> int:
        """Add a delivery to a chain, and return where that begins. It is 0 for one that is stored whole."""
        rows, seq, chain = delivery.rows, delivery.seq, self._chains.pop(incarnation, None)
        if not isinstance(rows, RankedRows) or rows.bytes <= _SHORT_RANKING_BYTES:
            return 0
        if chain and rows.edits is not None and chain.last_seq == seq - 1 and wall < chain.ends_at:
            chain = _Chain(chain.first_seq, seq, chain.ends_at)
        else:
            chain = _Chain(seq, seq, wall + _LONGEST_CHAIN)
        self._chains[incarnation] = chain
        return chain.first_seq


class ChainReader:
    """Applies a chain's edits in order, and makes its deliveries whole."""

    def __init__(self, incarnation: str, chain: int) -> None:
        self.incarnation, self.chain = incarnation, chain
        self.seq = chain - 1
        """The last delivery whose edits have been applied."""
        self._rows: list[Raw] = []
        self._sources: list[Source | None] = []

    def skip(self, run: Run, last: int) -> None:
        """Apply the edits of the chain's next run, up to the delivery `last`."""
        rows, sources = self._rows, self._sources
        for edits in run.edits[self.seq + 1 - run.first_seq : last + 1 - run.first_seq]:
            self.seq += 1
            for edit in edits:
                if edit.is_removal:
                    del rows[edit.at], sources[edit.at]
                else:
                    rows.insert(edit.at, edit.row)
                    sources.insert(edit.at, edit.source)

    def read(self, run: Run) -> Run:
        """The next deliveries of this run, whole, as many as fit in one run."""
        start, size = self.seq + 1 - run.first_seq, 0
        deliveries, shown = list[Raw](), list[Shown | None]()
        while size < RUN_BYTES and self.seq < run.last_seq:
            self.skip(run, self.seq + 1)
            head, _, tail = bytes(run.deliveries[self.seq - run.first_seq]).partition(_NO_ROWS)
            whole = b'%b"rows":[%b]%b' % (head, b",".join(self._rows), tail)
            deliveries.append(Raw(whole))
            shown.append([each for each in self._sources if each] if self._sources[0] else None)
            size += len(whole)
        part = slice(start, start + len(deliveries))
        return replace(
            run,
            first_seq=run.first_seq + start,
            kinds=run.kinds[part],
            deliveries=deliveries,
            shown=shown,
            causes=run.causes[part],
            chain=0,
            edits=(),
        )


def _paused_labels(delivery: Delivery, origin: Origin, wall: int) -> Sequence[dict[str, str]]:
    """History that a subscription replays is not lag, so only the present pauses hold it back."""
    return origin[0].paused_labels(wall, origin[3] if delivery.phase == "live" else 0)


def _empty_run(first: Delivery, origin: Origin, wall: int, text_columns: Sequence[str], chain: int) -> Run:
    definition, pauses = origin[0], _paused_labels(first, origin, wall)
    is_past = first.phase == "replay" and first.kind != "notice"
    return Run(
        definition.incarnation,
        definition.name,
        wall,
        first.seq,
        [],
        [],
        definition.key,
        definition.principal,
        definition.grants.digest(),
        [],
        [],
        definition.alert,
        {} in pauses,
        is_past and definition.start == "now",
        definition.lineage,
        is_past and definition.start != "now" and definition.repeats_past,
        text_columns,
        chain,
        paused_labels=[each for each in pauses if each],
    )


def _stored_edits(delivery: Delivery, shown: Shown | None, is_first: bool) -> list[StoredEdit]:
    rows = delivery.rows
    assert isinstance(rows, RankedRows)
    if is_first or rows.edits is None:
        edits = [Edit(at, row, shown[at] if shown else None) for at, row in enumerate(rows)]
    else:
        edits = rows.edits
    return [StoredEdit(at, Raw(_encode(row)), source) for at, row, source in edits]

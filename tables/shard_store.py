"""What a shard stores: its operators' state, its deliveries, and what each sink is still owed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from pipeline.access import Grants
from pipeline.alerts import Alerting
from pipeline.deliveries import Delivery, Shown
from pipeline.ordering import int_from_key, int_key, prefix_end
from pipeline.subscription import Channel, Origin
from tables.cached_state import CachedState
from tables.database import Database, Durability, Writes
from tables.marks import mark_writes, read_mark
from tables.sink_ledger import Ledger
from tables.state_codec import decode_state

_STATE, _DELIVERIES, _META = "state", "deliveries", "meta"
# Only `state` has a changelog.
# state:       the core's and the ledger's keys; _OWED: incarnation, sink -> Owed; _GRANTS: digest -> grants
# deliveries:  incarnation, last seq -> Run
# meta:        marks, and under _TIMES: when written, a delivery key -> its size
_OWED, _GRANTS, _TIMES = b"w", b"g", b"t"

_RUN_DELIVERIES = 500
_TRIM_RUNS = 5000
_encode = msgspec.json.Encoder().encode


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
    """The digest of those that the deliveries were made under."""
    shown: list[Shown | None]
    causes: list[Sequence[str]]
    alert: Alerting | None = None
    paused: bool = False
    is_history: bool = False
    """Of a subscription that did not ask for its history to be sent."""

    @property
    def last_seq(self) -> int:
        return self.first_seq + len(self.deliveries) - 1


class Owed(Struct, array_like=True):
    """A sink's cursor in one subscription. It exists only while there is something left to send."""

    sink: str
    incarnation: str
    subscription: str
    principal: str | None
    sent: int
    last: int
    withheld_from: int | None = None
    """The first delivery that narrower grants kept from the sink."""
    since: int = 0
    """When the run that it has reached was written."""


class Checkpoint(NamedTuple):
    state: Writes
    runs: list[Run]
    owed: list[Owed]


decode_run = msgspec.json.Decoder(Run).decode


class ShardStore:
    def __init__(self, path: Path, durability: Durability) -> None:
        self.database = Database(path, (_STATE, _DELIVERIES, _META), durability)
        self.state_table = self.database[_STATE]
        self.reload()

    def reload(self) -> None:
        """Forget all that is not in the last checkpoint."""
        self.state = CachedState(self.state_table)
        self.ledger = Ledger(self.state_table)
        self.owed: dict[str, dict[str, Owed]] = {}
        """By sink, then incarnation."""
        self._moved: dict[bytes, Owed] = {}
        self._latest: dict[str, Run] = {}
        """A run of each subscription in the last checkpoint, which its readers are about to ask for."""
        for _, stored in self.state_table.scan(_OWED, prefix_end(_OWED)):
            owed = msgspec.json.decode(stored, type=Owed)
            self.owed.setdefault(owed.sink, {})[owed.incarnation] = owed

    @property
    def has_moved_cursors(self) -> bool:
        return bool(self._moved) or self.ledger.has_changes

    def prepare(self, deliveries: Mapping[Channel, Sequence[Delivery]], wall: int) -> Checkpoint:
        """Sinks learn of nothing here: they may read only what has been committed."""
        runs, owed = [], []
        for channel, all_of_them in deliveries.items():
            definition = channel.definition
            origins, channel.origins = channel.origins or [], []
            for grants, run in _runs(all_of_them, origins, wall):
                runs.append(run)
                if self.state.get(_GRANTS + run.grants) is None:
                    self.state.put(_GRANTS + run.grants, _encode(grants))
            for sink in definition.sinks:
                before = self.owed.get(sink, {}).get(definition.incarnation)
                sent, withheld = (
                    (before.sent, before.withheld_from) if before else (all_of_them[0].seq - 1, None)
                )
                owed.append(
                    Owed(
                        sink,
                        definition.incarnation,
                        definition.name,
                        definition.principal,
                        sent,
                        all_of_them[-1].seq,
                        withheld,
                        before.since if before else wall,
                    )
                )
        cursors, self._moved = self._moved | {_owed_key(each): each for each in owed}, {}
        writes = [(key, _encode(each) if each.sent < each.last else None) for key, each in cursors.items()]
        return Checkpoint([*self.state.drain(), *self.ledger.drain(), *writes], runs, owed)

    def commit(self, checkpoint: Checkpoint, **marks: int) -> None:
        self.write(checkpoint.state, checkpoint.runs, **marks)
        self.ledger.note_written()
        self._latest = {run.incarnation: run for run in reversed(checkpoint.runs)}
        for owed in checkpoint.owed:
            # The sink may have moved on, or finished, while the checkpoint was being made durable.
            key = _owed_key(owed)
            if moved := self._moved.get(key):
                owed.sent, owed.withheld_from, self._moved[key] = moved.sent, moved.withheld_from, owed
            self.owed.setdefault(owed.sink, {})[owed.incarnation] = owed

    def write(self, state: Writes, runs: Iterable[Run], /, **marks: int) -> None:
        packed = [
            (run.incarnation.encode() + int_key(run.last_seq), _encode(run), run.written_at) for run in runs
        ]
        meta = [
            (_TIMES + int_key(written_at) + key, int_key(len(value))) for key, value, written_at in packed
        ]
        if packed:
            marks["bytes"] = (self.mark("bytes") or 0) + sum(len(value) for _, value, _ in packed)
        self.database.write(
            {
                _STATE: state,
                _DELIVERIES: [(key, value) for key, value, _ in packed],
                _META: [*meta, *mark_writes(marks)],
            }
        )

    def grants(self, digest: bytes) -> Grants | None:
        stored = self.state_table.get(_GRANTS + digest)
        return None if stored is None else msgspec.json.decode(decode_state(stored), type=Grants)

    def mark(self, name: str) -> int | None:
        return read_mark(self.database[_META], name)

    def run_after(self, incarnation: str, seq: int) -> Run | None:
        """The retained run that holds the next delivery, or the first one after that."""
        if (latest := self._latest.get(incarnation)) and latest.first_seq <= seq + 1 <= latest.last_seq:
            return latest
        prefix = incarnation.encode()
        for _, stored in self.database[_DELIVERIES].scan(prefix + int_key(seq + 1), prefix_end(prefix)):
            return decode_run(stored)
        return None

    def acknowledge(
        self, sink: str, incarnation: str, seq: int, withheld_from: int | None = None, since: int = 0
    ) -> None:
        """The cursor is stored with the next checkpoint. Until then a crash sends these again."""
        owed = self.owed[sink].pop(incarnation)
        owed.sent, owed.withheld_from, owed.since = seq, withheld_from, max(owed.since, since)
        self._moved[_owed_key(owed)] = owed
        if owed.sent < owed.last:
            self.owed[sink][incarnation] = owed  # at the back of the line

    def trim(self, written_before: int, max_bytes: int | None = None) -> bool:
        """Drop some deliveries that are too old, or that there is no room for. Returns whether any were."""
        keys, size = [], self.mark("bytes") or 0
        for key, length in islice(self.database[_META].scan(_TIMES, prefix_end(_TIMES)), _TRIM_RUNS):
            if int_from_key(key[1:9]) >= written_before and (max_bytes is None or size <= max_bytes):
                break
            keys.append(key)
            size -= int_from_key(length)
        if keys:
            self._latest = {}
            meta = [*((key, None) for key in keys), *mark_writes({"bytes": size})]
            self.database.write({_META: meta, _DELIVERIES: [(key[9:], None) for key in keys]})
        return bool(keys)

    def clear(self) -> None:
        self._latest = {}
        self.database.clear()

    def close(self) -> None:
        self.database.close()


def _runs(
    deliveries: Sequence[Delivery], origins: Sequence[Origin], wall: int
) -> Iterator[tuple[Grants, Run]]:
    """A run ends where it is long enough, where the definition or the phase changes, and at a notice."""

    def sameness(pair: tuple[Delivery, Origin]) -> object:
        delivery, origin = pair
        return id(origin[0]), delivery.phase, delivery.kind == "notice" and delivery.seq

    for _, group in groupby(zip(deliveries, origins, strict=True), key=sameness):
        while some := list(islice(group, _RUN_DELIVERIES)):
            first, (definition, *_) = some[0]
            wants_history = definition.start != "now" or (definition.alert and definition.alert.snapshot)
            yield (
                definition.grants,
                Run(
                    definition.incarnation,
                    definition.name,
                    wall,
                    first.seq,
                    [each.kind for each, _ in some],
                    [Raw(_encode(each)) for each, _ in some],
                    definition.key,
                    definition.principal,
                    definition.grants.digest(),
                    [shown for _, (_, shown, _) in some],
                    [causes for _, (_, _, causes) in some],
                    definition.alert,
                    definition.is_paused(wall),
                    first.phase == "replay" and first.kind != "notice" and not wants_history,
                ),
            )


def _owed_key(owed: Owed) -> bytes:
    return _OWED + owed.incarnation.encode() + owed.sink.encode()

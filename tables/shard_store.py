"""What a shard stores: its operators' state, its deliveries, and what each sink is still owed."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from pipeline.deliveries import Delivery
from pipeline.ordering import int_from_key, int_key, prefix_end
from pipeline.subscription import Channel
from tables.cached_state import CachedState
from tables.database import Database, Durability, Writes

_STATE, _DELIVERIES, _META = "state", "deliveries", "meta"
# state:       the core's keys, and under _OWED: incarnation, sink -> Owed. It has a changelog
# deliveries:  incarnation, last seq -> Run
# meta:        marks, and under _TIMES: when written, a delivery key -> nothing
_OWED, _MARKS, _TIMES = b"w", b"m", b"t"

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

    @property
    def last_seq(self) -> int:
        return self.first_seq + len(self.deliveries) - 1


class Owed(Struct, array_like=True):
    """A sink's cursor in one subscription. It exists only while there is something left to send."""

    sink: str
    incarnation: str
    subscription: str
    sent: int
    last: int


class Checkpoint(NamedTuple):
    state: Writes
    runs: list[Run]
    owed: list[Owed]


decode_run = msgspec.json.Decoder(Run).decode


class ShardStore:
    def __init__(self, path: Path, durability: Durability) -> None:
        self._database = Database(path, (_STATE, _DELIVERIES, _META), durability)
        self.state_table = self._database[_STATE]
        self.reload()

    def reload(self) -> None:
        """Forget all that is not in the last checkpoint."""
        self.state = CachedState(self.state_table)
        self.owed: dict[str, dict[str, Owed]] = {}
        """By sink, then incarnation."""
        self._moved: dict[bytes, Owed] = {}
        for _, stored in self.state_table.scan(_OWED, prefix_end(_OWED)):
            owed = msgspec.json.decode(stored, type=Owed)
            self.owed.setdefault(owed.sink, {})[owed.incarnation] = owed

    @property
    def has_moved_cursors(self) -> bool:
        return bool(self._moved)

    def prepare(self, deliveries: Mapping[Channel, Sequence[Delivery]], wall: int) -> Checkpoint:
        """Sinks learn of nothing here: they may read only what has been committed."""
        runs, owed = [], []
        for channel, all_of_them in deliveries.items():
            definition = channel.definition
            for at in range(0, len(all_of_them), _RUN_DELIVERIES):
                some = all_of_them[at : at + _RUN_DELIVERIES]
                kinds, packed = [str(each.kind) for each in some], [Raw(_encode(each)) for each in some]
                runs.append(Run(definition.incarnation, definition.name, wall, some[0].seq, kinds, packed))
            for sink in definition.sinks:
                before = self.owed.get(sink, {}).get(definition.incarnation)
                sent = before.sent if before else all_of_them[0].seq - 1
                owed.append(Owed(sink, definition.incarnation, definition.name, sent, all_of_them[-1].seq))
        cursors, self._moved = self._moved | {_owed_key(each): each for each in owed}, {}
        writes = [(key, _encode(each) if each.sent < each.last else None) for key, each in cursors.items()]
        return Checkpoint([*self.state.drain(), *writes], runs, owed)

    def commit(self, checkpoint: Checkpoint, **marks: int) -> None:
        self.write(checkpoint.state, checkpoint.runs, **marks)
        for owed in checkpoint.owed:
            # The sink may have moved on, or finished, while the checkpoint was being made durable.
            key = _owed_key(owed)
            if moved := self._moved.get(key):
                owed.sent, self._moved[key] = moved.sent, owed
            self.owed.setdefault(owed.sink, {})[owed.incarnation] = owed

    def write(self, state: Writes, runs: Iterable[Run], /, **marks: int) -> None:
        keyed = [(run.incarnation.encode() + int_key(run.last_seq), run) for run in runs]
        meta = [(_TIMES + int_key(run.written_at) + key, b"") for key, run in keyed]
        meta += [(_MARKS + name.encode(), int_key(value)) for name, value in marks.items()]
        self._database.write(
            {_STATE: state, _DELIVERIES: [(key, _encode(run)) for key, run in keyed], _META: meta}
        )

    def mark(self, name: str) -> int | None:
        stored = self._database[_META].get(_MARKS + name.encode())
        return None if stored is None else int_from_key(stored)

    def run_after(self, incarnation: str, seq: int) -> Run | None:
        """The retained run that holds the next delivery, or the first one after that."""
        prefix = incarnation.encode()
        for _, stored in self._database[_DELIVERIES].scan(prefix + int_key(seq + 1), prefix_end(prefix)):
            return decode_run(stored)
        return None

    def acknowledge(self, sink: str, incarnation: str, seq: int) -> None:
        """The cursor is stored with the next checkpoint. Until then a crash sends these again."""
        owed = self.owed[sink].pop(incarnation)
        owed.sent = seq
        self._moved[_owed_key(owed)] = owed
        if owed.sent < owed.last:
            self.owed[sink][incarnation] = owed  # at the back of the line

    def trim(self, written_before: int) -> bool:
        """Drop some old deliveries. Returns whether any were dropped."""
        old = self._database[_META].scan(_TIMES, _TIMES + int_key(written_before))
        keys = [key for (key, _), _ in zip(old, range(_TRIM_RUNS), strict=False)]
        if keys:
            self._database.write(
                {_META: [(key, None) for key in keys], _DELIVERIES: [(key[9:], None) for key in keys]}
            )
        return bool(keys)

    def clear(self) -> None:
        self._database.clear()

    def close(self) -> None:
        self._database.close()


def _owed_key(owed: Owed) -> bytes:
    return _OWED + owed.incarnation.encode() + owed.sink.encode()

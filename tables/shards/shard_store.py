"""A shard's RocksDB database: its operators' state, its deliveries, and its sinks' cursors and ledger.

Everything changes in memory first. `prepare` collects the changes into a `Checkpoint`, and `commit` writes
that atomically. `ShardRunner._checkpoint` has all the steps of a commit.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.subscriptions.subscription import Channel
from tailwatch.tables.shards.delivery_log import DELIVERIES, META, STATE, Budgets, DeliveryLog, Packed
from tailwatch.tables.shards.run_index import Principal
from tailwatch.tables.shards.runs import Run as Run
from tailwatch.tables.shards.sink_ledger import Lane, Ledger
from tailwatch.tables.shards.stored_grants import StoredGrants
from tailwatch.tables.state.cached_state import CachedState
from tailwatch.tables.storage.database import Database, Durability, Writes
from tailwatch.tables.storage.marks import mark_writes, read_mark

# Only `state` has a changelog. It holds the keys of the core, the ledger, the stored grants and the delivery
# log, and under OWED: incarnation, sink -> Owed. The table `meta` holds the marks.
# Each kind of key needs a rule in agents/host/resharding/homes.py.
OWED, NOTES = b"w", b"m"
FORGOTTEN, _TEXT_DROPPED = NOTES + b"forgotten", NOTES + b"text dropped"
_NO_BUDGETS = Budgets()
_encode = msgspec.json.Encoder().encode


class Owed(Struct, array_like=True):
    """A sink's cursor in one subscription. It exists only while there is something left to send."""

    sink: str
    incarnation: str
    subscription: str
    principal: str | None
    sent: int
    last: int
    unused: int | None = None
    since: int = 0
    """When the run that the cursor has reached was written."""
    first_incarnation: str = ""
    made_at: int = 0
    """When the incarnation was made, which orders the cursors of one lane."""

    @property
    def lane(self) -> Lane:
        return Lane(self.sink, self.first_incarnation or self.incarnation)


class Checkpoint(NamedTuple):
    """All that one commit of a shard writes."""

    state: Writes
    runs: list[Run]
    owed: list[Owed]
    logged: Packed
    """The runs for the deliveries topic. The other runs are part of `state`."""


class ShardStore:
    """One shard's database, with the changes that have been made since its last checkpoint."""

    def __init__(self, path: Path, durability: Durability, budgets: Budgets = _NO_BUDGETS) -> None:
        self.budgets = budgets
        self.database = Database(path, (STATE, DELIVERIES, META), durability)
        self.state_table = self.database[STATE]
        self._purged_through = 0
        """This begins at 0, since the last process may have ended before its purge."""
        self.reload()

    def reload(self) -> None:
        """Forget all that is not in the last checkpoint."""
        self.state = CachedState(self.state_table)
        self.ledger = Ledger(self.state_table)
        self.owed: dict[str, dict[str, Owed]] = {}
        """The cursors, by sink and then incarnation."""
        self.owed_by: defaultdict[str, dict[Principal, dict[str, Owed]]] = defaultdict(dict)
        """The cursors by sink, principal and incarnation. The one that has waited longest comes first."""
        self.busy: set[Lane] = set()
        """The lanes that a pump is working on. Only their parked messages may be removed meanwhile."""
        self._owed_on: dict[Lane, set[str]] = {}
        self._moved: dict[bytes, Owed] = {}
        self.deliveries = DeliveryLog(self.database, self.ledger, self.budgets)
        self.stored_grants = StoredGrants(self.ledger)
        self._wall = 0
        """When the last checkpoint was made."""
        for _, stored in self.state_table.scan(OWED, prefix_end(OWED)):
            self._owe(msgspec.json.decode(stored, type=Owed))

    @property
    def has_moved_cursors(self) -> bool:
        return bool(self._moved) or self.ledger.has_changes

    def prepare(self, deliveries: Mapping[Channel, Sequence[Delivery]], wall: int) -> Checkpoint:
        """Collect the changes for a checkpoint. Sinks see none of its deliveries until `commit`."""
        runs, owed, self._wall = [], [], wall
        for channel, all_of_them in deliveries.items():
            definition = channel.definition
            origins, channel.origins = channel.origins or [], []
            for origin, run in self.deliveries.maker.runs(all_of_them, origins, wall, channel.text_columns):
                run.sinks = definition.sinks
                runs.append(run)
                self.stored_grants.note(origin[0].grants, wall)
            for sink in definition.sinks:
                before = self.owed.get(sink, {}).get(definition.incarnation)
                sent, since = (before.sent, before.since) if before else (all_of_them[0].seq - 1, wall)
                owed.append(
                    Owed(
                        sink,
                        definition.incarnation,
                        definition.name,
                        definition.principal,
                        sent,
                        all_of_them[-1].seq,
                        since=since,
                        first_incarnation=definition.lineage,
                        made_at=definition.made_at,
                    )
                )
        cursors, self._moved = self._moved | {_owed_key(each): each for each in owed}, {}
        writes = [(key, _encode(each) if each.sent < each.last else None) for key, each in cursors.items()]
        logged = self.deliveries.place(runs)
        return Checkpoint([*self.state.drain(), *self.ledger.drain(), *writes], runs, owed, logged)

    def commit(self, checkpoint: Checkpoint, **marks: int) -> None:
        """Write a checkpoint and the marks atomically, and give the sinks its new cursors."""
        self.write(checkpoint.state, checkpoint.logged, **marks)
        self.ledger.note_written()
        self.deliveries.note_latest(checkpoint.logged)
        for owed in checkpoint.owed:
            # The sink may have moved on, or finished, while the checkpoint was being made durable.
            key = _owed_key(owed)
            if moved := self._moved.get(key):
                owed.sent, self._moved[key] = moved.sent, owed
            self._owe(owed)

    def write(self, state: Writes, logged: Packed, /, **marks: int) -> None:
        runs, meta = self.deliveries.log_writes(logged)
        self.database.write({STATE: state, DELIVERIES: runs, META: [*meta, *mark_writes(marks)]})

    def note_grants(self, grants: Grants) -> bytes:
        """Store the grants, so that what is made under them can be checked later. Returns their digest."""
        return self.stored_grants.note(grants, self._wall)

    def grants(self, digest: bytes) -> Grants | None:
        return self.stored_grants.get(digest)

    def wider_grants(self, digest: bytes, present: Grants) -> Grants | None:
        """The grants with this digest, unless the present ones cover them."""
        return self.stored_grants.wider(digest, present)

    def mark(self, name: str) -> int | None:
        return read_mark(self.database[META], name)

    def run_after(self, incarnation: str, seq: int) -> Run | None:
        """The retained run that holds the next delivery, or the first one after that."""
        return self.deliveries.run_after(incarnation, seq)

    def delivery_bytes(self) -> dict[Principal, int]:
        """What each principal's budget is counted on: its runs, and its parked and queued messages."""
        sizes = self.deliveries.sizes()
        for section in self.ledger.messages:
            for principal, size in section.bytes_of.items():
                sizes[principal] = sizes.get(principal, 0) + size
        return sizes

    def delivery_bytes_of(self, principal: Principal) -> int:
        return self.deliveries.size_of(principal) + sum(
            each.bytes_of[principal] for each in self.ledger.messages
        )

    def owed_on(self, lane: Lane) -> list[Owed]:
        return [self.owed[lane.sink][incarnation] for incarnation in self._owed_on.get(lane, ())]

    def first_owed(self, lane: Lane) -> Owed | None:
        """The cursor of the oldest incarnation that still owes the sink anything."""
        return min(self.owed_on(lane), key=lambda each: each.made_at, default=None)

    def has_backlog(self, lane: Lane) -> bool:
        """Whether the lane has queued messages or unsent deliveries."""
        return bool(self.ledger.queue.size(lane)) or lane in self._owed_on

    def acknowledge(self, sink: str, incarnation: str, seq: int, since: int = 0) -> None:
        """Move a cursor to `seq`. Until the next checkpoint stores it, a crash sends those again."""
        owed = self.owed[sink].pop(incarnation)
        owed.sent, owed.since = seq, max(owed.since, since)
        self._moved[_owed_key(owed)] = owed
        of_principal = self.owed_by[sink][owed.principal]
        del of_principal[incarnation]
        if owed.sent < owed.last:
            self.owed[sink][incarnation] = of_principal[incarnation] = owed
            return
        if not of_principal:
            del self.owed_by[sink][owed.principal]
        if len(others := self._owed_on[lane := owed.lane]) > 1:
            others.remove(incarnation)
        else:
            del self._owed_on[lane]

    def note_once(self, name: str) -> bool:
        """Return True the first time that this shard is asked about `name`, and False ever after."""
        key = NOTES + name.encode()
        if is_first := self.ledger.read(key) is None:
            self.ledger.write(key, int_key(1))
        return is_first

    # The text of insights.

    @property
    def forgotten_through(self) -> int:
        """The position up to which the text of forgotten insights has been removed from this store."""
        return int_from_key(self.ledger.read(FORGOTTEN) or int_key(0))

    def note_forgotten(self, seq: int, held_text: bool) -> None:
        for key in (FORGOTTEN, _TEXT_DROPPED) if held_text else (FORGOTTEN,):
            self.ledger.write(key, int_key(seq))

    def take_purge(self) -> Callable[[], None] | None:
        """Return a job, for any thread, that rewrites the files if they may still hold removed text."""
        dropped = int_from_key(self.state_table.get(_TEXT_DROPPED) or int_key(0))
        if dropped <= self._purged_through:
            return None
        self._purged_through = dropped
        return partial(self.database.purge, STATE)

    def finish_move(self) -> Callable[[], None]:
        """Empty the log, whose runs a change of shards has copied. Returns a job, for any thread.

        The job rewrites the files. If an insight is forgotten later, this shard would not know that they
        still hold its text.
        """
        self.deliveries.empty_log()

        def purge() -> None:
            for table in (STATE, DELIVERIES):
                self.database.purge(table)

        return purge

    def clear(self) -> None:
        self.database.clear()
        self.reload()

    def close(self) -> None:
        self.database.close()

    def _owe(self, owed: Owed) -> None:
        self.owed.setdefault(owed.sink, {})[owed.incarnation] = owed
        self.owed_by[owed.sink].setdefault(owed.principal, {})[owed.incarnation] = owed
        self._owed_on.setdefault(owed.lane, set()).add(owed.incarnation)


def _owed_key(owed: Owed) -> bytes:
    return OWED + owed.incarnation.encode() + owed.sink.encode()

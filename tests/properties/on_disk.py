"""Drive a shard over real RocksDB, at any pace and with restarts anywhere."""

import random
from dataclasses import dataclass

import msgspec

from tailwatch.pipeline.basics.times import LATEST
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.pipeline.shards.shard import Shard
from tailwatch.tables.log.batches import Append
from tailwatch.tables.log.replica import Replica
from tailwatch.tables.shards.shard_store import ShardStore
from tailwatch.tables.state.cached_state import CACHE_ENTRIES, CachedState
from tests.properties.in_memory import add_to


@dataclass(frozen=True)
class Pace:
    entries_per_read: int = 500
    cache_entries: int = CACHE_ENTRIES
    restarts: bool = False
    """Whether each step of the shard is followed by a restart from its checkpoint."""
    readings: tuple[float, ...] = (0.0,)
    """How far the stopwatch may move each time that it is read."""
    step_length: float = 0.004
    compiles_slowly: bool = False
    """Whether each new subscription waits for a few steps until it is compiled."""


STEADY = Pace()
RESTARTING = Pace(entries_per_read=1, restarts=True)
FORGETFUL = Pace(entries_per_read=3, cache_entries=1)
HURRIED = Pace(readings=(0.0, 0.0, 0.002, 0.01), compiles_slowly=True)
"""Subscriptions pause everywhere, and are evicted all the time."""
HURRIED_AND_RESTARTING = Pace(readings=(0.0, 0.0, 0.0, 0.01), restarts=True, compiles_slowly=True)


class _PacedReplica(Replica):
    pace = STEADY

    def read(self, position):
        return super().read(position)[: self.pace.entries_per_read]


class DiskHost:
    def __init__(self, path):
        self.replica = _PacedReplica(path / "log", "scratch")
        self.store = ShardStore(path / "shard", "scratch")

    def begin(self, pace=STEADY, limits=DEFAULT_LIMITS):
        """Start an empty log. Clearing RocksDB is much quicker than opening it."""
        self.replica.clear()
        self.store.clear()
        self.resume({}, pace, limits)

    def resume(self, deliveries, pace=STEADY, limits=DEFAULT_LIMITS):
        """Go on from what is on disk."""
        self.replica.pace, self._limits = pace, limits
        self.deliveries, self._steps = deliveries, 0
        rng, self.now = random.Random(0), 0.0

        def stopwatch():
            self.now += rng.choice(pace.readings)
            return self.now

        self._stopwatch = stopwatch
        self.restart()

    def restart(self):
        self.store.reload()
        self.store.state = CachedState(self.store.state_table, self.replica.pace.cache_entries)
        self.shard = Shard(0, 1, self.replica, self.store.state, self._limits, None, self._stopwatch)
        self.shard.compiles_slowly = lambda _: self.replica.pace.compiles_slowly

    def configure(self, definitions):
        draft = Draft(self.replica, SequencerSettings(), wall=max(self.replica.head.clock, 1))
        draft.configure(definitions, self.replica.definitions, self.replica.head.global_seq.to_bytes(8))
        self.replica.append(Append.of(draft.batch()))
        for definition in definitions:
            self.deliveries.setdefault(definition.name, [])

    def append(self, stream):
        draft = Draft(self.replica, SequencerSettings(), LATEST)
        add_to(draft, stream)
        self.replica.append(Append.of(draft.batch()))

    def step(self):
        shard, ends_at = self.shard, self.replica.pace.step_length
        if shard.unread > 0:
            shard.step_front(self._stopwatch() + ends_at, is_metered=True)
        self._steps += 1
        for member in list(shard.compiling) if self._steps % 5 == 0 else ():
            shard.start_compiled(member)
        # Those behind go at twice the front's pace, so that they arrive.
        for principal in [*shard.principals_behind] * 2:
            if not shard.is_full:
                shard.step_behind(principal, self._stopwatch() + ends_at)
        checkpoint = self.store.prepare(self.shard.checkpoint(), 0)
        self.store.commit(checkpoint)
        for made in checkpoint.runs:
            seq = made.first_seq - 1
            while seq < made.last_seq:  # as readers get it, which for a long ranking is not how it is stored
                run = self.store.run_after(made.incarnation, seq)
                self.deliveries[run.subscription] += map(msgspec.json.decode, run.deliveries)
                seq = run.last_seq
        if self.replica.pace.restarts:
            self.restart()

    def catch_up(self):
        while self.shard.has_work:
            self.step()

    def close(self):
        self.replica.close()
        self.store.close()

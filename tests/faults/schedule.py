"""Which faults there are, and how a seed deals them out."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from random import Random
from typing import Literal, NamedTuple

from tests.faults import faults
from tests.faults.launched import happens

_SPELL_SECONDS = 480
"""After each come the faults that need all the workers."""
_CALM_SECONDS = 15
_READING_SECONDS = 3
"""A worker that has sent records so recently is a reader."""


class Kind(NamedTuple):
    name: str
    inject: Callable[..., bool]
    target: Literal["sequencer", "reader", "shard", "worker", "kafka", "rules", "all"]
    share: int = 1


def _steps(duty, steps=faults.CHECKPOINT_STEPS):
    return [
        Kind(f"kill -9, {duty}: {step}", partial(faults.kill_at, f"{duty}: {step}"), duty) for step in steps
    ]


_SINK_STEP = "sink: before its cursor moves"
OF_A_WORKER = [
    *_steps("sequencer"),
    *_steps("shard"),
    *_steps("reader", faults.READER_STEPS),
    Kind("SIGSTOP of a reader, within the session timeout", faults.stall_reader, "reader", 2),
    Kind(f"kill -9, {_SINK_STEP}", partial(faults.kill_at, _SINK_STEP), "shard"),
    Kind("kill -9 while the replica is filled", faults.kill_while_filling, "worker"),
    Kind("kill -9 at a random moment", faults.kill, "worker", 3),
    Kind("SIGSTOP past the session timeout", faults.pause, "shard", 3),
    Kind("a worker leaves and joins", faults.leave_and_join, "worker"),
    Kind("network cut, silent", partial(faults.cut_network, True), "worker", 2),
    Kind("network cut, connections closed", partial(faults.cut_network, False), "worker", 2),
    Kind("data directory deleted", faults.delete_data, "worker", 2),
    Kind("data directory corrupt", faults.corrupt_data, "worker", 2),
    Kind("disk full", faults.fill_disk, "worker", 2),
    Kind("started with a wrong clock", faults.start_with_wrong_clock, "worker"),
    Kind("clock jumps ahead", partial(faults.jump_clock, 1), "sequencer"),
    Kind("clock jumps back", partial(faults.jump_clock, -1), "sequencer"),
]
OF_A_BROKER = [
    Kind("broker killed", partial(faults.restart_broker, False), "kafka"),
    Kind("broker restarted", partial(faults.restart_broker, True), "kafka"),
]
OF_THE_SOURCE = [
    Kind("source replayed from an old offset", faults.replay_source, "kafka", 3),
    Kind("source gains a partition", faults.add_partition, "kafka"),
]
OF_THE_RULES = [
    Kind("rules are edited", faults.edit_rules, "rules"),
    Kind("grants change", faults.change_grants, "rules"),
]
OF_ALL = [
    Kind("source records lost to retention", faults.lose_source_records, "all"),
    Kind("shards overtaken by the log's retention", faults.overtake_shards, "all"),
    Kind("the number of shards changes", partial(faults.change_shards, False), "all"),
    Kind("the number of shards changes, with kills", partial(faults.change_shards, True), "all"),
]
KINDS = {kind.name: kind for kind in (*OF_A_WORKER, *OF_A_BROKER, *OF_THE_SOURCE, *OF_THE_RULES, *OF_ALL)}


class Deck:
    """Shuffled and dealt again and again, so that every kind comes up early."""

    def __init__(self, kinds, seed):
        self._cards = [kind for kind in kinds for _ in range(kind.share)]
        self._random, self._left, self._lock = Random(seed), [], threading.Lock()

    def draw(self, suits=lambda kind: True):
        """The first card that suits, and the source of its own random choices. Others wait their turn."""
        with self._lock:
            if len(self._left) <= len(self._cards) // 2:
                self._left += self._random.sample(self._cards, len(self._cards))
            if kind := next(filter(suits, self._left), None):
                self._left.remove(kind)
            return kind, Random(self._random.random())


class Storm:
    """Each worker, the brokers, the source and the rules get one fault after another, so they overlap."""

    def __init__(self, rig, kinds, seed, say):
        self.counts, self._is_called_off = Counter(), False
        self._rig, self._say, self._lock = rig, say, threading.Lock()
        self._of_workers, self._of_all, *self._of_the_rest = (
            Deck([kind for kind in group if kind in kinds], seed)
            for group in (OF_A_WORKER, OF_ALL, OF_A_BROKER, OF_THE_SOURCE, OF_THE_RULES)
        )

    def run(self, faults, deadline):
        while self.counts.total() < faults and time.monotonic() < deadline:
            ends = min(time.monotonic() + _SPELL_SECONDS, deadline)

            def goes_on(ends=ends):
                return self.counts.total() < faults and time.monotonic() < ends and not self._is_called_off

            with ThreadPoolExecutor(len(self._rig.workers) + len(self._of_the_rest)) as pool:
                lanes = [pool.submit(self._harass, worker, goes_on) for worker in self._rig.workers]
                lanes += (pool.submit(self._harass_the_rest, deck, goes_on) for deck in self._of_the_rest)
                try:
                    for lane in as_completed(lanes):
                        lane.result()
                except BaseException:
                    self._is_called_off = True
                    raise
            for _ in range(len(OF_ALL)):
                self._rig.recover()
                self._inject(*self._of_all.draw())
        self._rig.recover()

    def _harass(self, worker, goes_on):
        while goes_on():
            self._rig.recover([worker])
            self._inject(*self._of_workers.draw(lambda kind: _suits(self._rig, worker, kind.target)), worker)

    def _harass_the_rest(self, deck, goes_on):
        while goes_on():
            self._inject(*deck.draw())
            happens(lambda: not goes_on(), _CALM_SECONDS, 0.5)

    def _inject(self, kind, random, *worker):
        if kind is None:
            return
        started = time.monotonic()
        took_effect = kind.inject(self._rig, random, *worker)
        with self._lock:
            self.counts[kind.name] += took_effect
            number = self.counts.total() if took_effect else "no effect"
        where = "".join(f"{each.name}, " for each in worker)
        self._say(f"{number}: {kind.name} ({where}{time.monotonic() - started:.0f} s)")


def play(rig, kinds, random):
    """These faults at once. Returns those that took effect, once the workers have recovered."""
    free, jobs = list(rig.workers), []
    for kind in sorted(
        kinds, key=lambda kind: ("sequencer", "reader", "shard", kind.target).index(kind.target)
    ):
        arguments = [rig, Random(random.random())]
        if kind in OF_A_WORKER:
            free.remove(victim := random.choice([w for w in free if _suits(rig, w, kind.target)] or free))
            arguments.append(victim)
        jobs.append((kind, arguments))
    with ThreadPoolExecutor(len(jobs)) as pool:
        effects = list(pool.map(lambda job: job[0].inject(*job[1]), jobs))
    rig.recover()
    return Counter(kind.name for (kind, _), took_effect in zip(jobs, effects, strict=True) if took_effect)


def _suits(rig, worker, target):
    if target == "reader":
        return worker.did.get("reading", 0) > time.monotonic() - _READING_SECONDS
    return target == "worker" or any(
        rig.owner_of(duty) is worker for duty in rig.duties if duty.startswith(target)
    )
